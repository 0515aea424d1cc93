"""Estimates in metres to rows in degrees."""

import math
from collections.abc import Iterable

import numpy as np

from cellfix.site.frame import Floats, wrap_deg
from cellfix.tracking.filter import Estimate
from cellfix.tracking.measurements import Fix

STATUSES = ("tracking", "coasting", "lost")
TIME, LAT, LON, RADIUS, STATUS, SPEED, HEADING, MAJOR, MINOR, AZIMUTH = range(len(Fix._fields))


def to_fix(estimate: Estimate) -> Fix:
    """One row. The ellipse has the cloud's shape, and the size that goes with the radius."""
    cloud = estimate.summary
    mean_m2 = (cloud.east_m2 + cloud.north_m2) / 2 + 1e-9
    half_gap_m2 = math.hypot((cloud.north_m2 - cloud.east_m2) / 2, cloud.cross_m2)
    aspect = math.sqrt(max(mean_m2 - half_gap_m2, 0) / (mean_m2 + half_gap_m2))
    # A Gaussian's 95% radius runs from 1.96 to 2.45 of its major deviation as it goes from flat to round.
    major_m = cloud.radius95_m * 2.448 / (1.96 + 0.488 * aspect**3)
    return Fix(
        estimate.time_s,
        *estimate.frame.place(cloud.east_m, cloud.north_m),
        cloud.radius95_m,
        estimate.status,
        math.hypot(cloud.east_mps, cloud.north_mps),
        math.degrees(math.atan2(cloud.east_mps, cloud.north_mps)) % 360,
        major_m,
        major_m * aspect,
        math.degrees(math.atan2(2 * cloud.cross_m2, cloud.north_m2 - cloud.east_m2)) / 2 % 180,
    )


def to_rows(estimates: Iterable[Estimate]) -> Floats:
    """[estimate, field of Fix], with the status as its index in STATUSES."""
    return np.array([(*fix[:STATUS], STATUSES.index(fix.status), *fix[STATUS + 1 :]) for fix in map(to_fix, estimates)])


def interpolate_rows(rows: Floats, times_s: Floats) -> Floats:
    """Rows at other times within their span. Status and directions are the nearest row's."""
    at = np.interp(times_s, rows[:, TIME], np.arange(len(rows)))
    result = rows[np.rint(at).astype(int)]
    result[:, TIME] = times_s
    for column in (LAT, RADIUS, SPEED, MAJOR, MINOR):
        result[:, column] = np.interp(times_s, rows[:, TIME], rows[:, column])
    result[:, LON] = wrap_deg(np.interp(times_s, rows[:, TIME], np.unwrap(rows[:, LON], period=360)))
    return result
