"""A survey as scans: the transmitters heard on one carrier at one moment, with where the device was."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellfix.compiled import kernel
from cellfix.maps.radio.paths import Path, Points, trace_paths
from cellfix.maps.radio.transmitters import Transmitters
from cellfix.maps.reports import Reports
from cellfix.site.frame import Floats, LocalFrame

SCAN_S = 0.015  # a scanner stamps the beams of one sweep a few milliseconds apart
WEAKEST_DBM = -145.0  # below any receiver's noise; scanners log such figures for beams that they only guess at
Numbers = NDArray[np.int32]
_NOWHERE = np.empty(0, complex)
_PAUSE_S = 120.0  # ends a pass
_HELD_SHARE = 0.75  # of the usual time between changes of a scan, within which the same powers are no news
_LONGEST_HELD_S = 10.0
_SAME_GROUND_M = (2.0, 40.0)


class Recording(NamedTuple):
    """One device's reports, and the positions that place them."""

    reports: Reports
    time_s: Floats
    lat: Floats
    lon: Floats


class Pass(NamedTuple):
    """A part of a path that covers no ground twice. Cross-validation holds out whole ones."""

    recording: int
    path: Path
    start_s: float
    end_s: float


@dataclass(frozen=True, eq=False)
class Scans:
    """Scans by pass and time. The reports of scan n are the rows from `start[n]` to `start[n + 1]`, by transmitter."""

    passes: Sequence[Pass]
    in_pass: Numbers
    time_s: Floats
    along_m: Floats  # its pass's path
    carrier: Numbers
    start: NDArray[np.int64]
    transmitter: Numbers
    rsrp_dbm: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, chosen: NDArray[np.bool_]) -> Scans:
        sizes = np.diff(self.start)
        rows, start = np.repeat(chosen, sizes), np.append(0, np.cumsum(sizes[chosen]))
        columns = self.in_pass[chosen], self.time_s[chosen], self.along_m[chosen], self.carrier[chosen]
        return Scans(self.passes, *columns, start, self.transmitter[rows], self.rsrp_dbm[rows])

    @property
    def scan_of_report(self) -> Numbers:
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.start))

    def by_pass(self) -> list[tuple[Pass, slice]]:
        """Each pass that has scans, with their rows."""
        edges = np.searchsorted(self.in_pass, np.arange(len(self.passes) + 1)).tolist()
        return [(each, slice(*edges[n : n + 2])) for n, each in enumerate(self.passes) if edges[n] < edges[n + 1]]

    def travelled(self) -> list[Pass]:
        """The passes that have scans, from their first to their last."""
        return [
            each._replace(start_s=self.time_s[rows][0], end_s=self.time_s[rows][-1]) for each, rows in self.by_pass()
        ]

    def places_m(self) -> Points:
        return np.concatenate([_NOWHERE, *(each.path.place_at(self.along_m[rows]) for each, rows in self.by_pass())])

    def directions(self, over_m: float) -> Points:
        parts = (each.path.direction_at(self.along_m[rows], over_m) for each, rows in self.by_pass())
        return np.concatenate([_NOWHERE, *parts])

    def renumbered(self, number: Numbers) -> Scans:
        """With transmitter n called `number[n]`."""
        return replace(self, carrier=number[self.carrier], transmitter=number[self.transmitter])

    def levelled(self, offset_db: Floats) -> Scans:
        """With each recording's offset taken off its powers."""
        by_pass_db = offset_db[[each.recording for each in self.passes]].astype(np.float32)
        return replace(self, rsrp_dbm=self.rsrp_dbm - np.repeat(by_pass_db[self.in_pass], np.diff(self.start)))


def gather_scans(
    recordings: Sequence[Recording], frame: LocalFrame, transmitters: Transmitters, skipped: Counter[str]
) -> Scans | None:
    """The scans whose place is known, or None if there are none."""
    passes: list[Pass] = []
    parts = []
    for number, (reports, time_s, lat, lon) in enumerate(recordings):
        transmitter, placed = transmitters.numbers(reports), 0
        east_m, north_m = frame.to_local(lat, lon)
        for path in trace_paths(time_s, east_m + 1j * north_m):
            first, last = np.searchsorted(reports.time_s, [path.time_s[0], path.end_s + 1e-4])
            edges = first + _pass_edges(path, reports.time_s[first:last])
            for rows in map(slice, edges[:-1], edges[1:], strict=True):
                columns = reports.time_s[rows], transmitter[rows], np.maximum(reports.rsrp_dbm[rows], WEAKEST_DBM)
                scan_s, *rest = _fresh_scans(*columns, transmitters.carrier)
                parts.append((np.full(len(scan_s), len(passes), np.int32), scan_s, path.along_m(scan_s), *rest))
                passes.append(Pass(number, path, columns[0][0], columns[0][-1]))
            placed += last - first
        skipped["report with no position"] += int(len(reports) - placed)
    if not parts:
        return None
    in_pass, time_s, along_m, carrier, sizes, *heard = map(np.concatenate, zip(*parts, strict=True))
    return Scans(passes, in_pass, time_s, along_m, carrier, np.append(0, np.cumsum(sizes)), *heard)


def _fresh_scans(
    time_s: Floats, transmitter: Numbers, rsrp_dbm: NDArray[np.float32], carrier_of: Numbers
) -> tuple[NDArray, ...]:
    """The time, carrier and size of each scan; and the transmitter and power of each report."""
    moment_s = _moments_s(time_s)
    order = np.lexsort((-rsrp_dbm, transmitter, moment_s))
    new_moment = np.diff(moment_s[order], prepend=-np.inf) > 0
    strongest = new_moment | (np.diff(transmitter[order], prepend=-1) != 0)
    order, carrier = order[strongest], carrier_of[transmitter[order[strongest]]]
    starts = np.flatnonzero(new_moment[strongest] | (np.diff(carrier, prepend=-1) != 0))
    scan_s, sizes = moment_s[order[starts]], np.diff(starts, append=len(order))
    carrier, transmitter, rsrp_dbm = carrier[starts], transmitter[order], rsrp_dbm[order]
    fresh = _fresh(scan_s, carrier, starts, sizes, transmitter, rsrp_dbm)
    rows = np.repeat(fresh, sizes)
    return scan_s[fresh], carrier[fresh], sizes[fresh], transmitter[rows], rsrp_dbm[rows]


def held_for_s(changes_s: Sequence[float]) -> float:
    """How long the same powers are no news, on a carrier whose scans changed at these times."""
    steps_s = [later - earlier for earlier, later in pairwise(changes_s)] or [_LONGEST_HELD_S / 4]
    return min(_HELD_SHARE * median(steps_s), _LONGEST_HELD_S)


def _fresh(
    time_s: Floats, carrier: Numbers, starts: NDArray, sizes: NDArray, transmitter: Numbers, rsrp_dbm: NDArray
) -> NDArray[np.bool_]:
    """Which scans are measurements. Phones log their last one again until they have another."""
    digest, fresh = np.add.reduceat(np.sqrt(transmitter + 2.0) * rsrp_dbm, starts), np.ones(len(starts), bool)
    for each in np.unique(carrier):
        own = np.flatnonzero(carrier == each)
        changed = np.diff(digest[own], prepend=np.inf) != 0  # also where there is no power
        if 1 < changed.sum() < len(own):
            held_s, last_s = held_for_s(time_s[own[changed]].tolist()), -np.inf
            for scan, is_new, now_s in zip(own.tolist(), changed.tolist(), time_s[own].tolist(), strict=True):
                fresh[scan] = is_new or now_s - last_s > held_s
                last_s = now_s if fresh[scan] else last_s
    return fresh


@kernel
def _moments_s(time_s: Floats) -> Floats:
    """When each report's scan began."""
    moment_s = time_s.copy()
    for row in range(1, len(time_s)):
        if time_s[row] - moment_s[row - 1] < SCAN_S:
            moment_s[row] = moment_s[row - 1]
    return moment_s


def _pass_edges(path: Path, time_s: Floats) -> NDArray[np.intp]:
    """The rows at which passes start, and the end: after each pause, and where the device comes back to a place."""
    side_m = float(np.clip(max(np.ptp(path.place_m.real), np.ptp(path.place_m.imag)) / 15, *_SAME_GROUND_M))
    along_m = np.arange(0, path.length_m, side_m / 2)
    squares = np.round(path.place_at(along_m) / side_m).tolist()
    returns_m, left_m = [], dict[complex, float]()
    for square, here_m in zip(squares, along_m.tolist(), strict=True):
        if here_m - left_m.get(square, here_m) > 4 * side_m:
            returns_m.append(here_m)
            left_m.clear()
        left_m[square] = here_m
    returns = np.searchsorted(time_s, path.time_at(np.array(returns_m)))
    return np.unique([0, *returns, *np.flatnonzero(np.diff(time_s) > _PAUSE_S) + 1, len(time_s)])
