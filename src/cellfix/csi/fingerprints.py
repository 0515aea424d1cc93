"""Nearest neighbours among surveyed samples: a method of its own, and a check on networks that cannot refuse."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.spatial import KDTree

from cellfix.csi.channels import Csi
from cellfix.csi.fixes import Estimates
from cellfix.csi.prints import Prints, take_prints
from cellfix.site.frame import Floats

_WEIGHTS = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0)
_NEIGHBOURS = (1, 2, 3, 5, 8)
_TUNING_SAMPLES = 300
_LEAST_ERROR_M = 0.005
_STRANGE = 1.15  # times the distance that 99% of the validation samples stay within
_NEAR = 8  # the surveyed places round a network's fix that it is checked against
_GUARD_WEIGHTS = np.array([1.0, 3, 1, 1, 0])


def _distances(asked: np.ndarray, asked_heard: np.ndarray, known: _Table) -> np.ndarray:
    """[asked, known]: the mean squared difference over the links that both have."""
    heard, shared = asked_heard.astype(np.float32), asked_heard.astype(np.float32) @ known.heard.T
    total = (asked**2).sum(axis=2) @ known.heard.T + heard @ known.squares.T
    total -= 2 * asked.reshape(len(asked), -1) @ known.values.T
    # With few links in common, a chance likeness is easy.
    return np.where(shared > 0, total.clip(0) * heard.sum(axis=1, keepdims=True) / shared.clip(1) ** 2, 1e30)


class _Table:
    def __init__(self, values: np.ndarray, heard: np.ndarray) -> None:
        self.values, self.squares = values.reshape(len(values), -1), (values**2).sum(axis=2)
        self.heard = heard.astype(np.float32)


def _nearest(distances: np.ndarray, position_m: Floats, count: int) -> tuple[Floats, Floats, Floats]:
    """The weighted mean of the nearest places, their variance about it on each axis, and the least distance."""
    rows = np.argpartition(distances, min(count, distances.shape[1]) - 1, axis=1)[:, :count]
    near = np.take_along_axis(distances, rows, axis=1).astype(float) + 1e-12
    weight = (near.min(axis=1, keepdims=True) / near)[..., None] ** 2
    weight /= weight.sum(axis=1, keepdims=True)
    mean_m = (weight * position_m[rows]).sum(axis=1)
    return mean_m, (weight * (position_m[rows] - mean_m[:, None]) ** 2).sum(axis=1), near.min(axis=1)


@dataclass(frozen=True, eq=False)
class Fingerprints:
    values: np.ndarray  # [sample, station, feature], centred and weighted
    heard: np.ndarray  # [sample, station]
    position_m: Floats
    centre: np.ndarray  # [station, feature], of all the groups
    scale: np.ndarray  # [feature]: 0 for those that are left out
    neighbours: np.ndarray
    error_by_distance: Floats  # [(distance, error_m), point]
    farthest: np.ndarray  # a sample further than this from the survey gets no position
    factors: Floats  # [3], that calibrate the error

    def arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def _table(self) -> _Table:
        return _Table(self.values.astype(np.float32), self.heard)

    @cached_property
    def _places(self) -> KDTree:
        return KDTree(self.position_m)

    def _weighted(self, prints: Prints) -> np.ndarray:
        return ((np.concatenate(prints, axis=2) - self.centre) * self.scale * prints.heard[..., None])[
            ..., self.scale > 0
        ]

    def _distances(self, prints: Prints) -> np.ndarray:
        return _distances(self._weighted(prints), prints.heard, self._table)

    def estimate(self, csi: Csi) -> Estimates:
        return self.estimate_prints(take_prints(csi))

    def estimate_prints(self, prints: Prints) -> Estimates:
        return self._estimate(self._distances(prints))

    def _estimate(self, distances: np.ndarray) -> Estimates:
        position_m, spread_m2, distance = _nearest(distances, self.position_m, int(self.neighbours))
        variance_m2 = spread_m2 + np.interp(distance, *self.error_by_distance)[:, None] ** 2
        position_m[distance > self.farthest] = np.nan
        return Estimates(position_m, variance_m2[..., None] * np.eye(3)).scaled(self.factors)

    def strangeness(self, prints: Prints, position_m: Floats) -> Floats:
        """How unlike each sample is to those surveyed round the position given for it."""
        near = self._places.query(np.nan_to_num(position_m), list(range(1, min(_NEAR, len(self.values)) + 1)))[1]
        shared = prints.heard[:, None] & self.heard[near]
        squares = ((self._weighted(prints)[:, None] - self.values[near]) ** 2).sum(axis=3)
        return np.where(shared.any(axis=2), (squares * shared).sum(axis=2) / shared.sum(axis=2).clip(1), 1e30).min(
            axis=1
        )

    def holding(self, prints: Prints, position_m: Floats) -> Fingerprints:
        """The same settings, with these samples as the survey."""
        return replace(
            self, values=self._weighted(prints).astype(np.float16), heard=prints.heard, position_m=position_m
        )


def _blank(prints: Prints, position_m: Floats, weights: Floats, neighbours: int) -> Fingerprints:
    heard = prints.heard[..., None]
    centres = [group.sum(axis=0) / heard.sum(axis=0).clip(1) for group in prints]
    sizes = [
        (((group - centre) * heard) ** 2).sum() / heard.sum() for group, centre in zip(prints, centres, strict=True)
    ]
    scale = np.repeat(np.sqrt(weights / (np.array(sizes) + 1e-9)), [group.shape[2] for group in prints]).astype(
        np.float32
    )
    centre, unknown = np.concatenate(centres, axis=1).astype(np.float32), np.empty(0)
    settings = centre, scale, np.array(neighbours), np.ones((2, 1)), np.array(np.inf), np.ones(3)
    return Fingerprints(unknown, unknown, unknown, *settings).holding(prints, position_m)


def fit_fingerprints(
    survey: Prints, survey_m: Floats, held: Prints, held_m: Floats, same_pass: np.ndarray
) -> Fingerprints:
    """Choose each group's weight and the number of neighbours on the held-out samples, and calibrate the error.

    `same_pass` [held, survey] marks near copies. A later visit has none, so the error is calibrated without them too.
    """
    groups, tuning, tuning_m = np.eye(len(survey)), held.take(slice(_TUNING_SAMPLES)), held_m[:_TUNING_SAMPLES]
    parts = np.array([_blank(survey, survey_m, group, 1)._distances(tuning) for group in groups], np.float32)

    def cost(weights: Floats, count: int) -> float:
        found_m = _nearest(np.tensordot(weights.astype(np.float32), parts, 1), survey_m, count)[0]
        return np.log(np.linalg.norm(found_m - tuning_m, axis=1) + _LEAST_ERROR_M).mean() if weights.any() else np.inf

    weights, count = np.ones(len(groups)), 3
    for _ in range(2):
        for group in groups:
            weights = min((np.where(group, each, weights) for each in _WEIGHTS), key=lambda trial: cost(trial, count))
        count = min(_NEIGHBOURS, key=lambda trial: cost(weights, trial))
    tuned = _blank(survey, survey_m, weights, count)
    trials = [distances := tuned._distances(held), np.where(same_pass, 1e30, distances)]
    found_m, _, distance = _nearest(np.concatenate(trials), survey_m, count)
    order, error_m = np.argsort(distance), np.linalg.norm(found_m - np.tile(held_m, (2, 1)), axis=1)
    # Groups of ten, so that no radius rests on one lucky sample.
    groups_of = np.array_split(order, max(1, len(order) // 10))
    typical_m = isotonic_regression([error_m[rows].mean() for rows in groups_of]).x + _LEAST_ERROR_M
    curve = np.array([[np.median(distance[rows]) for rows in groups_of], typical_m])
    tuned = replace(tuned, error_by_distance=curve, farthest=np.array(_STRANGE * np.percentile(distance, 99)))
    return replace(tuned, factors=np.array([tuned._estimate(each).factors(held_m) for each in trials]).max(axis=0))


def fit_guard(survey: Prints, survey_m: Floats, held: Prints, fixes_m: Floats) -> Fingerprints:
    """Its `farthest` is the strangeness past which a network's fix is refused. `fixes_m` are those of `held`."""
    guard = _blank(survey, survey_m, _GUARD_WEIGHTS, 1)
    return replace(guard, farthest=np.array(_STRANGE * np.percentile(guard.strangeness(held, fixes_m), 98)))
