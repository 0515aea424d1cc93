"""The probability of detecting a site, by range and line of sight. It is learned from the log itself."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import borrowing, kernel
from cellfix.site.frame import Floats
from cellfix.tracking import params
from cellfix.tracking.ground import SIGHT_ANGLES
from cellfix.tracking.particles import EAST, NORTH, Particles
from cellfix.tracking.sensors.beam_angle.neighbourhood import Site
from cellfix.tracking.vector_math import Column, Indices, bearing_turns, log

RANGE_BINS = 256
_BINS_PER_ROOT_M = 8  # bins are even in the root of the range: 2.5 m wide at 100 m, and they end at 1 km
RANGES_M = ((np.arange(RANGE_BINS) + 0.5) / _BINS_PER_ROOT_M) ** 2
_SAME_LOG_CHANCE = 0.1

# Candidate curves of P(heard | range, in sight): a share heard close by, which fades around a reach.
_REACH_M, _FADE, _NEAR_SHARE = np.array(
    list(product(np.geomspace(25, 700, 90), (0.015, 0.05, 0.12, 0.3), (0.5, 0.8, 0.96)))
).T
_CURVES = (params.HEARD_FAR_AWAY + _NEAR_SHARE / (1 + (RANGES_M[:, None] / _REACH_M) ** (1 / _FADE))).astype(f32)
_LOG_CURVES = {True: np.log(_CURVES), False: np.log1p(-_CURVES)}
_LOG_PRIOR = (-0.5 * (np.log(_REACH_M / params.REACH_PRIOR_M) / params.REACH_PRIOR_SPREAD) ** 2).astype(f32)


@dataclass(eq=False)
class DetectionModel:
    """A posterior over the candidate curves, and the share of the time that a site is heard from out of sight."""

    log_posterior: Column = field(default_factory=_LOG_PRIOR.copy)
    heard_hidden: float = 0.5
    expected_hidden: float = 5.0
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

    def weigh(self, particles: Particles, site: Site, heard: bool, exponent: float, leak: float) -> tuple[float, float]:
        """Weigh the particles by a site's being heard or not. Out of sight, it is heard `leak` times as often.

        Returns how likely the cloud found it to be heard, and the share of the cloud in its sight.
        """
        arrays = particles.state, particles.log_weight, *particles.sample(), particles.index
        return _weigh(*arrays, (site.east_m, site.north_m), site.sight_m, self.in_sight, leak, heard, exponent)

    def chance_at(self, range_m: float) -> float:
        """Of hearing a site in sight."""
        return float(self.in_sight[_ring(range_m)])

    def learn(self, range_m: float, in_sight: float, heard: bool, exponent: float) -> None:
        """Count one observation, made from a place with this chance of being in the site's sight."""
        at = _ring(range_m)
        if in_sight > 0.8:
            self.log_posterior += exponent * _LOG_CURVES[heard][at]
        elif in_sight < 0.02:
            self.heard_hidden += exponent * heard
            self.expected_hidden += exponent * float(self.in_sight[at])
        self._unapplied += exponent
        self._observations += exponent
        if self._unapplied > min(3 + self._observations / 10, 20):
            self._refresh()


def _ring(range_m: float) -> int:
    return min(int(max(range_m, 0) ** 0.5 * _BINS_PER_ROOT_M), RANGE_BINS - 1)


@borrowing
def _fill_entries(state: Column, place: tuple[float, float], last_seen: Indices, index: Indices) -> None:
    """Each particle's place in the table of chances: its range, and whether the site sees it."""
    east, north, x, y = state[EAST], state[NORTH], f32(place[0]), f32(place[1])
    for i in range(len(east)):
        dx, dy = east[i] - x, north[i] - y
        angle = np.int32(min((bearing_turns(dx, dy) + f32(0.5)) * f32(SIGHT_ANGLES) + f32(0.5), f32(SIGHT_ANGLES - 1)))
        ring = np.int32(min(np.sqrt(np.sqrt(dx * dx + dy * dy)) * f32(_BINS_PER_ROOT_M), f32(RANGE_BINS - 1)))
        index[i] = angle * RANGE_BINS + ring
    for i in range(len(east)):
        at = np.uint32(index[i] % RANGE_BINS)
        index[i] = at + RANGE_BINS * (at > last_seen[np.uint32(index[i] // RANGE_BINS)])


@kernel
def _weigh(
    state: Column,
    log_weight: Column,
    sample: Column,
    sample_weight: Column,
    index: Indices,
    place: tuple[float, float],
    sight_m: Column,
    if_in_sight: Column,
    leak: float,
    heard: bool,
    exponent: float,
) -> tuple[f32, f32]:
    last_seen = np.empty(SIGHT_ANGLES, np.uint32)
    for way in range(SIGHT_ANGLES):
        last_seen[way] = np.int32(np.sqrt(sight_m[way]) * f32(_BINS_PER_ROOT_M))
    chance, gain, far = np.empty(2 * RANGE_BINS, f32), np.empty(2 * RANGE_BINS, f32), f32(params.HEARD_FAR_AWAY)
    for ring in range(RANGE_BINS):
        chance[ring], chance[RANGE_BINS + ring] = if_in_sight[ring], far + f32(leak) * (if_in_sight[ring] - far)
    for entry in range(len(chance)):
        gain[entry] = f32(exponent) * log(chance[entry] if heard else f32(1) - chance[entry])
    _fill_entries(sample, place, last_seen, index)
    expected = in_sight = unlike = f32(0)
    for i in range(len(sample_weight)):
        expected += sample_weight[i] * chance[index[i]]
        in_sight += sample_weight[i] * f32(index[i] < RANGE_BINS)
        unlike += f32(abs(gain[index[i]] - gain[index[0]]) > f32(exponent * _SAME_LOG_CHANCE))
    if unlike:  # most sites are plainly within reach of all the particles, or plainly not
        _fill_entries(state, place, last_seen, index)
        for i in range(len(log_weight)):
            log_weight[i] += gain[index[i]]
    return expected, in_sight
