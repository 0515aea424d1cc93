"""The probability of detecting a site, by range and line of sight. It is learned from the log itself.

A link has luck, uniform from 0 to 1, and is heard while its luck is below that probability. Luck lasts for some metres.
So a site that comes or goes at once favours the particles that have just crossed a shadow's edge, and one that stays
as it was says little more than it did before.
"""

from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import borrowing, borrowing_kernel
from cellfix.site.frame import Floats
from cellfix.tracking import params
from cellfix.tracking.ground import SIGHT_ANGLES
from cellfix.tracking.particles import EAST, EAST_MPS, MOVING, NORTH, NORTH_MPS, Particles
from cellfix.tracking.sensors.beam_angle.neighbourhood import Site
from cellfix.tracking.vector_math import Column, Indices, bearing_turns, exp, log

RANGE_BINS = 256
_BINS_PER_ROOT_M = 8  # bins are even in the root of the range: 2.5 m wide at 100 m, and they end at 1 km
RANGES_M = ((np.arange(RANGE_BINS) + 0.5) / _BINS_PER_ROOT_M) ** 2
_FAR_M = 1e7
_ALIKE_WITHIN = 0.03  # in log likelihood

# Candidate curves of P(heard | range, in sight): a share heard close by, which fades around a reach.
_REACH_M, _FADE, _NEAR_SHARE = np.array(
    list(product(np.geomspace(25, 700, 90), (0.015, 0.05, 0.12, 0.3), (0.5, 0.8, 0.96)))
).T
_CURVES = (params.HEARD_FAR_AWAY + _NEAR_SHARE / (1 + (RANGES_M[:, None] / _REACH_M) ** (1 / _FADE))).astype(f32)
_LOG_CURVES = {True: np.log(_CURVES), False: np.log1p(-_CURVES)}
_LOG_PRIOR = (-0.5 * (np.log(_REACH_M / params.REACH_PRIOR_M) / params.REACH_PRIOR_SPREAD) ** 2).astype(f32)


class Presence(NamedTuple):
    """Whether a site is in the log, and whether it was at the update before."""

    heard: bool
    was_heard: bool = False
    ago_s: float = 0.0
    kept: float = 0.0  # the chance that the link's luck is as it was then


class Detection(NamedTuple):
    """What the cloud made of a site."""

    chance: float  # of its being in the log
    in_sight: float  # the share of the cloud
    stronger: float  # the chance that it is so, against the serving site
    log_likelihood: Column | None  # of each particle, in their scratch; None if it is alike for all


@dataclass(eq=False)
class DetectionModel:
    """A posterior over the candidate curves, and the share of the time that a site is heard from out of sight."""

    log_posterior: Column = field(default_factory=_LOG_PRIOR.copy)
    heard_hidden: float = 0.5
    expected_hidden: float = 5.0
    _hearings: int = 0
    _crowded: int = 1  # hearings of several sites at once
    _unapplied: float = 0.0
    _observations: float = 0.0

    def __post_init__(self) -> None:
        self._refresh()

    def _refresh(self) -> None:
        self.log_posterior -= self.log_posterior.max()
        np.maximum(self.log_posterior, -25, out=self.log_posterior)  # so that it can follow a change of district
        posterior = np.exp(self.log_posterior)
        self.in_sight: Floats = _CURVES @ (posterior / posterior.sum())
        self.leak = min(max(self.heard_hidden / self.expected_hidden, params.LEAST_HEARD_OUT_OF_SIGHT), 1)
        self.reach_m = float(RANGES_M[max(int((self.in_sight > 0.03).sum()) - 1, 0)])
        self._unapplied = 0.0

    def likelihood(
        self, particles: Particles, site: Site, presence: Presence, exponent: float, serving: Site | None = None
    ) -> Detection:
        """Of a site's being heard or not. Out of sight, it is heard `leak` times as often.

        A log of the `serving` site alone would show this one only if it were the stronger.
        """
        rival_m = (serving.east_m, serving.north_m) if serving else (_FAR_M, _FAR_M)
        link = site.east_m, site.north_m, *rival_m, self.leak, params.STRONGER_SLOPE
        arrays = particles.state, *particles.sample(), particles.index, particles.scratch, site.sight_m, self.in_sight
        chance, in_sight, stronger, unlike = _likelihood(*arrays, link, (*map(float, presence), float(exponent)))
        return Detection(chance, in_sight, stronger, particles.scratch[0] if unlike else None)

    def count_heard(self, sites: int) -> None:
        """Note how many were heard at one moment."""
        self._hearings, self._crowded = self._hearings + (sites > 0), self._crowded + (sites > 1)

    @property
    def lists_serving_alone(self) -> bool:
        """Such a log has two sites at once only at a handover."""
        return self._crowded < params.CROWDED_SHARE * self._hearings

    def chance_at(self, range_m: float) -> float:
        """Of hearing a site in sight."""
        return self.in_sight.item(_ring(range_m))

    def learn(self, range_m: float, in_sight: float, heard: bool, exponent: float) -> None:
        """Count one observation, made from a place with this chance of being in the site's sight."""
        at = _ring(range_m)
        if in_sight > 0.8 and exponent > 1e-3:
            self.log_posterior += exponent * _LOG_CURVES[heard][at]
        elif in_sight < 0.02:
            self.heard_hidden += exponent * heard
            self.expected_hidden += exponent * self.in_sight.item(at)
        self._unapplied += exponent
        self._observations += exponent
        if self._unapplied > min(3 + self._observations / 5, 40):
            self._refresh()


def _ring(range_m: float) -> int:
    return min(int(max(range_m, 0) ** 0.5 * _BINS_PER_ROOT_M), RANGE_BINS - 1)


@borrowing
def _fill_chances(
    state: Column,
    index: Indices,
    scratch: Column,
    sight_m: Column,
    if_in_sight: Column,
    scalars: tuple[float, ...],
    ago_s: f32,
) -> None:
    """Fill `scratch` with each particle's chance that the site is logged, is in sight, and is the stronger."""
    east_mps, north_mps, moving = state[EAST_MPS], state[NORTH_MPS], state[MOVING]
    east, north, chance, in_sight, stronger = state[EAST], state[NORTH], scratch[0], scratch[1], scratch[2]
    x, y, rival_x, rival_y = f32(scalars[0]), f32(scalars[1]), f32(scalars[2]), f32(scalars[3])
    leak, slope, far, range_m = f32(scalars[4]), f32(scalars[5]), f32(params.HEARD_FAR_AWAY), scratch[3]
    for i in range(len(east)):
        dx, dy = east[i] - ago_s * moving[i] * east_mps[i] - x, north[i] - ago_s * moving[i] * north_mps[i] - y
        angle = min((bearing_turns(dx, dy) + f32(0.5)) * f32(SIGHT_ANGLES) + f32(0.5), f32(SIGHT_ANGLES - 1))
        range_m[i] = np.sqrt(dx * dx + dy * dy)
        ring = min(np.sqrt(range_m[i]) * f32(_BINS_PER_ROOT_M), f32(RANGE_BINS - 1))
        index[i] = np.int32(angle) * RANGE_BINS + np.int32(ring)
    for i in range(len(east)):
        in_sight[i], chance[i] = sight_m[index[i] // RANGE_BINS], if_in_sight[index[i] % RANGE_BINS]
    for i in range(len(east)):
        in_sight[i], stronger[i] = f32(range_m[i] <= in_sight[i] + f32(1)), f32(1)
        chance[i] = chance[i] if in_sight[i] else far + leak * (chance[i] - far)
    for i in range(len(east) if rival_x < _FAR_M else 0):
        dx = east[i] - ago_s * moving[i] * east_mps[i] - rival_x
        dy = north[i] - ago_s * moving[i] * north_mps[i] - rival_y
        farther = f32(0.5) * log((range_m[i] * range_m[i] + f32(1)) / (dx * dx + dy * dy + f32(1)))
        stronger[i] = f32(1) / (f32(1) + exp(min(slope * farther, f32(30))))
        chance[i] *= stronger[i]


@borrowing_kernel
def _likelihood(
    state: Column,
    sample: Column,
    sample_weight: Column,
    index: Indices,
    scratch: Column,
    sight_m: Column,
    if_in_sight: Column,
    link: tuple[float, ...],
    scalars: tuple[float, ...],
) -> tuple[f32, f32, f32, f32]:
    """`scalars` are a Presence and the exponent. The log likelihoods end in the first row of `scratch`."""
    heard, was_heard = scalars[0] > 0, scalars[1] > 0
    ago_s, kept, exponent = f32(scalars[2]), f32(scalars[3]), f32(scalars[4])
    chance, before = scratch[0], scratch[4]
    expected = in_sight = stronger = unlike = f32(0)
    for whole in range(2):
        some = state if whole else sample
        for now in range(2):
            for i in range(some.shape[1] if now else 0):
                before[i] = chance[i] if was_heard else f32(1) - chance[i]
            _fill_chances(some, index, scratch, sight_m, if_in_sight, link, f32(0) if now else ago_s)
        for i in range(0 if whole else len(sample_weight)):
            expected += sample_weight[i] * chance[i]
            in_sight += sample_weight[i] * scratch[1, i]
            stronger += sample_weight[i] * scratch[2, i]
        for i in range(some.shape[1]):
            stays = min((chance[i] if was_heard else f32(1) - chance[i]) / before[i], f32(1))
            if_kept = stays if heard == was_heard else f32(1) - stays
            chance[i] = exponent * log(kept * if_kept + (f32(1) - kept) * (chance[i] if heard else f32(1) - chance[i]))
        for i in range(0 if whole else len(sample_weight)):
            unlike += f32(abs(chance[i] - chance[0]) > f32(_ALIKE_WITHIN))
        if not unlike:  # most sites are plainly within reach of all the particles, or plainly not
            break
    return expected, in_sight, stronger, unlike
