"""How the cell sheet may be wrong: an azimuth error common to all of it, and sites that are turned or misplaced.

Each site keeps the likelihood of its reports under every turn and displacement on a grid. Reports are then weighed by
the map averaged over the posterior, so that a site counts for less as it comes into doubt, and fully once explained.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import borrowing, kernel
from cellfix.maps.map import ANGLE_COUNT
from cellfix.tracking import params
from cellfix.tracking.findings import Finding
from cellfix.tracking.vector_math import Column, Indices, bearing_turns, exp, log

TURNS = 120
TURN_DEG = 360 / TURNS
_BINS_PER_TURN = ANGLE_COUNT // TURNS
_TURNS_DEG = (np.arange(TURNS) * TURN_DEG + 180) % 360 - 180
_GRID_M = (np.add.outer(np.arange(-6, 7), np.arange(-6, 7) * np.exp(1j * np.pi / 3)) * params.MOVED_GRID_M).ravel()
_GRID_M = _GRID_M[(np.abs(_GRID_M) > 1.5 * params.MOVED_GRID_M) & (np.abs(_GRID_M) < 5.5 * params.MOVED_GRID_M)]
_MOVES_M = np.stack([_GRID_M.real, _GRID_M.imag]).astype(f32)
_HYPOTHESES = TURNS + len(_GRID_M) + 1  # the last is that the reports have nothing to do with the site
_LEAST_SHARE = 0.015  # of a turn that is worth averaging over
_MOST_SITES = 256
LISTED, TURNED, MISPLACED = range(3)


@dataclass(eq=False)
class SiteErrors:
    """What one site's reports say about its rows of the sheet."""

    name: str
    log_likelihood: Column = field(default_factory=lambda: np.zeros(_HYPOTHESES, f32))
    for_common: Column = field(default_factory=lambda: np.zeros(TURNS, f32))  # its log likelihood of each common error
    turn_shares: Column = field(default_factory=lambda: np.zeros(TURNS, f32))  # what they lack of 1 is uninformative
    shares: Column = field(default_factory=lambda: np.zeros(3, f32))  # LISTED, TURNED and MISPLACED
    sectors: float = 0.0  # hearings of its sectors that are yet to be counted
    unapplied: float = np.inf  # draws since the posterior was worked out


class SheetErrors:
    """The posterior over one device's reports."""

    def __init__(self) -> None:
        broad = np.exp(-0.5 * (_TURNS_DEG / params.COMMON_ERROR_DEG) ** 2) + 1e-9
        prior = params.COMMON_ERROR_SHARE * broad / broad.sum() + (1 - params.COMMON_ERROR_SHARE) * (_TURNS_DEG == 0)
        self._log_common = np.log(prior).astype(f32)
        self._faults = np.zeros(3, f32)  # the sum of the sites' shares, which tells how stale the sheet is
        self._sites: dict[int, SiteErrors] = {}
        self.common_turn = 0

    def known(self, key: int) -> SiteErrors | None:
        return self._sites.get(key)

    def add(self, key: int, name: str) -> None:
        if len(self._sites) == _MOST_SITES:
            del self._sites[next(iter(self._sites))]
        self._sites[key] = SiteErrors(name)

    def updated(self, key: int) -> SiteErrors:
        """A known site, with its posterior up to date."""
        site = self._sites[key]
        if site.unapplied > (0.5 if site.shares[LISTED] < 0.99 else 3):
            priors = params.TURNED_SITE_SHARE, params.MISPLACED_SITE_SHARE, params.SHEET_WORTH_SITES
            arrays = site.log_likelihood, site.for_common, site.turn_shares, site.shares, self._log_common, self._faults
            _infer(*arrays, priors, params.SITE_AZIMUTH_ERROR_DEG / TURN_DEG)
            self.common_turn, site.unapplied = int(self._log_common.argmax()), 0.0
        return site

    def misplaced_share(self, key: int) -> float:
        return float(site.shares[MISPLACED]) if (site := self._sites.get(key)) else 0.0

    def favour_misplaced(self, key: int, log_odds: float) -> None:
        """Add evidence from elsewhere than its beams that a site is not where it is listed."""
        if site := self._sites.get(key):
            site.log_likelihood[TURNS:] += log_odds
            site.unapplied += 10 * log_odds

    def forget(self, key: int) -> None:
        """Drop what a site was blamed for by a cloud that was itself in the wrong place."""
        if site := self._sites.get(key):
            site.log_likelihood[:], site.unapplied = 0, np.inf

    def findings(self) -> Iterator[Finding]:
        common = np.exp(self._log_common - self._log_common.max())
        common /= common.sum()
        if common[np.abs(_TURNS_DEG) > params.NAMED_COMMON_ERROR_DEG].sum() > params.NAMED_ABOVE:
            error_deg = -float(common @ _TURNS_DEG)
            way = "clockwise" if error_deg > 0 else "anticlockwise"
            yield Finding(
                "azimuths", f"the sheet's azimuths are about {abs(error_deg):.0f}° too far {way}", None, error_deg
            )
        for site in self._sites.values():
            if site.shares[LISTED] < params.SITE_NAMED_BELOW:
                turn_deg = float(_TURNS_DEG[site.log_likelihood[:TURNS].argmax()])
                turned = site.shares[TURNED] > params.NAMED_ABOVE
                cause = (
                    f"its beams fit azimuths {turn_deg:+.0f}° from those listed" if turned else "it may stand elsewhere"
                )
                yield Finding("site", f"{site.name} contradicts the log: {cause}", None, turn_deg if turned else None)


@kernel
def learn(
    log_likelihood: Column,
    index: Indices,
    weight: Column,
    probability: Column,
    sector: Column,
    scalars: tuple[float, float, float, float],
    common_turn: int,
) -> None:
    """Add one report. `index` holds the table entries of a sample, and `scalars` the exponents of the beam and of the
    sector, then the cloud's place from the site.
    """
    beam_exponent, sector_exponent, east, north = f32(scalars[0]), f32(scalars[1]), f32(scalars[2]), f32(scalars[3])
    at_angle, first = np.zeros(TURNS, f32), index[0] // ANGLE_COUNT * ANGLE_COUNT
    for i in range(len(weight)):
        at_angle[(index[i] + _BINS_PER_TURN // 2) // _BINS_PER_TURN % TURNS] += weight[i]
    rows = np.zeros((6, 2 * TURNS), f32)
    heard_back, both_back, heard, both, gain = rows[0], rows[1], rows[2, :TURNS], rows[3, :TURNS], rows[4]
    for back in range(TURNS):  # reversed and doubled, so that a turn is a plain slice
        entry = first + (TURNS - back) % TURNS * _BINS_PER_TURN
        heard_back[back] = heard_back[back + TURNS] = sector[entry]
        both_back[back] = both_back[back + TURNS] = sector[entry] * probability[entry]
    for angle in range(TURNS):
        if at_angle[angle] > 0:
            share, heard_from, both_from = at_angle[angle], heard_back[TURNS - angle :], both_back[TURNS - angle :]
            for turn in range(TURNS):
                heard[turn] += share * heard_from[turn]
                both[turn] += share * both_from[turn]
    any_heard, any_both = heard.sum() / f32(TURNS), both.sum() / f32(TURNS)
    for turn in range(TURNS):
        gain[turn] = beam_exponent * log(f32(both[turn] / heard[turn] * any_heard / any_both))
        gain[turn] += sector_exponent * log(f32(heard[turn] / any_heard))
        log_likelihood[turn] += gain[turn]
    listed = bearing_turns(east, north)
    for move in range(_MOVES_M.shape[1]):
        turns = listed - bearing_turns(east - _MOVES_M[0, move], north - _MOVES_M[1, move])
        log_likelihood[TURNS + move] += gain[(np.int32(turns * TURNS + 2 * TURNS + 0.5) + common_turn) % TURNS]


@kernel
def _infer(
    log_likelihood: Column,
    for_common: Column,
    turn_shares: Column,
    shares: Column,
    log_common: Column,
    faults: Column,
    priors: tuple[float, float, float],
    error_turns: float,
) -> None:
    """Update the site's posterior and the common error's."""
    peak, likelihood = log_likelihood.max(), np.empty(_HYPOTHESES, f32)
    for each in range(_HYPOTHESES):
        log_likelihood[each] = max(log_likelihood[each], peak - f32(params.MOST_SITE_LOG_ODDS))
        likelihood[each] = exp(log_likelihood[each] - peak)
    near, total = np.zeros(TURNS, f32), f32(0)  # allowing for the small error that every site has
    for offset in range(-4, 5):
        share = exp(f32(-0.5 * (offset / error_turns) ** 2))
        total += share
        for turn in range(TURNS):
            near[turn] += share * likelihood[(turn + offset + TURNS) % TURNS]
    near /= total

    for kind in range(3):
        faults[kind] -= shares[kind]
    turned = (priors[0] * priors[2] + faults[TURNED]) / (priors[2] + faults.sum())
    misplaced = (priors[1] * priors[2] + faults[MISPLACED]) / (priors[2] + faults.sum())
    listed, swapped = max(1 - turned - misplaced, 0.1), turned * params.SWAPPED_SHARE / 2
    any_turn = turned * (1 - params.SWAPPED_SHARE) / TURNS
    elsewhere = misplaced * (0.8 * likelihood[TURNS:-1].sum() / _MOVES_M.shape[1] + 0.2 * likelihood[-1])
    other, third, common = elsewhere + any_turn * likelihood[:TURNS].sum(), TURNS // 3, np.empty(TURNS, f32)
    for turn in range(TURNS):
        log_common[turn] -= for_common[turn]
        either_way = near[(turn + third) % TURNS] + near[(turn + 2 * third) % TURNS]
        for_common[turn] = log(f32(listed * near[turn] + swapped * either_way + other))
    best = log_common.max()
    for turn in range(TURNS):
        common[turn] = exp(log_common[turn] - best)  # without this site
        log_common[turn] += for_common[turn] - best

    shares[:], everywhere = 0, common.sum()
    for turn in range(TURNS):
        either_way = common[(turn + third) % TURNS] + common[(turn + 2 * third) % TURNS]
        as_listed = listed * common[turn] * near[turn]
        as_swapped, as_turned = swapped * either_way * near[turn], any_turn * everywhere * likelihood[turn]
        turn_shares[turn] = as_listed + as_swapped  # any turn fits a misplaced site for a while, so none is relied on
        shares[LISTED] += as_listed
        shares[TURNED] += as_swapped + as_turned
    shares[MISPLACED] = elsewhere * everywhere
    turn_shares /= shares.sum()
    shares /= shares.sum()
    faults += shares


@borrowing
def average_tables(probability: Column, edges: Column, turn_shares: Column, by_chance: float, averaged: Column) -> None:
    """Fill `averaged` [(beam, sharp edges, soft edges), ring × angle] with the tables' mean over the turns."""
    beam, sharp, soft, rest = averaged[0], averaged[1], averaged[2], f32(1)
    for turn in range(TURNS):
        rest -= turn_shares[turn] if turn_shares[turn] > _LEAST_SHARE else f32(0)
    rest = max(rest, f32(0))
    any_heard = rest * edges[1].sum() / f32(len(beam))
    for entry in range(len(beam)):
        beam[entry], sharp[entry], soft[entry] = rest * f32(by_chance), any_heard, any_heard
    for turn in range(TURNS):
        if turn_shares[turn] > _LEAST_SHARE:
            shift = turn * _BINS_PER_TURN
            for first in range(0, len(beam), ANGLE_COUNT):
                _add_shifted(probability, edges, turn_shares[turn], averaged, first, first + shift, ANGLE_COUNT - shift)
                _add_shifted(probability, edges, turn_shares[turn], averaged, first + ANGLE_COUNT - shift, first, shift)
    for entry in range(len(beam)):
        beam[entry] /= soft[entry]


@borrowing
def _add_shifted(
    probability: Column, edges: Column, share: f32, averaged: Column, source: int, target: int, count: int
) -> None:
    beam, sharp, soft = probability[source:], edges[0][source:], edges[1][source:]
    beam_sum, sharp_sum, soft_sum = averaged[0][target:], averaged[1][target:], averaged[2][target:]
    for i in range(count):
        beam_sum[i] += share * beam[i] * soft[i]
        sharp_sum[i] += share * sharp[i]
        soft_sum[i] += share * soft[i]
