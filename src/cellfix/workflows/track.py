"""Logs and fixes to a track."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from cellfix.errors import InputError
from cellfix.formats.files import file_stem
from cellfix.formats.gnss import read_fixes
from cellfix.formats.logs import own_fixes, read_log
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.plain import utc_times
from cellfix.maps.map import BeamMap
from cellfix.maps.reports import ReportLog, Reports
from cellfix.site.buildings import Buildings
from cellfix.site.cells import Cells
from cellfix.site.frame import Floats
from cellfix.storage import PathLike
from cellfix.tracking.batch import Device, Outcome, track_devices
from cellfix.tracking.filter import check_seed
from cellfix.tracking.fixes import UNNAMED, Fixes, FixLog
from cellfix.tracking.measurements import Fix
from cellfix.tracking.methods import build_model
from cellfix.tracking.model import Model
from cellfix.tracking.rows import STATUS, STATUSES, TIME
from cellfix.tracking.track import TRACK_SCHEMA, Track
from cellfix.tracking.world import World
from cellfix.workflows.executor import core_count, run_jobs
from cellfix.workflows.inputs import as_list, load_site
from cellfix.workflows.overlap import require_overlap, require_unswapped

Progress = Callable[[float], None]

_WORTH_PROCESSES_S = 4000.0  # of log: about three seconds of work, against one to start them
_JOBS_PER_CORE = 8


def track(
    logs: PathLike | ReportLog | Sequence[PathLike | ReportLog] = (),
    cells: PathLike | Cells | None = None,
    beam_map: PathLike | BeamMap | None = None,
    *,
    fixes: PathLike | FixLog | Sequence[PathLike | FixLog] = (),
    buildings: PathLike | Buildings | None = None,
    motion: str = "walk",
    smooth: bool = False,
    method: str = "default",
    seed: int = 0,
    options: ReadOptions = DEFAULT_OPTIONS,
    cluster: str | None = None,
    progress: Progress = lambda share: None,
) -> Track:
    """Track every device in the logs and fixes, which may be files or what the readers gave.

    A log or device that cannot be tracked is named in the result's `failed`. If none can, that is an InputError.
    """
    log_list, fix_list = as_list(logs), as_list(fixes)
    if not log_list and not fix_list:
        raise InputError("there is nothing to track: give a beam log, --fixes, or both")
    if log_list and cells is None:
        raise InputError("a beam log needs --cells and --beam-map")
    world = World.of(*load_site(cells if log_list else None, beam_map, buildings, options))
    model = build_model(world, method, motion, smooth)
    result = Track(TRACK_SCHEMA.to_frame(), Counter(world.cells.dropped if world.cells else ()))
    reports, sources = _read_logs(log_list, options, result)
    if log_list and not reports:
        raise InputError("\n".join(result.failed.values()))
    sources += [each if isinstance(each, FixLog) else read_fixes(each, options) for each in fix_list]
    devices = _join(reports, sources, world, result)

    tables = []
    outcomes = _run(model, list(devices.values()), smooth, check_seed(seed), cluster, progress)
    for name, outcome in zip(devices, outcomes, strict=True):
        if isinstance(outcome, str):
            result.failed[name] = f"{name}: {outcome}"
        else:
            tables.append(_table(name, outcome.rows))
            result.skipped.update(outcome.skipped)
            if outcome.findings:
                result.findings[name] = outcome.findings
    if not tables:
        raise InputError("\n".join(list(result.failed.values())[:5]))
    return Track(pl.concat(tables), +result.skipped, result.failed, result.findings)


def _read_logs(
    logs: Sequence[PathLike | ReportLog], options: ReadOptions, result: Track
) -> tuple[dict[str, Reports], list[FixLog]]:
    """A device may go on from one log to the next."""
    parts: defaultdict[str, list[Reports]] = defaultdict(list)
    own: list[FixLog] = []
    for number, source in enumerate(logs):
        name = f"log {number + 1}" if isinstance(source, ReportLog) else os.fspath(source)
        try:
            log = source if isinstance(source, ReportLog) else read_log(source, options)
            for device, new in log.devices.items():
                if any(_clash(old, new) for old in parts.get(device, ())):
                    raise InputError(f"{name}: another log has the device {device!r} at the same time; rename one")
        except (InputError, OSError) as fault:
            result.failed[name] = str(fault)
            continue
        result.skipped.update(log.dropped)
        for device, reports in log.devices.items():
            parts[device].append(reports)
        own += [own_fixes(log)] if options.own_positions else []
    if own and not any(each.devices for each in own):
        raise InputError("the log holds no positions of its own; leave out --own-positions")
    return {device: Reports.merged(each) for device, each in parts.items()}, [each for each in own if each.devices]


def _clash(old: Reports, new: Reports) -> bool:
    """Whether two logs cover one time and one technology. Some apps write a file for each."""
    return (
        old.time_s[0] <= new.time_s[-1] and new.time_s[0] <= old.time_s[-1] and np.isin(old.rat, new.rat).any().item()
    )


def _join(reports: dict[str, Reports], sources: list[FixLog], world: World, result: Track) -> dict[str, Device]:
    """Each device's reports and fixes, by name."""
    names = set(reports) or {name for source in sources for name in source.devices} - {UNNAMED}
    names = names or {file_stem(Path(sources[0].source))}
    unread = set(result.failed)  # unnamed fixes might be theirs
    fixes: defaultdict[str, list[Fixes]] = defaultdict(list)
    for source in sources:
        result.skipped.update(source.dropped)
        assigned = source.assigned_to(names | unread)
        if names.isdisjoint(assigned) and all(len(each) == 1 for each in assigned.values()) | (len(assigned) == 1):
            raise InputError(
                f"{source.source}: its devices, {sorted(assigned)[:3]}, are not the log's, {sorted(names)[:3]}; "
                "make the names agree, or leave out the device column"
            )
        for name, each in assigned.items():
            if name not in names and len(each) == 1:
                result.skipped["start fix of a device with no log"] += 1
                continue
            fixes[name].append(each)
            try:
                if name in reports and world.cells:
                    require_overlap("the beam log", reports[name].time_s, source.source, each.time_s)
                    require_unswapped(
                        source.source, each.lat, each.lon, "the cell sheet", world.cells.lat, world.cells.lon
                    )
            except InputError as fault:
                result.failed[name] = f"{name}: {fault}"
    return {name: Device(reports.get(name), fixes[name]) for name in sorted({*reports, *fixes} - set(result.failed))}


def _run(
    model: Model,
    devices: list[Device],
    smooth: bool,
    seed: int,
    cluster: str | None,
    progress: Progress,
) -> Iterator[Outcome]:
    lengths_s = np.array([device.end_s - device.start_s + 1 for device in devices])
    done_s, total_s = np.cumsum(lengths_s), lengths_s.sum()
    if cluster is None and (len(devices) == 1 or total_s * (1 + smooth) < _WORTH_PROCESSES_S or core_count() == 1):
        for device, until_s in zip(devices, done_s, strict=True):

            def on_time(time_s: float, offset_s: float = until_s - device.end_s) -> None:
                progress((time_s + offset_s) / total_s)

            yield from track_devices(model, [device], smooth, seed, on_time)
        return
    # Each job carries the cell sheet, so short devices travel together.
    size = 1 if cluster else -(-len(devices) // (_JOBS_PER_CORE * core_count()))
    starts = range(0, len(devices), size)
    jobs = ((model, devices[start : start + size], smooth, seed) for start in starts)
    for start, outcomes in zip(starts, run_jobs(track_devices, jobs, cluster=cluster, processes=True), strict=True):
        progress(done_s[start + len(outcomes) - 1] / total_s)
        yield from outcomes


def _table(device: str, rows: Floats) -> pl.DataFrame:
    columns = {name: rows[:, number] for number, name in enumerate(Fix._fields)}
    status = pl.Series(STATUSES).gather(rows[:, STATUS].astype(int))
    table = pl.DataFrame(columns).with_columns(device=pl.lit(device), time=utc_times(rows[:, TIME]), status=status)
    return table.select(TRACK_SCHEMA.names())
