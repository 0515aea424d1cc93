"""Logs and fixes to a track."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from cellfix.errors import InputError
from cellfix.formats.csi.local_tracks import LocalFixLog, in_site_metres
from cellfix.formats.gnss import read_fixes
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.plain import utc_times
from cellfix.formats.tables.reader import Source
from cellfix.maps.reports import ReportLog
from cellfix.site.buildings import Buildings
from cellfix.site.cells import Cells
from cellfix.site.frame import Floats
from cellfix.storage import PathLike
from cellfix.tracking.batch import Device, Outcome, track_devices
from cellfix.tracking.filter import check_seed
from cellfix.tracking.fixes import FixLog
from cellfix.tracking.measurements import Fix
from cellfix.tracking.methods import build_model
from cellfix.tracking.model import Model
from cellfix.tracking.rows import STATUS, STATUSES, TIME
from cellfix.tracking.track import TRACK_SCHEMA, Track
from cellfix.tracking.world import World
from cellfix.workflows.executor import core_count, run_jobs
from cellfix.workflows.inputs import Maps, as_list, load_site
from cellfix.workflows.joining import join, read_logs

Progress = Callable[[float], None]

_WORTH_PROCESSES_S = 4000.0  # of log: about three seconds of work, against one to start them
_JOBS_PER_CORE = 8


def track(
    logs: Source | ReportLog | Sequence[Source | ReportLog] = (),
    cells: Source | Cells | None = None,
    beam_map: Maps = None,
    *,
    fixes: Source | FixLog | Sequence[Source | FixLog] = (),
    buildings: PathLike | Buildings | None = None,
    motion: str = "auto",
    smooth: bool = False,
    method: str = "default",
    seed: int = 0,
    options: ReadOptions = DEFAULT_OPTIONS,
    cluster: str | None = None,
    progress: Progress = lambda share: None,
) -> Track:
    """Track every device in the logs and fixes, which may be files, folders, data frames or what the readers gave.

    A log or device that cannot be tracked is named in the result's `failed`. If none can, that is an InputError.
    Fixes in a site's own metres give a track with x_m, y_m and z_m in place of lat and lon.
    """
    log_list, fix_list = as_list(logs), as_list(fixes)
    if not log_list and not fix_list:
        raise InputError("there is nothing to track: give a beam log, --fixes, or both")
    world = World.of(*load_site(cells if log_list else None, beam_map, buildings, options))
    if log_list and not (world.cells or world.radio):
        lack = (
            "--beam-map, which cellfix calibrate makes"
            if beam_map is None
            else "--cells, since this map has only angles"
        )
        raise InputError(f"a log needs {lack}")
    model = build_model(world, method, motion, smooth)
    result = Track(TRACK_SCHEMA.to_frame(), Counter(world.cells.dropped if world.cells else ()))
    reports, sources = read_logs(log_list, options, result.skipped, result.failed)
    if log_list and not reports:
        raise InputError("\n".join(result.failed.values()))
    sources += [each if isinstance(each, FixLog) else read_fixes(each, options, local=True) for each in fix_list]
    local = [each for each in sources if isinstance(each, LocalFixLog)]
    if local and (len(local) < len(sources) or log_list or buildings is not None):
        raise InputError(
            f"{local[0].source}: it is in a site's own metres, and the other inputs are in degrees; "
            "run cellfix csi locate with a --site file that has an origin"
        )
    devices = join(reports, sources, world.cells, result.skipped, result.failed)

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
    result = Track(pl.concat(tables), +result.skipped, result.failed, result.findings)
    return in_site_metres(result, local) if local else result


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
