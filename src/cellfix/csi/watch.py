"""Faults that only a run of samples shows: CSI that is not this model's, and a station whose delay has changed."""

from collections import deque
from typing import NamedTuple

import numpy as np

from cellfix.csi.channels import Csi
from cellfix.csi.fixes import Estimates
from cellfix.csi.multipath.arrivals import MIN_SUBCARRIERS, find_arrivals, tap_m
from cellfix.site.frame import Floats
from cellfix.site.stations import LIGHT_SPEED, Site

FEWEST_SAMPLES = 16  # from which anything is concluded
_RECENT = 64  # samples, of which more than half must fit a place
_PLACES, _FEWEST_PLACES, _NEW_PLACES = 96, 24, 8  # kept, needed, and added between two verdicts
_PLACE_TAPS = 0.5
_AGREEING_SHARE = 0.35  # of two links' differences, that their mode is taken from
_LEAST_SHIFT_TAPS, _LEAST_SHIFT_M = 0.03, 0.35
_SCATTER_TAPS = 0.15
RETIMINGS = 6  # in a row, within which a change of cables is taken up
_DOUBT = 0.15  # of a correction


def can_time(site: Site) -> bool:
    return site.subcarriers >= MIN_SUBCARRIERS and np.isfinite(site.station_positions_m[:, 0]).sum() >= 3


def excess_m(site: Site, csi: Csi, position_m: Floats) -> Floats:
    """[sample, station]: each first path's length beyond the straight line, with the device's clock still in it."""
    first = find_arrivals(csi, np.array([array.ports for array in site.arrays])).first
    return first * tap_m(site) - np.linalg.norm(position_m[:, None] - site.station_positions_m, axis=2)


class Shifts(NamedTuple):
    late_m: Floats  # [station]: how much later than the others its links are, in the mode; 0 if unknown
    error_m: Floats  # [station], of that
    scatter_m: float  # the width of a typical mode


def station_shifts(excess: Floats) -> Shifts:
    """From the differences between stations, which are free of the device's clock."""
    stations, rows = excess.shape[1], np.arange(len(excess))[:, None]
    gaps = np.sort((excess[:, :, None] - excess[:, None]).reshape(len(excess), -1), axis=0)
    count, pairs = np.isfinite(gaps).sum(axis=0), np.arange(stations**2)
    held = (_AGREEING_SHARE * count).astype(int)
    widths = np.take_along_axis(gaps, (rows + held).clip(max=len(gaps) - 1), axis=0) - gaps
    start = np.where(rows + held < count, widths, np.inf).argmin(axis=0)
    known, width = (count >= _FEWEST_PLACES // 2) & (pairs % (stations + 1) > 0), widths[start, pairs]
    if not known.any():
        return Shifts(np.zeros(stations), np.full(stations, np.inf), 0.0)
    mode = np.nan_to_num(gaps[start + held // 2, pairs]).reshape(stations, -1)
    error = np.where(known, 2 * width / count.clip(1) ** (1 / 3) + 1e-3, np.inf).reshape(stations, -1)
    weight, seen = error**-2, np.isfinite(error.min(axis=1))
    late = np.linalg.solve(np.diag(weight.sum(axis=1) + 1e-6) - weight, (weight * mode).sum(axis=1))
    return Shifts(seen * (late - np.median(late[seen])), np.sort(error, axis=1)[:, 1], float(np.median(width[known])))


class Watch:
    """The state of one recording or stream. `usual_m` are the shifts that the model's own validation showed."""

    def __init__(self, site: Site, usual_m: Floats | None) -> None:
        self.site, self._usual_m = site, usual_m
        self.correction_m = np.zeros(len(site.stations))  # what is being taken off each station's delay
        self.doubt_m = 0.0  # added to each fix's error, as a standard deviation
        self.scatters = False  # whether the first paths disagree with the fixes in a way that no delays explain
        self.refused: deque[Csi] = deque(maxlen=2 * FEWEST_SAMPLES)  # kept to look for the cause
        self._fitted: deque[bool] = deque(maxlen=_RECENT)
        self._cells: deque[bytes] = deque(maxlen=_FEWEST_PLACES)
        self._seen: deque[Floats] = deque(maxlen=_PLACES)  # a fix's radius, then each station's excess
        self._least_m = max(_LEAST_SHIFT_TAPS * tap_m(site), _LEAST_SHIFT_M)
        self._unjudged = self._changes = 0

    def corrected(self, csi: Csi) -> Csi:
        if not self.correction_m.any():
            return csi
        turns = self.correction_m[:, None, None] / LIGHT_SPEED * self.site.offsets_hz
        return csi * np.exp(2j * np.pi * turns).astype(np.complex64)

    def distrusts(self, fitted: np.ndarray) -> bool:
        """Note whether each sample fitted a place. Where most do not, the rest fit one by chance."""
        self._fitted.extend(fitted[:: max(1, len(fitted) // _RECENT)].tolist())
        return len(self._fitted) >= FEWEST_SAMPLES and 2 * sum(self._fitted) < len(self._fitted)

    def retimes(self, csi: Csi, found: Estimates) -> bool:
        """Look at the fixes of corrected CSI. True if the correction has changed, so that they should be found again.

        Only new places count, or a device parked behind a rack would look like a longer cable.
        """
        if self._usual_m is None:
            return False
        cells, rows = np.floor(found.position_m[:, :2] / (_PLACE_TAPS * tap_m(self.site))), []
        for row in np.flatnonzero(found.fixed):
            if (key := cells[row].tobytes()) not in self._cells:
                self._cells.append(key)
                rows.append(row)
        most = _PLACES if len(self._seen) < _PLACES else 1 + len(csi) // 10
        if not (rows := rows[:: max(1, len(rows) // most)]):
            return False
        self._seen.extend(
            np.column_stack([found.radius95_m[rows], excess_m(self.site, csi[rows], found.position_m[rows])])
        )
        self._unjudged += len(rows)
        if self._unjudged < _NEW_PLACES or len(self._seen) < _FEWEST_PLACES:
            return False
        seen, self._unjudged = np.array(self._seen), 0
        # All the places show a small change, and the latest show a large one sooner.
        verdicts = [self._verdict(seen[-count:], self._usual_m) for count in (_PLACES, _FEWEST_PLACES)]
        changed, shift_m, scatter_m = verdicts[verdicts[1][0] and not verdicts[0][0]]
        if changed:
            self.correction_m += shift_m
            self._seen.clear()
            self._cells.clear()
        self._changes = self._changes + 1 if changed else 0
        self.scatters = scatter_m > _SCATTER_TAPS * tap_m(self.site) + 2 * self._least_m or self._changes > RETIMINGS
        doubts_m = (
            np.abs(shift_m).max() * self.correction_m.any(),
            _DOUBT * min(np.abs(self.correction_m).max(), 5 * self._least_m),
            min(3 * scatter_m, np.median(seen[:, 0])) * self.scatters,
        )
        self.doubt_m = float(np.linalg.norm(doubts_m))
        return changed

    def _verdict(self, seen: Floats, usual_m: Floats) -> tuple[bool, Floats, float]:
        late_m, error_m, scatter_m = station_shifts(seen[:, 1:])
        timed, shift_m = np.isfinite(error_m), late_m - usual_m
        shift_m = timed * (shift_m - np.median(shift_m[timed] if timed.any() else 0))
        # Once a fault is known, what is left of it is taken up on less evidence.
        needed_m = (self._least_m + 2 * error_m) * (
            0.5 if self.correction_m.any() and len(seen) > _FEWEST_PLACES else 1
        )
        return bool((np.abs(shift_m) > needed_m).any()), shift_m, scatter_m
