"""A whole device's measurements to its track, in bounded memory."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellfix.errors import InputError
from cellfix.maps.reports import RATS, Reports
from cellfix.site.frame import Floats
from cellfix.tracking.filter import Estimate, Filter
from cellfix.tracking.fixes import Fixes
from cellfix.tracking.measurements import Beam, Measurement, Position
from cellfix.tracking.rows import interpolate_rows, to_rows
from cellfix.tracking.settings import Settings
from cellfix.tracking.smoothing import Judged, Knot, smooth, take_knot
from cellfix.tracking.world import World

MAX_SILENCE_S = 7 * 86_400.0
_CHUNK = 4096
_BLOCK_KNOTS = 1500
_LOOK_AHEAD_KNOTS = 200


Outcome = tuple[Floats, Counter[str]] | str


class Device(NamedTuple):
    """All of one device's measurements."""

    reports: Reports | None
    fixes: Sequence[Fixes]

    @property
    def times_s(self) -> list[Floats]:
        return [source.time_s for source in (self.reports, *self.fixes) if source]

    @property
    def start_s(self) -> float:
        return min(time_s[0] for time_s in self.times_s)

    @property
    def end_s(self) -> float:
        return max(time_s[-1] for time_s in self.times_s)


def track_devices(
    world: World,
    settings: Settings,
    devices: Sequence[Device],
    smoothed: bool,
    seed: int,
    on_time: Callable[[float], None] = lambda time_s: None,
) -> list[Outcome]:
    """For each device, its rows and the count of skipped measurements, or why it has no track."""
    outcomes: list[Outcome] = []
    for device in devices:
        try:
            outcomes.append(_track(world, settings, device, smoothed, seed, on_time))
        except InputError as fault:
            outcomes.append(str(fault))
    return outcomes


def _track(
    world: World, settings: Settings, device: Device, smoothed: bool, seed: int, on_time: Callable[[float], None]
) -> tuple[Floats, Counter[str]]:
    (reports, fixes), times_s = device, row_times(device.times_s)
    tracker = Filter(world, settings.for_smoothing() if smoothed else settings, seed)
    wanted = _last_of_each(times_s, settings.knot_s) if smoothed else np.ones(len(times_s), bool)
    epochs = _run(tracker, _in_time_order(reports, fixes), times_s, wanted)
    estimates = _smoothed(tracker, epochs, times_s[-1], seed) if smoothed else (estimate for estimate, _ in epochs)
    chunks = []
    while chunk := list(islice(estimates, _CHUNK)):
        chunks.append(to_rows(chunk))
        on_time(chunk[-1].time_s)
    reasons = ", ".join(f"{count} × {reason}" for reason, count in tracker.skipped.most_common())
    if not chunks:
        raise InputError(f"no measurement could be used: {reasons}")
    if reports and not tracker.beams_used:
        raise InputError(f"no beam report could be used: {reasons}")
    rows = np.concatenate(chunks)
    return (interpolate_rows(rows, times_s[times_s >= rows[0, 0]]) if smoothed else rows), tracker.skipped


def row_times(sources_s: Sequence[Floats]) -> Floats:
    """Each measurement's time, and one a second through the gaps."""
    times_s = np.unique(np.concatenate(sources_s))
    missing = np.maximum(np.ceil(np.diff(times_s) - 1e-5).astype(np.int64) - 1, 0)
    if missing.sum() > MAX_SILENCE_S:
        after = np.datetime64(int(times_s[missing.argmax()]), "s")
        raise InputError(
            f"the gaps between measurements add up to more than the limit of {MAX_SILENCE_S / 86_400:g} days, and the "
            f"longest starts at {after}Z; correct that time, or split the log there"
        )
    seconds = np.arange(missing.sum()) - np.repeat(np.cumsum(missing) - missing, missing) + 1
    return np.sort(np.concatenate([times_s, np.repeat(times_s[:-1], missing) + seconds]))


def _in_time_order(reports: Reports | None, fixes: Sequence[Fixes]) -> Iterator[Measurement]:
    """Fixes come first at equal times, so that a start fix starts the track."""

    def rows(*columns: np.ndarray) -> Iterator[tuple]:
        for start in range(0, len(columns[0]), _CHUNK):
            yield from zip(*(column[start : start + _CHUNK].tolist() for column in columns), strict=True)

    def positions(number: int, source: Fixes) -> Iterator[Measurement]:
        for time_s, lat, lon, covariance_m2 in rows(source.time_s, source.lat, source.lon, source.covariance_m2):
            yield Position(time_s, lat, lon, covariance_m2=covariance_m2, source=str(number))

    streams = [positions(number, source) for number, source in enumerate(fixes)]
    if reports:
        rat = np.array(RATS, object)[reports.rat]
        columns = reports.time_s, reports.pci, reports.ssb, reports.arfcn, reports.rsrp_dbm, rat, reports.cell_id
        streams.append(map(Beam._make, rows(*columns)))
    return heapq.merge(*streams, key=lambda measurement: measurement.time_s)


def _run(
    tracker: Filter, measurements: Iterable[Measurement], times_s: Floats, wanted: NDArray[np.bool_]
) -> Iterator[tuple[Estimate, list[Judged]]]:
    """The estimate at the first position and each wanted time after it, with the measurements since the last one."""
    waiting = iter(measurements)
    measurement = next(waiting, None)
    taken: list[Judged] = []
    for time_s, is_wanted in zip(map(float, times_s), wanted, strict=True):
        unplaced = tracker.belief is None
        while measurement and measurement.time_s <= time_s:
            taken.append((measurement, tracker.absorb(measurement)))
            measurement = next(waiting, None)
        if is_wanted or unplaced:
            if estimate := tracker.estimate(time_s):
                yield estimate, taken
            taken = []


def _last_of_each(times_s: Floats, interval_s: float) -> NDArray[np.bool_]:
    return np.diff(np.ceil((times_s - times_s[0] - 1e-3) / interval_s), append=np.inf) > 0


def _smoothed(
    tracker: Filter, epochs: Iterable[tuple[Estimate, list[Judged]]], end_s: float, seed: int
) -> Iterator[Estimate]:
    """Smooth in overlapping blocks."""
    knots: list[Knot] = []
    for estimate, taken in epochs:
        knots.append(take_knot(tracker, estimate, taken))
        at_end = estimate.time_s == end_s
        if at_end or len(knots) == _BLOCK_KNOTS + _LOOK_AHEAD_KNOTS:
            block = list(smooth(tracker, knots, seed + 1))[::-1]
            yield from block if at_end else block[:_BLOCK_KNOTS]
            knots = knots[_BLOCK_KNOTS:]
