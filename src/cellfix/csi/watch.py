"""Faults that only a run of samples shows: CSI that is not this model's, and a station whose delay has changed."""

from collections import deque

import numpy as np

from cellfix.csi.channels import Csi
from cellfix.csi.fixes import Estimates
from cellfix.csi.model import Usual
from cellfix.csi.multipath.arrivals import tap_m
from cellfix.csi.timing import first_paths, station_shifts, unblocked
from cellfix.site.frame import Floats
from cellfix.site.stations import LIGHT_SPEED, Site

FEWEST_SAMPLES = 16  # from which anything is concluded
RETIMINGS = 6  # in a row, within which a change of cables is taken up
_RECENT = 64  # samples, of which more than half must fit a place
_PLACES, _FEWEST_PLACES, _NEW_PLACES = 96, 24, 8  # kept, needed, and added between two verdicts
_PLACE_TAPS = 0.5
_LEAST_SHIFT_TAPS, _LEAST_SHIFT_M = 0.03, 0.35
_SCATTER_TAPS = 0.15
_SUSPECT = 0.4  # of the evidence that a change needs
_DOUBT, _SUSPICION = 0.15, 0.4  # of a correction, and of a change that is only suspected


class Watch:
    """The state of one recording or stream. With no `usual`, the stations' delays are not watched.

    A `wary` one is for a network, whose radius suffers from a change in delay that is too small to be sure of.
    """

    def __init__(self, site: Site, usual: Usual | None, wary: bool = False) -> None:
        self.site, self._usual, self._wary = site, usual, wary
        self.correction_m = np.zeros(len(site.stations))  # what is being taken off each station's delay
        self.doubt_m = 0.0  # added to each fix's error, as a standard deviation
        self.scatters = False  # whether the first paths disagree with the fixes in a way that no delays explain
        self.refused: deque[Csi] = deque(maxlen=2 * FEWEST_SAMPLES)  # kept to look for the cause
        self._suspicion_m = 0.0
        self._fitted: deque[bool] = deque(maxlen=_RECENT)
        self._cells: deque[bytes] = deque(maxlen=_FEWEST_PLACES)
        self._waiting: list[tuple[Csi, Floats, float]] = []
        self._seen: deque[Floats] = deque(maxlen=_PLACES)  # a fix's radius, then each station's excess
        self._least_m, self._unjudged, self._changes = max(_LEAST_SHIFT_TAPS * tap_m(site), _LEAST_SHIFT_M), 0, 0

    def corrected(self, csi: Csi) -> Csi:
        if not self.correction_m.any():
            return csi
        turns = self.correction_m[:, None, None] / LIGHT_SPEED * self.site.offsets_hz
        return csi * np.exp(2j * np.pi * turns).astype(np.complex64)

    def distrusts(self, fitted: np.ndarray) -> bool:
        """Note whether each sample fitted a place. Where most do not, the rest fit one by chance."""
        self._fitted.extend(fitted[:: max(1, len(fitted) // _RECENT)].tolist())
        return len(self._fitted) >= FEWEST_SAMPLES and 2 * sum(self._fitted) < len(self._fitted)

    def note(self, csi: Csi, found: Estimates) -> None:
        """Keep some corrected samples for `review`. Only new places count: one place's echoes never average out."""
        if self._usual is None:
            return
        cells, rows = np.floor(found.position_m[:, :2] / (_PLACE_TAPS * tap_m(self.site))), []
        for row in np.flatnonzero(found.fixed):
            if (key := cells[row].tobytes()) not in self._cells:
                self._cells.append(key)
                rows.append(row)
        # A network is quick beside this look at its samples, so it can spare fewer.
        most = _PLACES if len(self._seen) < _PLACES or not self._wary else 1 + len(csi) // 16
        radius_m = found.radius95_m
        self._waiting += [
            (csi[row].copy(), found.position_m[row].copy(), radius_m[row]) for row in rows[:: max(1, len(rows) // most)]
        ]

    def review(self) -> bool:
        """Look at the samples noted since the last time. True if the correction has changed."""
        if not (self._waiting and self._usual):
            return False
        csi, position_m, radius_m = map(np.array, zip(*self._waiting, strict=True))
        self._seen.extend(np.column_stack([radius_m, unblocked(first_paths(self.site, csi, position_m), self._usual)]))
        self._waiting, self._unjudged = [], self._unjudged + len(csi)
        if self._unjudged < _NEW_PLACES or len(self._seen) < _FEWEST_PLACES:
            return False
        seen, self._unjudged = np.array(self._seen), 0
        evidence, shift_m, scatter_m = self._verdict(seen)
        for places in (2 * _FEWEST_PLACES, _FEWEST_PLACES):
            if evidence <= 1 and places < len(seen) and (lately := self._verdict(seen[-places:]))[0] > 1:
                evidence, shift_m, _ = lately
        changed = evidence > 1
        # A suspicion fades slowly, since so small a change hides again for some places.
        self._suspicion_m = (
            0.0
            if changed
            else max(0.9 * self._suspicion_m, _SUSPICION * np.abs(shift_m).max() * (self._wary and evidence > _SUSPECT))
        )
        self._suspicion_m *= self._suspicion_m > 0.1 * self._least_m
        if changed:
            self.correction_m += shift_m
            self.correction_m *= np.ptp(self.correction_m) > self._least_m  # the old cable is back
            self._seen.clear()
            self._cells.clear()
        self._changes = self._changes + 1 if changed else 0
        self.scatters = scatter_m > _SCATTER_TAPS * tap_m(self.site) + 2 * self._least_m or self._changes > RETIMINGS
        doubts_m = (
            self._suspicion_m,
            np.abs(shift_m).max() * self.correction_m.any(),
            _DOUBT * min(np.abs(self.correction_m).max(), 5 * self._least_m),
            min(3 * scatter_m, np.median(seen[:, 0])) * self.scatters,
        )
        self.doubt_m = float(np.linalg.norm(doubts_m))
        return changed

    def _verdict(self, seen: Floats) -> tuple[float, Floats, float]:
        """Evidence above 1 is a change. Fewer places need a larger one, and the rest of a known fault a smaller."""
        late_m, error_m, scatter_m = station_shifts(seen[:, 1:])
        needed_m = (self._least_m * (_PLACES / len(seen)) ** 0.7 + 2 * error_m) * (
            0.5 if self.correction_m.any() else 1
        )
        return float((np.abs(late_m) / needed_m).max()), late_m * (np.abs(late_m) > error_m / 2), scatter_m
