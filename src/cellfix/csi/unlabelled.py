"""Training on a recording with no positions. Nothing outside can check the result, so a doubtful one is refused."""

from dataclasses import replace

import numpy as np

from cellfix.csi.job import Job
from cellfix.csi.model import Model, Score
from cellfix.csi.multipath.arrivals import MIN_SUBCARRIERS, tap_m
from cellfix.csi.networks import MULTIPATH
from cellfix.csi.survey import in_runs
from cellfix.errors import InputError

_FEWEST_FIXED = 0.7
_LEAST_SPREAD_TAPS, _WORST_SWAY_TAPS = 1.0, 0.5


def train_unlabelled(job: Job) -> Model:
    data, tap = job.data, tap_m(job.site)
    if not job.can_match(3) or job.recipe.network not in (None, MULTIPATH):
        raise InputError(
            f"{data.source}: it has no positions. Training without them takes the {MULTIPATH} method, "
            f"{MIN_SUBCARRIERS} subcarriers, and a position_m for three stations; or import it with --poses"
        )
    rows = in_runs(data, job.calibration_samples)
    method, arrivals, findings = job.multipath(rows, job.report)
    found = method.estimate_arrivals(arrivals)
    sway_m = found.errors_m(job.motion(rows).path_m(found))[found.fixed]
    sway_m = sway_m[np.isfinite(sway_m)]
    jumps = len(sway_m) and np.median(sway_m) > _WORST_SWAY_TAPS * tap
    if jumps or found.fixed.sum() < _FEWEST_FIXED * arrivals.found.any(axis=1).sum():
        raise InputError(
            f"{data.source}: no calibration makes its samples fit the site. Check the stations' order and positions, "
            "the subcarriers' order and spacing, and that the CSI is not conjugated; or import it with --poses"
        )
    low_m, high_m = np.percentile(found.position_m[found.fixed, :2], [10, 90], axis=0)
    if (high_m - low_m).min() < _LEAST_SPREAD_TAPS * tap:
        raise InputError(
            f"{data.source}: the device stays in one place or on one line, where a station's delay cannot be told from "
            "a distance; record it moving about the site, or import it with --poses"
        )
    position_m = np.full_like(job.label_m, np.nan)
    position_m[rows] = found.position_m
    job = replace(job, data=replace(data, samples=replace(data.samples, position_m=position_m)))
    scores = (Score.of(f"{MULTIPATH}, off its own path", sway_m),) if len(sway_m) else ()
    return job.finished(
        job.model(MULTIPATH, method.arrays(), rows[found.fixed], findings), scores, rows, found.position_m
    )
