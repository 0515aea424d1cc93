"""Giving each device of a survey its positions: from a GNSS log of the same time, or else the log's own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cellfix.errors import InputError
from cellfix.formats.logs import own_fixes
from cellfix.maps.radio.scans import Recording
from cellfix.maps.reports import ReportLog, Reports
from cellfix.site.frame import wrap_deg
from cellfix.tracking.fixes import UNNAMED, Fixes, FixLog
from cellfix.workflows.overlap import require_overlap

_POOR_VARIANCES = 16.0  # times the receiver's usual variance: a fix this poor is left out
_LONGEST_STEP_S = 3.0  # between fixes that place a report for its bearing


def place_devices(
    logs: Sequence[tuple[str, ReportLog]], sources: Sequence[FixLog], skipped: Counter[str]
) -> list[Recording]:
    """A recording for each device of each named log. Fixes that name no device serve whichever was logged then."""
    recordings, borrowers = dict[str, list[Recording]](), dict[int, list[tuple[str, Reports]]]()
    for log_name, log in logs:
        own = own_fixes(_where_it_moves(log)).devices
        for device, reports in log.devices.items():
            offered = [
                fixes for source in sources for name, fixes in source.devices.items() if name in (device, UNNAMED)
            ]
            chosen: list[Fixes] = []
            for fixes in offered:
                if _share_time(fixes, reports) and not any(_share_time(fixes, other) for other in chosen):
                    chosen.append(fixes)
                    _lend(borrowers.setdefault(id(fixes), []), device, reports)
            if sources and not chosen and device not in own:
                if not offered:
                    raise InputError(f"{log_name}: no fixes are of its device {device!r}; make the names agree")
                require_overlap(log_name, reports.time_s, sources[0].source, offered[0].time_s, lead_s=0)
            recording = _recording(reports, chosen or [own[name] for name in (device,) if name in own], skipped)
            recording = recording._replace(reports=_with_positions(recording)) if chosen else recording
            _add(recordings.setdefault(device, []), recording)
    return [each for own in recordings.values() for each in own]


def _add(recordings: list[Recording], new: Recording) -> None:
    """Some apps write a file for each technology. Those are one pass, not two that bear each other out."""
    for number, old in enumerate(recordings):
        if _share_time(old.reports, new.reports) and not np.isin(old.reports.rat, new.reports.rat).any():
            positions = np.concatenate([old[1:], new[1:]], axis=1)
            in_order = positions[:, np.argsort(positions[0], kind="stable")]
            recordings[number] = Recording(Reports.merged([old.reports, new.reports]), *in_order)
            return
    recordings.append(new)


def _where_it_moves(log: ReportLog) -> ReportLog:
    """Without the rows that repeat the last position, which are most of a scanner's."""
    moved = {
        name: each[(np.diff(each.lat, prepend=np.inf) != 0) | (np.diff(each.lon, prepend=np.inf) != 0)]
        for name, each in log.devices.items()
    }
    return replace(log, devices=moved)


def _share_time(first: Fixes | Reports, second: Fixes | Reports) -> bool:
    return bool(first.time_s[0] <= second.time_s[-1] and second.time_s[0] <= first.time_s[-1])


def _lend(borrowers: list[tuple[str, Reports]], device: str, reports: Reports) -> None:
    for other, theirs in borrowers:
        if other != device and _share_time(reports, theirs):
            raise InputError(
                f"the fixes name no device, and {other!r} and {device!r} were logged at the same time; fill a device "
                "column, or calibrate one and add the other with --from"
            )
    borrowers.append((device, reports))


def _recording(reports: Reports, sources: list[Fixes], skipped: Counter[str]) -> Recording:
    parts = [np.empty((3, 0))]
    for fixes in sorted(sources, key=lambda fixes: fixes.time_s[0]):
        variance_m2 = np.trace(fixes.covariance_m2, axis1=1, axis2=2)
        sound = variance_m2 <= _POOR_VARIANCES * max(float(np.median(variance_m2)), 25)
        skipped["position with a poor stated accuracy"] += int((~sound).sum())
        parts.append(np.stack([fixes.time_s, fixes.lat, fixes.lon])[:, sound])
    return Recording(reports, *np.concatenate(parts, axis=1))


def _with_positions(recording: Recording) -> Reports:
    reports, time_s, lat, lon = recording
    after = np.searchsorted(time_s, reports.time_s, "right")
    step_s = np.diff(time_s, prepend=-np.inf, append=np.inf)[after]
    unknown = np.where((step_s <= _LONGEST_STEP_S) | (time_s[after - 1] == reports.time_s), 0, np.nan)
    lon = wrap_deg(np.interp(reports.time_s, time_s, np.unwrap(lon, period=360)))
    return replace(reports, lat=np.interp(reports.time_s, time_s, lat) + unknown, lon=lon + unknown)
