"""Fixes from any number of receivers."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cellfix.site.cells import FARTHEST_CELL_M
from cellfix.site.frame import LocalFrame
from cellfix.tracking import params
from cellfix.tracking.findings import Finding
from cellfix.tracking.measurements import Position
from cellfix.tracking.particles import Particles, Summary
from cellfix.tracking.parts import NO_HINTS, Evidence, Hints, Places, Sensor, skip
from cellfix.tracking.sensors.position.fault_log import FaultLog
from cellfix.tracking.sensors.position.first_fix import around_fix, stated_covariance
from cellfix.tracking.sensors.position.receiver import FaultModel, Receiver
from cellfix.tracking.sensors.position.repeats import set_off, weigh_repeat
from cellfix.tracking.vector_math import Column

_SET_ASIDE = "fix that the other evidence contradicts"


@dataclass(eq=False)
class _Source:
    receiver: Receiver = field(default_factory=Receiver)
    fresh: Position | None = None  # the last fix that was not a repeat
    used_s: float = -math.inf  # of the last fix, repeats included
    repeating: bool = False
    faulty: float = 0.0  # the chance
    challenged_s: float = -math.inf
    parked_holds: int = 1
    frozen_holds: int = 0  # runs of repeats that ended in a jump, as from an app that logs a position every 100 m


class PositionSensor(Sensor):
    """`drift_scale` multiplies the variance of each receiver's drift."""

    def __init__(self, drift_scale: float = params.DRIFT_SCALE) -> None:
        self._drift_scale, self._log = drift_scale, FaultLog()
        self._sources: dict[str, _Source] = {}
        self._inlier_s, self._inlier_m2 = -math.inf, 1.0  # of the last inlier after the first fix
        self._start: Position | None = None  # the fix that the cloud was drawn around, until there is another
        self._top_mps = 0.0  # the cloud's, since then
        self._wrong_starts: list[Finding] = []
        self._own_s = self._others_s = -math.inf  # when a fix was last used, and anything else

    def takes(self, measurement: Any) -> bool:
        return isinstance(measurement, Position)

    def attach(self, particles: Particles) -> None:
        self._sources, self._start = {}, None
        self._inlier_s = self._own_s = self._others_s = -math.inf

    def seed(self, particles: Particles, state: Column, places: Places) -> None:
        for source in self._sources.values():
            if source.receiver.row >= 0:
                state[source.receiver.row + 2] = particles.random.random(state.shape[1]) < source.faulty / 2

    def findings(self) -> Iterator[Finding]:
        yield from self._wrong_starts
        yield from self._log.findings()

    def before_step(self, particles: Particles, time_s: float) -> Iterable[Evidence]:
        """Name a first fix that the device could not have come from."""
        if start := self._start:
            cloud, since_s = particles.predicted, particles.time_s - start.time_s
            away_m, accuracy_m = particles.distance_m(start.lat, start.lon), np.trace(stated_covariance(start)) ** 0.5
            self._top_mps = max(self._top_mps, cloud.speed_mps)
            reach_m = 1.5 * self._top_mps * since_s + 3 * accuracy_m
            if away_m - params.NAMED_START_RADII * cloud.radius95_m > max(reach_m, params.SEARCH_SPREAD_M):
                text = f"the first fix is about {round(away_m, -1):.0f} m from where the other evidence puts the device"
                self._wrong_starts.append(Finding("wrong-start", text, start.time_s, away_m))
                self._start = None
            elif since_s > params.NAMED_START_WITHIN_S:
                self._start = None
        return ()

    def screen(self, particles: Particles | None, fix: Position) -> Evidence | None:
        if (source := self._sources.get(fix.source)) is None or source.fresh is None:
            return None
        if fix.time_s == source.used_s:
            return skip("second fix of a receiver at one time")
        if fix[1:3] == source.fresh[1:3] and fix.time_s - source.used_s < (
            0.9 if source.repeating else params.FIX_HOLD_S
        ):
            return Evidence(inert=True)
        return None

    def propose(self, fix: Position, count: int, random: np.random.Generator, particles: Particles | None) -> Places:
        if particles and particles.distance_m(fix.lat, fix.lon) <= FARTHEST_CELL_M:
            return around_fix(fix, particles.frame, count // (8 if self._is_checked(fix) else 2), random)
        return around_fix(fix, LocalFrame(fix.lat, fix.lon), count, random)

    def started(self, particles: Particles, fix: Position) -> Evidence:
        self._sources[fix.source] = _Source(Receiver(time_s=fix.time_s, started_cloud=True), fix, fix.time_s)
        self._own_s, self._start, self._top_mps = fix.time_s, fix, params.WALK.pace_mps
        return Evidence()

    def weigh(self, particles: Particles, fix: Position) -> Evidence:
        if particles.updated_s > self._own_s:
            self._others_s = particles.updated_s
        source, self._own_s, self._start = self._sources.setdefault(fix.source, _Source()), fix.time_s, None
        elapsed_s, source.used_s = fix.time_s - source.used_s, fix.time_s
        goes_on = math.exp(params.FAULT_LOG_ODDS_PER_S[self._is_checked(fix)] * min(elapsed_s, 5))
        if source.fresh and fix[1:3] == source.fresh[1:3]:
            return self._weigh_repeat(particles, source, fix, elapsed_s, goes_on)
        return self._weigh_fresh(particles, source, fix, elapsed_s, goes_on)

    def hints(self, particles: Particles, cloud: Summary) -> Hints:
        for source in self._sources.values():
            if source.repeating and source.faulty < 0.5 and particles.time_s - source.used_s < params.FIX_MEMORY_S:
                return Hints(static_s=math.inf, correlation=params.FIX_CORRELATION)  # parked until a fix says otherwise
        if particles.time_s - self._inlier_s >= params.FIX_MEMORY_S:
            return Hints(correlation=params.FIX_CORRELATION) if self._own_s >= particles.updated_s else NO_HINTS
        radius95_m = (3 * self._inlier_m2) ** 0.5
        return Hints(
            correlation=params.FIX_CORRELATION,
            bias_m=params.FIX_BIAS_M,
            sharpness_per_m=1 / radius95_m,
            smoothed_widening=params.SMOOTHED_FIXES_RADIUS,
        )

    def _is_checked(self, fix: Position) -> bool:
        """Whether another kind of measurement is coming in, which can tell a faulty receiver."""
        return fix.time_s - self._others_s < params.FIX_MEMORY_S

    def _weigh_repeat(
        self, particles: Particles, source: _Source, fix: Position, elapsed_s: float, goes_on: float
    ) -> Evidence:
        assert source.fresh is not None
        odds = params.FROZEN_ODDS[self._is_checked(fix)] + source.frozen_holds / source.parked_holds
        row = source.receiver.fault_row(particles)
        source.faulty = weigh_repeat(particles, row, 0 if source.repeating else odds, elapsed_s, goes_on)
        source.repeating = True
        self._log.note(fix.source, "frozen", source.fresh.time_s, min(elapsed_s, 5), source.faulty, 0.0)
        return Evidence("fix of a frozen receiver" if source.faulty > 0.95 else "")

    def _weigh_fresh(
        self, particles: Particles, source: _Source, fix: Position, elapsed_s: float, goes_on: float
    ) -> Evidence:
        receiver, cloud, covariance_m2 = source.receiver, particles.predicted, stated_covariance(fix)
        place_m, checked = np.array(particles.frame.to_local(fix.lat, fix.lon)), self._is_checked(fix)
        variance_m2 = float(np.trace(covariance_m2)) + 2e-4
        dynamics = params.DRIVE if cloud.speed_mps > params.WALK.top_speed_mps else params.WALK
        model = receiver.errors.estimate(fix[:3], variance_m2 / 2, dynamics.along_mps)
        step_m = math.dist(particles.frame.to_local(*source.fresh[1:3]), place_m) if source.fresh else math.inf
        continuous = step_m < (1.5 * cloud.speed_mps + 1) * elapsed_s + 3 * (model.white_share * variance_m2) ** 0.5
        if source.repeating:
            source.parked_holds, source.frozen_holds = (
                source.parked_holds + continuous,
                source.frozen_holds + (not continuous),
            )
            set_off(particles)
        starts, ends = (-math.expm1(-rate * min(elapsed_s, 60)) for rate in (params.FAULT_RATE, params.FAULT_END_RATE))
        fault = FaultModel(
            starts * checked if continuous else params.FAULT_AFTER_JUMP * min(elapsed_s, 1),
            params.THAWED_SHARE if source.repeating else ends if continuous else 0.5,
            goes_on,
            continuous and elapsed_s < params.FIX_MEMORY_S,
        )
        widened = model.widened(covariance_m2, self._drift_scale)
        inlier, source.faulty = receiver.weigh(particles, fix.time_s, place_m, *widened, fault)
        source.fresh, source.repeating = fix, False

        away_m = math.hypot(place_m[0] - cloud.east_m, place_m[1] - cloud.north_m)
        self._log.note(fix.source, "contradicted", fix.time_s, min(elapsed_s, 5), source.faulty, away_m)
        if inlier > 0.5:
            self._inlier_s, self._inlier_m2, source.challenged_s = fix.time_s, variance_m2, fix.time_s
        reason = "" if inlier > 0.05 else _SET_ASIDE if source.faulty > 0.5 else "fix taken for an outlier"
        if not checked:
            lost_log_odds = params.FIX_LOST_LOG_ODDS_PER_S * min(elapsed_s, 1) * (1 - 2 * inlier)
            return Evidence(reason, lost_log_odds, away_m + 3 * variance_m2**0.5)
        if challenges := inlier < 0.05 and fix.time_s - source.challenged_s >= params.FAULT_CHALLENGE_S:
            source.challenged_s = fix.time_s
        found_log_odds = params.FIX_FOUND_LOG_ODDS_PER_S * min(elapsed_s, 1) * inlier
        return Evidence(reason, -found_log_odds, challenge=params.FAULT_CHALLENGE * challenges)
