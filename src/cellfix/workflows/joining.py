"""Which logs and fixes belong to which device."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from cellfix.errors import InputError
from cellfix.formats.files import file_stem
from cellfix.formats.logs import own_fixes, read_log
from cellfix.formats.options import ReadOptions
from cellfix.formats.tables.reader import Source, source_path
from cellfix.maps.reports import ReportLog, Reports
from cellfix.site.cells import Cells
from cellfix.tracking.batch import Device
from cellfix.tracking.fixes import UNNAMED, Fixes, FixLog
from cellfix.workflows.overlap import START_FIX_LEAD_S, require_overlap, require_unswapped


def read_logs(
    logs: Sequence[Source | ReportLog], options: ReadOptions, skipped: Counter[str], failed: dict[str, str]
) -> tuple[dict[str, Reports], list[FixLog]]:
    """Each device's reports, which may go on from one log to the next; and the logs' own positions, if asked for."""
    parts: defaultdict[str, list[Reports]] = defaultdict(list)
    own: list[FixLog] = []
    for number, source in enumerate(logs, 1):
        name = f"log {number}" if isinstance(source, ReportLog) else str(source_path(source))
        try:
            log = source if isinstance(source, ReportLog) else read_log(source, options)
            for device, new in log.devices.items():
                if any(_clash(old, new) for old in parts.get(device, ())):
                    raise InputError(f"{name}: another log has the device {device!r} at the same time; rename one")
        except (InputError, OSError) as fault:
            failed[name] = str(fault)
            continue
        skipped.update(log.dropped)
        for device, reports in log.devices.items():
            parts[device].append(reports)
        own += [own_fixes(log)] if options.own_positions else []
    if own and not any(each.devices for each in own):
        raise InputError("the log holds no positions of its own; leave out --own-positions")
    joined = {device: each[0] if len(each) == 1 else Reports.merged(each) for device, each in parts.items()}
    return joined, [each for each in own if each.devices]


def _clash(old: Reports, new: Reports) -> bool:
    """Whether two logs cover one time and one technology. Some apps write a file for each."""
    at_once = old.time_s[0] <= new.time_s[-1] and new.time_s[0] <= old.time_s[-1]
    return bool(at_once and np.isin(old.rat, new.rat).any())


def fixes_of_logs(source: FixLog, reports: Mapping[str, Reports]) -> dict[str, Fixes]:
    """The fixes by device. Those that name none go to the logs that they share time with."""
    if UNNAMED not in source.devices or len(reports) == 1:
        return source.assigned_to(reports)
    fixes = source.devices[UNNAMED]
    spans_s = sorted((each.time_s[0], each.time_s[-1], name) for name, each in reports.items())
    sharing = [
        span for span in spans_s if span[0] - START_FIX_LEAD_S <= fixes.time_s[-1] and fixes.time_s[0] <= span[1]
    ]
    if not sharing:
        nearest = min(spans_s, key=lambda span: abs(span[0] - fixes.time_s[0]))
        require_overlap(f"the nearest log, {nearest[2]}", nearest[:2], source.source, fixes.time_s)
    if any(later[0] <= earlier[1] for earlier, later in pairwise(sharing)):
        raise InputError(f"{source.source}: fixes name no device, and several were logging; fill a device column")
    assigned, last_s = {}, -np.inf
    for start_s, end_s, name in sharing:
        rows = (fixes.time_s > last_s) & (fixes.time_s >= start_s - START_FIX_LEAD_S) & (fixes.time_s <= end_s)
        if len(sharing) == 1 or rows.any():
            assigned[name] = fixes if len(sharing) == 1 else Fixes(*(each[rows] for each in vars(fixes).values()))
        last_s = end_s
    return assigned


def join(
    reports: dict[str, Reports],
    sources: list[FixLog],
    cells: Cells | None,
    skipped: Counter[str],
    failed: dict[str, str],
) -> dict[str, Device]:
    """Each device's reports and fixes, by name."""
    names = set(reports) or {name for source in sources for name in source.devices} - {UNNAMED}
    names, unread = names or {file_stem(Path(sources[0].source))}, set(failed)
    fixes: defaultdict[str, list[Fixes]] = defaultdict(list)
    for source in sources:
        skipped.update(source.dropped)
        # Unnamed fixes might be those of a log that could not be read.
        assigned = fixes_of_logs(source, reports) if reports and not unread else source.assigned_to(names | unread)
        if names.isdisjoint(assigned) and all(len(each) == 1 for each in assigned.values()) | (len(assigned) == 1):
            raise InputError(
                f"{source.source}: its devices, {sorted(assigned)[:3]}, are not the log's, {sorted(names)[:3]}; "
                "make the names agree, or leave out the device column"
            )
        for name, each in assigned.items():
            if name not in names and len(each) == 1:
                skipped["start fix of a device with no log"] += 1
                continue
            fixes[name].append(each)
            try:
                if name in reports:
                    require_overlap("the log", reports[name].time_s, source.source, each.time_s)
                if name in reports and cells:
                    require_unswapped(source.source, each.lat, each.lon, "the cell sheet", cells.lat, cells.lon)
            except InputError as fault:
                failed[name] = f"{name}: {fault}"
    return {name: Device(reports.get(name), fixes[name]) for name in sorted({*reports, *fixes} - set(failed))}
