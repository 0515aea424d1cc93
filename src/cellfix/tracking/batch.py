"""A whole device's measurements to its track, in bounded memory."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellfix.errors import InputError
from cellfix.maps.reports import RATS, Reports
from cellfix.site.frame import Floats
from cellfix.tracking import params
from cellfix.tracking.clocks import clock_finding, clock_late_s
from cellfix.tracking.filter import Estimate, Filter
from cellfix.tracking.findings import Finding
from cellfix.tracking.fixes import CLOCK_SLIPS_S, Fixes
from cellfix.tracking.measurements import Beam, Fix, Measurement, Position
from cellfix.tracking.model import Model
from cellfix.tracking.rows import MAJOR, MINOR, RADIUS, SPEED, TIME, interpolate_rows, to_rows
from cellfix.tracking.smoothing import Knot, smooth, take_knot
from cellfix.tracking.steadying import steadied

_CHUNK = 4096


class DeviceTrack(NamedTuple):
    rows: Floats
    skipped: Counter[str]
    findings: list[Finding]


Outcome = DeviceTrack | str  # or why there is no track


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
    model: Model,
    devices: Sequence[Device],
    smoothed: bool,
    seed: int,
    on_time: Callable[[float], None] = lambda time_s: None,
) -> list[Outcome]:
    """For each device, its track or why it has none."""
    outcomes: list[Outcome] = []
    for device in devices:
        try:
            outcomes.append(_track(model, device, smoothed, seed, on_time))
        except InputError as fault:
            outcomes.append(str(fault))
    return outcomes


def _track(model: Model, device: Device, smoothed: bool, seed: int, on_time: Callable[[float], None]) -> DeviceTrack:
    late_s = _clocks_late_s(model, device, seed) if smoothed else []
    if any(late_s):
        on_one_clock = [
            replace(each, time_s=each.time_s - late) for each, late in zip(device.fixes, late_s, strict=True)
        ]
        device = device._replace(fixes=on_one_clock)
    tracker = Filter(model, seed, record=smoothed)
    rows = track_measurements(tracker, _in_time_order(*device), np.concatenate(device.times_s), on_time)
    reasons = ", ".join(f"{count} × {reason}" for reason, count in tracker.skipped.most_common())
    if not len(rows):
        raise InputError(f"no measurement could be used: {reasons}")
    if device.reports and not tracker.used[Beam]:
        raise InputError(f"no beam report could be used: {reasons}")
    if any(late and abs(late) not in CLOCK_SLIPS_S for late in late_s):  # an estimated offset is not exact
        widening = np.hypot(1, params.CLOCK_ERROR_S * rows[:, SPEED] / rows[:, RADIUS])
        rows[:, [RADIUS, MAJOR, MINOR]] *= widening[:, None]
    findings = tracker.findings()
    if not smoothed and any(finding.kind == "contradicted-fixes" for finding in findings):
        late_s = _clocks_late_s(model, device, seed)  # to be told only, since live rows depend on the past alone
    return DeviceTrack(rows, tracker.skipped, [clock_finding(late, smoothed) for late in late_s if late] + findings)


def _clocks_late_s(model: Model, device: Device, seed: int) -> list[float]:
    """For each receiver, judged against a quick track from the reports alone."""
    reports, long_enough = device.reports, [each for each in device.fixes if len(each) >= params.CLOCK_LEAST_FIXES]
    if not (reports and long_enough and model.scales.checks_clocks):
        return []
    from_s = max(reports.time_s[0], min(each.time_s[0] for each in long_enough) - params.CLOCK_MOST_S)
    reports = reports[slice(*np.searchsorted(reports.time_s, [from_s, from_s + params.CLOCK_CHECK_S]))]
    if not len(reports):
        return []
    count = int(params.CLOCK_CHECK_PARTICLES * model.scales.particles)
    scales = replace(model.scales, particles=count, settled_share=1.0)
    # A rough first fix settles PCIs that several sites use, however late it is.
    first, at = long_enough[0], min(np.searchsorted(long_enough[0].time_s, from_s), len(long_enough[0]) - 1)
    start = Fixes(reports.time_s[:1], first.lat[[at]], first.lon[[at]], params.FAULT_SPREAD_M**2 * np.eye(2)[None])
    tracker = Filter(replace(model, scales=scales), seed, record=True)
    rows = track_measurements(tracker, _in_time_order(reports, [start]), reports.time_s)
    return [clock_late_s(rows, each) for each in device.fixes] if tracker.used[Beam] else []


def track_measurements(
    tracker: Filter,
    measurements: Iterable[Any],
    times_s: Floats,
    on_time: Callable[[float], None] = lambda time_s: None,
) -> Floats:
    """Rows for measurements at these times, in order. They are smoothed if the filter records.

    A long gap has rows for its first minutes only, and what follows it is tracked afresh.
    """

    def rows_of(estimates: Iterator[Estimate]) -> Floats:
        chunks = [np.empty((0, len(Fix._fields)))]
        while chunk := list(islice(estimates, _CHUNK)):
            chunks.append(to_rows(chunk))
            on_time(chunk[-1].time_s)
        return np.concatenate(chunks)

    feed, times_s, parts = _Feed(tracker, measurements), np.unique(times_s), []
    for spell_s in np.split(times_s, np.flatnonzero(np.diff(times_s) > params.STARTS_AFRESH_AFTER_S) + 1):
        rows_s = _with_rows_in_gaps(spell_s)
        if tracker.replays is None:
            parts.append(rows_of(feed.estimates(rows_s)))
        else:
            at_knots = feed.estimates(rows_s, at_knots=True)
            if len(knots := rows_of(_smoothed(tracker, at_knots, rows_s[-1]))):
                parts.append(interpolate_rows(steadied(knots), rows_s[rows_s >= knots[0, TIME]]))
        if spell_s[-1] < times_s[-1]:
            gap_s = spell_s[-1] + np.arange(1, params.STARTS_AFRESH_AFTER_S)
            parts.append(rows_of(feed.estimates(gap_s)))
    return np.concatenate([np.empty((0, len(Fix._fields))), *parts])


def _with_rows_in_gaps(times_s: Floats) -> Floats:
    """Each measurement's time, and one a second through the gaps."""
    missing = np.maximum(np.ceil(np.diff(times_s) - 1e-5).astype(np.int64) - 1, 0)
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


class _Feed:
    """Gives a filter its measurements as estimates are asked for."""

    def __init__(self, tracker: Filter, measurements: Iterable[Any]) -> None:
        self._tracker, self._waiting = tracker, iter(measurements)
        self._next = next(self._waiting, None)

    def estimates(self, times_s: Floats, at_knots: bool = False) -> Iterator[Estimate]:
        """At each of these times that has a position; or at the first such, and at the knots after it."""
        scales, placed, fast = self._tracker.model.scales, False, False
        knots = np.stack([_last_of_each(times_s, scales.knot_s / parts) for parts in (1, 2)], axis=-1)
        for time_s, is_knot in zip(map(float, times_s), knots, strict=True):
            while self._next and self._next.time_s <= time_s:
                self._tracker.absorb(self._next)
                self._next = next(self._waiting, None)
            if (not (at_knots and placed) or is_knot[int(fast)]) and (estimate := self._tracker.estimate(time_s)):
                placed, fast = True, estimate.summary.speed_mps * scales.knot_s > scales.knot_m
                yield estimate


def _last_of_each(times_s: Floats, interval_s: float) -> NDArray[np.bool_]:
    return np.diff(np.ceil((times_s - times_s[0] - 1e-3) / interval_s), append=np.inf) > 0


def _smoothed(tracker: Filter, estimates: Iterable[Estimate], end_s: float) -> Iterator[Estimate]:
    """Smooth in overlapping blocks."""
    knots: list[Knot] = []
    for estimate in estimates:
        knots.append(take_knot(tracker, estimate))
        at_end = estimate.time_s == end_s
        if at_end or len(knots) == params.BLOCK_KNOTS + params.LOOK_AHEAD_KNOTS:
            block = list(smooth(tracker, knots))[::-1]
            yield from block if at_end else block[: params.BLOCK_KNOTS]
            knots = [] if at_end else knots[params.BLOCK_KNOTS :]
            kept_s = knots[0].estimate.time_s if knots else end_s
            tracker.replays = [replay for replay in tracker.replays or () if replay.time_s > kept_s]
