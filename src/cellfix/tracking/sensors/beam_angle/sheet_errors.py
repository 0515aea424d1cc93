"""How the cell sheet may be wrong: an azimuth error common to all of it, and sites that are turned or misplaced.

Each site keeps the likelihood of its reports under every turn and displacement on a grid. Reports are then weighed by
the map averaged over the posterior, so that a site counts for less as it comes into doubt, and fully once explained.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import borrowing, borrowing_kernel
from cellfix.maps.map import ANGLE_COUNT
from cellfix.tracking import params
from cellfix.tracking.findings import Finding
from cellfix.tracking.vector_math import Column, Indices, bearing_turns, log, stack_zeros, total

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
_TWO_ROUNDS = 2 * TURNS
_MISPLACED_PRIOR = np.append(np.full(len(_GRID_M), 0.8 / len(_GRID_M)), 0.2).astype(f32)
_NEXT, _LAST = (np.roll(np.arange(TURNS), sign * TURNS // 3) for sign in (1, -1))  # the turns of the other sectors
LISTED, TURNED, MISPLACED = range(3)


@cache
def _small_turns(error_deg: float) -> Column:
    """[turn, turn]: the small error that every site has."""
    shares = np.exp(-0.5 * (((_TURNS_DEG[:, None] - _TURNS_DEG + 180) % 360 - 180) / error_deg) ** 2)
    return (np.where(shares > 1e-4, shares, 0) / shares.sum(1)).astype(f32)


@dataclass(eq=False)
class SiteErrors:
    """What one site's reports say about its rows of the sheet."""

    name: str
    log_likelihood: Column = field(default_factory=lambda: np.zeros(_HYPOTHESES, f32))
    for_common: Column = field(default_factory=lambda: np.zeros(TURNS, f32))  # its log likelihood of each common error
    turn_shares: Column = field(default_factory=lambda: np.zeros(TURNS, f32))  # what they lack of 1 is uninformative
    shares: Sequence[float] = (0.0, 0.0, 0.0)  # LISTED, TURNED and MISPLACED
    sectors: float = 0.0  # hearings of its sectors that are yet to be counted
    unapplied: float = np.inf  # draws since the posterior was worked out


class SheetErrors:
    """The posterior over one device's reports."""

    def __init__(self) -> None:
        broad = np.exp(-0.5 * (_TURNS_DEG / params.COMMON_ERROR_DEG) ** 2) + 1e-9
        prior = params.COMMON_ERROR_SHARE * broad / broad.sum() + (1 - params.COMMON_ERROR_SHARE) * (_TURNS_DEG == 0)
        self._log_common = np.log(prior).astype(f32)
        self._faults = np.zeros(3)  # the sum of the sites' shares, which tells how stale the sheet is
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
        if site.unapplied > (1 if site.shares[LISTED] < 0.97 else 6):
            self._infer(site)
        return site

    def _infer(self, site: SiteErrors) -> None:
        """Update the site's posterior and the common error's."""
        peak = site.log_likelihood.max()
        np.maximum(site.log_likelihood, peak - params.MOST_SITE_LOG_ODDS, out=site.log_likelihood)
        likelihood = np.exp(site.log_likelihood - peak)
        near = _small_turns(params.SITE_AZIMUTH_ERROR_DEG) @ likelihood[:TURNS]

        faults, worth = (self._faults - site.shares).tolist(), params.SHEET_WORTH_SITES
        turned = (params.TURNED_SITE_SHARE * worth + faults[TURNED]) / (worth + sum(faults))
        misplaced = (params.MISPLACED_SITE_SHARE * worth + faults[MISPLACED]) / (worth + sum(faults))
        listed, swapped = max(1 - turned - misplaced, 0.1), turned * params.SWAPPED_SHARE / 2
        if_turned = turned * (1 - params.SWAPPED_SHARE) / TURNS * float(likelihood[:TURNS].sum())
        if_misplaced = misplaced * float(_MISPLACED_PRIOR @ likelihood[TURNS:])

        others = self._log_common - site.for_common
        others -= others.max()
        site.for_common = np.log(listed * near + swapped * (near[_NEXT] + near[_LAST]) + (if_turned + if_misplaced))
        self._log_common, common = others + site.for_common, np.exp(others)
        as_listed, as_swapped = listed * common * near, swapped * (common[_NEXT] + common[_LAST]) * near
        anyhow = float(common.sum())
        shares = float(as_listed.sum()), float(as_swapped.sum()) + if_turned * anyhow, if_misplaced * anyhow
        # Any turn fits a misplaced site for a while, so none is relied on.
        site.turn_shares, site.shares = (as_listed + as_swapped) / sum(shares), [each / sum(shares) for each in shares]
        self._faults = np.add(faults, site.shares)
        self.common_turn, site.unapplied = int(self._log_common.argmax()), 0.0

    def misplaced_share(self, key: int) -> float:
        return site.shares[MISPLACED] if (site := self._sites.get(key)) else 0.0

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


@borrowing_kernel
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
    at_angle, first = stack_zeros(TURNS), index[0] // ANGLE_COUNT * ANGLE_COUNT
    for i in range(len(weight)):
        at_angle[(index[i] + _BINS_PER_TURN // 2) // _BINS_PER_TURN % TURNS] += weight[i]
    heard_back, both_back = stack_zeros(_TWO_ROUNDS), stack_zeros(_TWO_ROUNDS)
    heard, both, gain = stack_zeros(TURNS), stack_zeros(TURNS), stack_zeros(TURNS)
    for back in range(TURNS):  # reversed and doubled, so that a turn is a plain slice
        entry = first + (TURNS - back) % TURNS * _BINS_PER_TURN
        heard_back[back] = heard_back[back + TURNS] = sector[entry]
        both_back[back] = both_back[back + TURNS] = sector[entry] * probability[entry]
    for angle in range(TURNS):
        if at_angle[angle] > 0:
            for turn in range(TURNS):
                heard[turn] += at_angle[angle] * heard_back[np.uint64(TURNS - angle + turn)]
                both[turn] += at_angle[angle] * both_back[np.uint64(TURNS - angle + turn)]
    any_heard, any_both = total(heard) / f32(TURNS), total(both) / f32(TURNS)
    for turn in range(TURNS):
        gain[turn] = beam_exponent * log(f32(both[turn] / heard[turn] * any_heard / any_both))
        gain[turn] += sector_exponent * log(f32(heard[turn] / any_heard))
        log_likelihood[turn] += gain[turn]
    listed = bearing_turns(east, north)
    for move in range(_MOVES_M.shape[1]):
        turns = listed - bearing_turns(east - _MOVES_M[0, move], north - _MOVES_M[1, move])
        log_likelihood[TURNS + move] += gain[(np.int32(turns * TURNS + 2 * TURNS + 0.5) + common_turn) % TURNS]


@borrowing
def average_tables(
    probability: Column, edges: Column, turn_shares: Column, by_chance: float, beam: Column, sharp: Column, soft: Column
) -> None:
    """Add the tables' mean over the turns to these zeros [ring × angle]: the beam's, and those of each kind of edge."""
    rest, sharp_edges, soft_edges = f32(1), edges[0], edges[1]
    for turn in range(TURNS):
        share = turn_shares[turn]
        if share > _LEAST_SHARE:
            rest, shift = rest - share, turn * _BINS_PER_TURN
            for part in range(2 * len(probability) // ANGLE_COUNT):  # of a ring, before and after it wraps round
                first = part // 2 * ANGLE_COUNT
                source, target = (first + ANGLE_COUNT - shift, first) if part & 1 else (first, first + shift)
                for i in range(shift if part & 1 else ANGLE_COUNT - shift):
                    at, to = np.uint64(source + i), np.uint64(target + i)
                    beam[to] += share * probability[at] * soft_edges[at]
                    sharp[to] += share * sharp_edges[at]
                    soft[to] += share * soft_edges[at]
    rest = max(rest, f32(0))
    any_heard = rest * total(soft_edges) / f32(len(probability))
    for entry in range(len(probability)):
        sharp[entry] += any_heard
        soft[entry] += any_heard
        beam[entry] = (beam[entry] + rest * f32(by_chance)) / soft[entry]
