"""Estimates in metres to rows in degrees."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from cellfix.site.frame import Floats, wrap_deg
from cellfix.tracking.filter import Estimate
from cellfix.tracking.measurements import Fix

STATUSES = ("tracking", "coasting", "lost")
TIME, LAT, LON, RADIUS, STATUS, SPEED, HEADING, MAJOR, MINOR, AZIMUTH = range(len(Fix._fields))


def to_rows(estimates: Sequence[Estimate]) -> Floats:
    """[estimate, field of Fix], with the status as its index in STATUSES."""
    parts = []
    for frame, group in groupby(estimates, key=lambda estimate: estimate.frame):
        values = np.array([(each.time_s, STATUSES.index(each.status), *each.summary[:8]) for each in group])
        time_s, status, east_m, north_m, east_mps, north_mps, east_m2, cross_m2, north_m2, radius_m = values.T
        mean_m2, half_gap_m2 = (east_m2 + north_m2) / 2 + 1e-9, np.hypot((north_m2 - east_m2) / 2, cross_m2)
        aspect = np.sqrt(np.maximum(mean_m2 - half_gap_m2, 0) / (mean_m2 + half_gap_m2))
        # A Gaussian's 95% radius runs from 1.96 to 2.45 of its major deviation as it goes from flat to round.
        major_m = radius_m * 2.448 / (1.96 + 0.488 * aspect**3)
        velocity = np.hypot(east_mps, north_mps), np.degrees(np.arctan2(east_mps, north_mps)) % 360
        ellipse = major_m, major_m * aspect, np.degrees(np.arctan2(2 * cross_m2, north_m2 - east_m2)) / 2 % 180
        parts.append(np.array([time_s, *frame.to_geodetic(east_m, north_m), radius_m, status, *velocity, *ellipse]).T)
    return np.concatenate(parts)


def to_fix(estimate: Estimate) -> Fix:
    """One row."""
    row = to_rows([estimate])[0].tolist()
    return Fix._make([*row[:STATUS], estimate.status, *row[STATUS + 1 :]])


def interpolate_rows(rows: Floats, times_s: Floats) -> Floats:
    """Rows at other times within their span. Status and directions are the nearest row's."""
    at = np.interp(times_s, rows[:, TIME], np.arange(len(rows)))
    result = rows[np.rint(at).astype(int)]
    result[:, TIME] = times_s
    for column in (LAT, RADIUS, SPEED, MAJOR, MINOR):
        result[:, column] = np.interp(times_s, rows[:, TIME], rows[:, column])
    result[:, LON] = wrap_deg(np.interp(times_s, rows[:, TIME], np.unwrap(rows[:, LON], period=360)))
    return result
