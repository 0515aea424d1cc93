"""The multipath method as it is stored in a model, and how it is fitted to a recording."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cellfix.csi.channels import Csi
from cellfix.csi.fixes import Estimates
from cellfix.csi.multipath.arrivals import Arrivals
from cellfix.csi.multipath.atlas import COLUMNS, Atlas
from cellfix.csi.multipath.calibration import ROUNDS, calibrate
from cellfix.csi.multipath.judge import Judge
from cellfix.csi.multipath.links import Radios
from cellfix.csi.multipath.motion import Motion
from cellfix.csi.multipath.solver import Solver
from cellfix.csi.progress import Report, silent
from cellfix.site.frame import Floats
from cellfix.site.stations import Site

_UNCHECKED_FACTOR = 2.5  # of the error, with neither labels nor times to calibrate it on
_MARGIN = 1.1  # a survey never has every height and place that the device will
_UNLABELLED_MARGIN = 1.25  # and neighbours share a part of their error
_ADRIFT_MARGIN = 1.4  # more, where neither labels nor the drawing's walls hold the positions
_ENOUGH = 20
_FOREIGN_SAMPLES = 300


@dataclass(frozen=True, eq=False)
class Multipath:
    solver: Solver
    factors: Floats  # [3], that calibrate the error
    least_score: Floats  # []: a sample that fits worse gets no position

    def estimate(self, csi: Csi) -> Estimates:
        return self.estimate_arrivals(self.solver.arrivals(csi))

    def estimate_arrivals(self, arrivals: Arrivals) -> Estimates:
        found = self.solver.locate(arrivals)
        position_m = np.where((found.score > self.least_score)[:, None], found.position_m, np.nan)
        return Estimates(position_m, found.covariance_m2).scaled(self.factors)

    def arrays(self) -> dict[str, Any]:
        parts = (self.solver.atlas, self.solver.radios, self.solver.judge)
        own = {"factors": self.factors, "least_score": self.least_score}
        return own | {name: values for part in parts for name, values in part._asdict().items()}

    @staticmethod
    def from_arrays(site: Site, arrays: dict[str, np.ndarray]) -> Multipath:
        """The compiled code checks no index, so the sizes are checked here."""
        atlas, radios, judge = (
            Atlas(*map(arrays.__getitem__, Atlas._fields)),
            Radios(*map(arrays.__getitem__, Radios._fields)),
            Judge(*map(arrays.__getitem__, Judge._fields)),
        )
        blank = Judge.untrained(np.random.default_rng(0))
        links = (len(site.stations), int(atlas.shape.prod()))
        due = [(2, 3), (3,), links, (*links, atlas.echoes.shape[2], COLUMNS), links[:1], site.csi_shape[:2], ()]
        sound = [each.shape for each in (*atlas, *radios, *judge)] == [*due, *(each.shape for each in blank)]
        if not (sound and atlas.shape.min() > 0 and 0 <= atlas.held.min() <= atlas.held.max() <= atlas.echoes.shape[2]):
            raise ValueError("its arrays do not fit its site")
        return Multipath(Solver(site, atlas, radios, judge), arrays["factors"], arrays["least_score"])


def fit_multipath(
    site: Site,
    atlas: Atlas,
    arrivals: Arrivals,
    label_m: Floats,
    motion: Motion,
    seed: int,
    *,
    judge: Judge | None = None,
    deadline_s: float = np.inf,
    report: Report = silent,
) -> Multipath:
    """Calibrate the radios, the judge, the radius and the rejection. `label_m` is NaN where unknown."""
    rng = np.random.default_rng(seed)
    rounds = calibrate(site, atlas, arrivals, label_m, motion, judge or Judge.untrained(rng), rng)
    for done in range(1, len(ROUNDS) + 1):
        solver = next(rounds)
        report(done / len(ROUNDS), "calibrating the radios")
        if time.monotonic() > deadline_s:
            break
    found = solver.locate(arrivals)
    # Links from different moments fit no place, and show what score chance alone gives.
    rows = rng.integers(len(label_m), size=(_FOREIGN_SAMPLES, len(site.stations)))
    by_chance = solver.locate(Arrivals(*(each[rows, np.arange(rows.shape[1])] for each in arrivals))).score
    poor, lucky = np.percentile(found.score[arrivals.found.any(axis=1)], 0.5), np.percentile(by_chance, 95)
    least = max(min((poor + lucky) / 2, poor), 0.0)
    fitted = Multipath(solver, np.ones(3), np.array(least))
    estimates = Estimates(np.where((found.score > least)[:, None], found.position_m, np.nan), found.covariance_m2)
    adrift = solver.atlas is not atlas and np.isnan(label_m).all()
    return replace(fitted, factors=_factors(estimates, label_m, motion) * (_ADRIFT_MARGIN if adrift else 1))


def _factors(estimates: Estimates, label_m: Floats, motion: Motion) -> Floats:
    """By the labels; or by how far each fix lies off its neighbours' path, which shows nearly the same."""
    labelled = np.isfinite(label_m[:, 0])
    true_m = label_m if labelled.sum() >= _ENOUGH else motion.path_m(estimates)
    known = np.isfinite(true_m[:, 0]) & estimates.fixed
    if known.sum() < _ENOUGH:
        return np.full(3, _UNCHECKED_FACTOR)
    factors = (_MARGIN if true_m is label_m else _UNLABELLED_MARGIN) * estimates.take(known).factors(true_m[known])
    # Neighbours share the error in height, so they cannot measure it.
    return (
        factors
        if true_m is label_m and np.isfinite(label_m[known, 2]).any()
        else np.append(factors[:2], _UNCHECKED_FACTOR)
    )
