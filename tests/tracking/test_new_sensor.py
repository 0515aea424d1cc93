"""A new kind of measurement is one class, with no change to the package."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cellfix.site.frame import LocalFrame, bearing_and_distance
from cellfix.tracking.batch import track_measurements
from cellfix.tracking.filter import Filter
from cellfix.tracking.methods import build_model
from cellfix.tracking.parts import Evidence, Places, Sensor
from cellfix.tracking.rows import LAT, LON, RADIUS
from cellfix.tracking.world import World

NOISE_M = 3.0


class Range(NamedTuple):
    time_s: float
    lat: float  # of the anchor
    lon: float
    range_m: float


class RangeSensor(Sensor):
    def takes(self, measurement):
        return isinstance(measurement, Range)

    def weigh(self, particles, measurement):
        east_m, north_m = particles.frame.to_local(measurement.lat, measurement.lon)
        range_m = np.hypot(particles.state[0] - east_m, particles.state[1] - north_m)
        particles.log_weight -= 0.5 * ((range_m - measurement.range_m) / NOISE_M) ** 2
        return Evidence()

    def propose(self, measurement, count, random, particles):
        ring_m = random.normal(measurement.range_m, NOISE_M, count) * np.exp(2j * np.pi * random.random(count))
        return Places(LocalFrame(measurement.lat, measurement.lon), np.stack([ring_m.real, ring_m.imag]))


def test_a_range_sensor_starts_tracks_and_smooths():
    frame, random, time_s = LocalFrame(48.85, 2.35), np.random.default_rng(0), np.arange(0, 200, 0.5)
    truth = frame.to_geodetic(1.3 * np.minimum(time_s, 130) - 60, 1.3 * np.maximum(time_s - 130, 0))
    anchors = frame.to_geodetic(*np.array([[-90, 150, 20], [-70, -40, 160]])[:, np.arange(len(time_s)) % 3])
    range_m = bearing_and_distance(*truth, *anchors)[1] + random.normal(0, NOISE_M, len(time_s))
    ranges = list(map(Range, time_s.tolist(), *anchors, range_m, strict=True))
    model, medians_m = replace(build_model(World(None, {})), sensors=(RangeSensor(),)), []
    for smoothed in (False, True):
        rows = track_measurements(Filter(model, 0, record=smoothed), ranges, time_s)
        error_m = bearing_and_distance(*truth, rows[:, LAT], rows[:, LON])[1]
        assert (error_m <= rows[:, RADIUS]).mean() > 0.85
        medians_m.append(np.median(error_m))
    assert medians_m[1] < 0.8 * medians_m[0] < 0.8 * NOISE_M
