"""From a sample's arrivals to its position: search, match, judge, fit, and weigh the rival places."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cellfix.csi.channels import Csi
from cellfix.csi.multipath.arrivals import Arrivals, find_arrivals, tap_m
from cellfix.csi.multipath.atlas import Atlas
from cellfix.csi.multipath.fit import Fit, Verdicts, fit
from cellfix.csi.multipath.judge import Judge
from cellfix.csi.multipath.links import Links, Radios, describe, neighbours
from cellfix.csi.multipath.matches import Matches, match
from cellfix.csi.multipath.search import Grid, lay_out, search
from cellfix.site.frame import Floats
from cellfix.site.stations import Site

_STARTS, _RIVALS, _SHORTLIST = 6, 2, 250
_SLACK_TAPS, _BEARING_TRUST = 0.25, 5.0
_ROUGH, _FINE = np.array([0.25, 0.15, 0.08, 0.0, 0.0]), np.array([0.06, 0.03, 0.0, 0.0, 0.0, 0.0])
_TEMPER = 0.4  # of a score: matches share their peaks, so they are not independent
_BATCH = 32


class Round(NamedTuple):
    matches: Matches
    verdicts: Verdicts
    fit: Fit

    @property
    def sample_of(self) -> np.ndarray:
        """[match]: its guess."""
        return np.repeat(np.arange(len(self.fit.state)), np.diff(self.matches.first))


class Found(NamedTuple):
    position_m: Floats  # [sample, 3]
    covariance_m2: Floats  # [sample, 3, 3], before its calibration
    score: Floats  # [sample], for each link
    state: Floats  # [sample, 4 + station]: of the best fit, in taps


@dataclass(frozen=True, eq=False)
class Solver:
    site: Site
    atlas: Atlas
    radios: Radios
    judge: Judge

    @cached_property
    def grid(self) -> Grid:
        return lay_out(self.atlas)

    @cached_property
    def _geometry(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        following, ports = neighbours(self.site), np.array([array.ports for array in self.site.arrays])
        return ports, following, following.max(axis=2) >= 0, 2 * self.site.step_axes_wavelengths

    @cached_property
    def anywhere(self) -> Floats:
        """[(mean, precision), 3]: the prior of a position, from the box alone."""
        low, high = self.atlas.box
        return np.array([(low + high) / 2, ((high - low) * [1, 1, 0.3] + 0.003) ** -2])

    def arrivals(self, csi: Csi) -> Arrivals:
        return find_arrivals(csi, self._geometry[0])

    def links(self, arrivals: Arrivals) -> Links:
        """Those of stations with no position count as unheard."""
        placed = arrivals._replace(found=arrivals.found * (self.atlas.held[:, 0] > 0))
        return describe(placed, self.radios, self._geometry[1])

    def refine(self, links: Links, sample_of: np.ndarray, guesses: Floats, prior: Floats, rough: bool) -> Round:
        """Fit each guess [guess, 4 + station] to the matches found there."""
        _, _, has_steps, axes = self._geometry
        matches = match(links, self.atlas, has_steps, sample_of, guesses)
        verdicts, priors = self.judge(matches.features), np.broadcast_to(prior, (len(guesses), 2, 3)).copy()
        fitted = fit(matches, verdicts, axes, guesses, priors, float(self.radios.jitter), _ROUGH if rough else _FINE)
        return Round(matches, verdicts, fitted)

    def locate(self, arrivals: Arrivals) -> Found:
        starts = range(0, len(arrivals.found), _BATCH)
        parts = [self._locate(self.links(arrivals.take(slice(start, start + _BATCH)))) for start in starts]
        return Found(*map(np.concatenate, zip(*parts, strict=True)))

    def _locate(self, links: Links) -> Found:
        count, stations = links.found.shape
        samples, guesses = np.arange(count), np.zeros((count * _STARTS, 4 + stations))
        guesses[:, :4] = search(links, self.grid, _SLACK_TAPS, _BEARING_TRUST, _SHORTLIST, _STARTS).reshape(-1, 4)
        rough = self.refine(links, samples.repeat(_STARTS), guesses, self.anywhere, rough=True).fit
        best = (-rough.score.reshape(count, -1)).argsort(axis=1)[:, :_RIVALS] + _STARTS * samples[:, None]
        fine = self.refine(links, samples.repeat(_RIVALS), rough.state[best.ravel()], self.anywhere, rough=False).fit
        score, state = fine.score.reshape(count, -1), fine.state.reshape(count, _RIVALS, -1)
        chance = np.exp(_TEMPER * (score - score.max(axis=1, keepdims=True)))
        chance /= chance.sum(axis=1, keepdims=True)
        top = state[samples, score.argmax(axis=1)]
        apart = state[..., :3] - top[:, None, :3]
        # Rivals within a tap are the same place, and are averaged. Those further off only widen the error.
        near = chance * ((apart**2).sum(axis=2) < 1)
        shift = (near[..., None] * apart).sum(axis=1) / near.sum(axis=1, keepdims=True)
        apart -= shift[:, None]
        spread = fine.covariance.reshape(count, _RIVALS, 4, 4)[..., :3, :3] + apart[..., None] * apart[:, :, None]
        tap, covariance = tap_m(self.site), (chance[..., None, None] * spread).sum(axis=1)
        each = score.max(axis=1) / (links.found > 0).sum(axis=1).clip(1)
        return Found((top[:, :3] + shift) * tap, covariance * tap**2, each, top)
