"""Fixes from any number of receivers."""

import math
from typing import Any

import numpy as np

from cellfix.site.cells import FARTHEST_CELL_M
from cellfix.site.frame import LocalFrame
from cellfix.tracking import params
from cellfix.tracking.measurements import Position
from cellfix.tracking.particles import Particles, Summary
from cellfix.tracking.parts import NO_HINTS, Evidence, Hints, Places, Sensor, skip
from cellfix.tracking.sensors.position.first_fix import around_fix, stated_covariance
from cellfix.tracking.sensors.position.receiver import Receiver


class PositionSensor(Sensor):
    """`along_mps` is the motion's own noise, and `drift_scale` multiplies the variance of each receiver's drift."""

    def __init__(self, along_mps: float, drift_scale: float = params.DRIFT_SCALE) -> None:
        self._along_mps, self._drift_scale = along_mps, drift_scale
        self._receivers: dict[str, Receiver] = {}
        self._inlier_s, self._inlier_m2 = -math.inf, 1.0  # of the last inlier after the first fix

    def takes(self, measurement: Any) -> bool:
        return isinstance(measurement, Position)

    def attach(self, particles: Particles) -> None:
        self._receivers, self._inlier_s = {}, -math.inf

    def screen(self, particles: Particles | None, fix: Position) -> Evidence | None:
        if (receiver := self._receivers.get(fix.source)) and fix.time_s == receiver.time_s:
            return skip("second fix of a receiver at one time")
        return None

    def propose(self, fix: Position, count: int, random: np.random.Generator, particles: Particles | None) -> Places:
        if particles and particles.distance_m(fix.lat, fix.lon) <= FARTHEST_CELL_M:
            return around_fix(fix, particles.frame, count // 2, random)
        return around_fix(fix, LocalFrame(fix.lat, fix.lon), count, random)

    def started(self, particles: Particles, fix: Position) -> Evidence:
        self._receivers[fix.source] = Receiver(time_s=fix.time_s, started_cloud=True)
        return Evidence()

    def weigh(self, particles: Particles, fix: Position) -> Evidence:
        receiver, covariance_m2 = self._receivers.setdefault(fix.source, Receiver()), stated_covariance(fix)
        place_m = np.array(particles.frame.to_local(fix.lat, fix.lon))
        variance_m2 = float(np.trace(covariance_m2)) + 2e-4
        model = receiver.errors.estimate(fix[:3], variance_m2 / 2, self._along_mps)
        elapsed_s = min(fix.time_s - receiver.time_s, 1)
        inlier = receiver.weigh(particles, fix.time_s, place_m, *model.widened(covariance_m2, self._drift_scale))
        if inlier > 0.5:
            self._inlier_s, self._inlier_m2 = fix.time_s, variance_m2
        away_m = math.hypot(place_m[0] - particles.predicted.east_m, place_m[1] - particles.predicted.north_m)
        return Evidence(
            "" if inlier > 0.05 else "fix taken for an outlier",
            params.FIX_LOST_LOG_ODDS_PER_S * elapsed_s * (1 - 2 * inlier),
            away_m + 3 * variance_m2**0.5,
        )

    def hints(self, particles: Particles, cloud: Summary) -> Hints:
        if particles.time_s - self._inlier_s >= params.FIX_MEMORY_S:
            return NO_HINTS
        reliance = min((cloud.east_m2 + cloud.north_m2) / (params.FIX_WANDER_WHOLE_AT * self._inlier_m2), 1)
        return Hints(roughening_m=params.FIX_WANDER_M * reliance**0.5, radius_scale=1.0)
