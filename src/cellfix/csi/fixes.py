"""Positions found from CSI."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellfix.site.frame import Floats

OK, NO_SIGNAL, REJECTED = "ok", "no_signal", "rejected"
RADIUS95_SIGMAS = math.sqrt(-2 * math.log(0.05))  # of a round Gaussian
HEIGHT95_SIGMAS = 1.96
MISSED_M = 1e6  # the error of a sample with no position
_SMALLEST_FACTOR = 1e-3  # keeps the covariance invertible where all the labels have one height


class Estimates(NamedTuple):
    """What a method makes of some samples. A NaN withholds that fix."""

    position_m: Floats  # [sample, 3]
    covariance_m2: Floats  # [sample, 3, 3]

    @property
    def radius95_m(self) -> Floats:
        return RADIUS95_SIGMAS * np.sqrt((self.covariance_m2[:, 0, 0] + self.covariance_m2[:, 1, 1]) / 2)

    @property
    def fixed(self) -> NDArray[np.bool_]:
        return np.isfinite(self.position_m.sum(axis=1) + self.covariance_m2.sum(axis=(1, 2)))

    def take(self, rows: np.ndarray) -> Estimates:
        return Estimates(self.position_m[rows], self.covariance_m2[rows])

    def scaled(self, factors: Floats) -> Estimates:
        return Estimates(self.position_m, self.covariance_m2 * np.outer(factors, factors))

    def or_else(self, other: Estimates) -> Estimates:
        """For each sample, the surer of the two."""
        better = other.fixed & ~(self.fixed & (self.radius95_m <= other.radius95_m))
        return Estimates(*(np.where(better, theirs.T, ours.T).T for ours, theirs in zip(self, other, strict=True)))

    def errors_m(self, true_m: Floats) -> Floats:
        """The horizontal ones."""
        return np.where(self.fixed, np.linalg.norm((self.position_m - true_m)[:, :2], axis=1), MISSED_M)

    def factors(self, true_m: Floats) -> Floats:
        """[3]: the scales that put 95% of these errors within the radius, and 95% of the heights' within theirs."""
        height = np.abs(self.position_m - true_m)[:, 2] / (HEIGHT95_SIGMAS * np.sqrt(self.covariance_m2[:, 2, 2]))
        flat = conformal_95((self.errors_m(true_m) / self.radius95_m)[self.fixed])
        return np.array([flat, flat, conformal_95(height)]).clip(_SMALLEST_FACTOR)

    @staticmethod
    def join(parts: Sequence[Estimates]) -> Estimates:
        return Estimates(*map(np.concatenate, zip(*parts, strict=True)))


def conformal_95(ratios: Floats) -> float:
    """The value that a new ratio stays under with a chance of at least 95%, however few there are; with none, 1."""
    ordered = np.sort(ratios[np.isfinite(ratios)])
    return float(ordered[min(int(np.ceil(0.95 * (len(ordered) + 1))), len(ordered)) - 1]) if len(ordered) else 1.0


@dataclass(frozen=True, eq=False)
class CsiFixes:
    """One row per sample, in the site's axes. The numbers are NaN unless the status is `ok`."""

    position_m: Floats  # [sample, 3]
    covariance_m2: Floats  # [sample, 3, 3]
    radius95_m: Floats  # horizontal
    status: NDArray[np.str_]
    # Why there is no position, or why the radius is widened; or "".
    reason: NDArray[np.str_] = field(default_factory=lambda: np.array(""))

    def __post_init__(self) -> None:
        object.__setattr__(self, "reason", np.broadcast_to(self.reason, len(self.status)))

    @staticmethod
    def join(parts: Sequence[CsiFixes]) -> CsiFixes:
        return CsiFixes(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
