"""How the survey's devices travelled through each place."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from cellfix.maps.radio.layer import Table
from cellfix.maps.radio.paths import Points
from cellfix.maps.radio.scans import Numbers, Pass

TRAVEL_M, LOG_SPEED, LOG_SPEED_SQUARED, STOPS = range(4)  # columns of `traffic`: sums, the speeds' weighted by travel
_STANDING_MPS = 0.3
_STOPPED_SHARE = 0.15  # of the pass's usual speed


class Steps(NamedTuple):
    """Evenly spaced points of travel."""

    place_m: Points
    direction: Points
    traffic: Table


def steps_along(passes: Sequence[Pass], spacing_m: float) -> Steps:
    """Points close enough to meet every grid square that the passes cross."""
    parts = [(np.empty(0, np.complex64), np.empty(0, np.complex64), np.empty((0, 4), f32))]
    for _, path, start_s, end_s in passes:
        start_m, end_m = path.along_m(np.array([start_s, end_s]))
        edges_m = np.linspace(start_m, end_m, int(2 * (end_m - start_m) / spacing_m) + 2)
        middle_m, step_m = (edges_m[1:] + edges_m[:-1]) / 2, np.diff(edges_m) + 1e-3
        speed_mps = np.maximum(step_m / np.maximum(np.diff(path.time_at(edges_m)), 1e-3), _STANDING_MPS / 2)
        slowest_mps = max(_STOPPED_SHARE * float(np.median(speed_mps)), _STANDING_MPS)
        stops = np.diff((speed_mps < slowest_mps).astype(int), prepend=1) > 0
        log_speed = np.log(np.maximum(speed_mps, slowest_mps))
        traffic = np.stack([step_m, step_m * log_speed, step_m * log_speed**2, stops], axis=-1).astype(f32)
        place_m, direction = path.place_at(middle_m), path.direction_at(middle_m, 2 * spacing_m)
        parts.append((place_m.astype(np.complex64), direction.astype(np.complex64), traffic))
    return Steps(*map(np.concatenate, zip(*parts, strict=True)))


def traffic_by_place(traffic: Table, place: Numbers, count: int) -> Table:
    return np.stack([np.bincount(place, column, count) for column in traffic.T], axis=-1).astype(f32)
