"""Where devices travelled, and which way, as points about a metre apart."""

import numpy as np
from scipy.spatial import KDTree

from cellfix.maps.reports import Reports
from cellfix.site.frame import Floats, LocalFrame, bearing_and_distance, wrap_deg

_LONGEST_STEP_S = 3.0
_LONGEST_STEP_M = 80.0
_HEADING_OVER_M = 3
_DEGREES_PER_M = 9e-6
_WIDTH_M = (1.5, 5.0)
_FOLDS = 8


def learn_routes(devices: list[Reports]) -> tuple[Floats, float]:
    """[point, (lat, lon, heading_deg)], with no times and in no order of travel; and the routes' width."""
    runs = [np.empty((0, 3)), *(run for reports in devices for run in _runs(reports))]
    points = np.concatenate(runs)
    keys = np.rint(points / [_DEGREES_PER_M, _DEGREES_PER_M, 30])
    run = np.repeat(np.arange(len(runs)), [len(each) for each in runs])
    return points[np.unique(keys, axis=0, return_index=True)[1]], _width_m(points, run)


def _width_m(points: Floats, run: np.ndarray) -> float:
    """From how near each run comes to the others that go the same way."""
    if not len(points):
        return _WIDTH_M[1]
    heading = np.radians(points[:, 2])
    place_m = LocalFrame(*points[0, :2]).to_local(points[:, 0], points[:, 1])
    spots = np.stack([*place_m, 5 * np.sin(heading), 5 * np.cos(heading)], axis=-1)
    held_out = [run % _FOLDS == fold for fold in range(_FOLDS)]
    gaps_m = np.concatenate([KDTree(spots[~rows]).query(spots[rows])[0] for rows in held_out])
    return float(np.clip(1.5 * np.median(gaps_m), *_WIDTH_M))


def _runs(reports: Reports) -> list[Floats]:
    """Each unbroken part of the path."""
    lat, lon = reports.lat, np.unwrap(reports.lon, period=360)
    step_m = bearing_and_distance(lat[:-1], lon[:-1], lat[1:], lon[1:])[1]
    along_m = np.concatenate([[0], np.cumsum(step_m)])
    breaks = np.flatnonzero((np.diff(reports.time_s) > _LONGEST_STEP_S) | (step_m > _LONGEST_STEP_M)) + 1
    runs = []
    for rows in np.split(np.arange(len(lat)), breaks):
        each_m = np.arange(along_m[rows[0]], along_m[rows[-1]])
        if len(each_m) > 2 * _HEADING_OVER_M:
            behind, here, ahead = (
                [np.interp(each_m + shift_m, along_m[rows], axis[rows]) for axis in (lat, lon)]
                for shift_m in (-_HEADING_OVER_M, 0, _HEADING_OVER_M)
            )
            heading_deg, progress_m = bearing_and_distance(behind[0], behind[1], ahead[0], ahead[1])
            # A parked receiver wanders without getting anywhere.
            runs.append(
                np.stack([here[0], wrap_deg(here[1]), heading_deg % 360], axis=-1)[progress_m > 0.9 * _HEADING_OVER_M]
            )
    return runs
