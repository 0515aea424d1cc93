"""What every reader of logs gives, and its way to a ReportLog."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cellfix.formats.files import file_stem
from cellfix.formats.tables.cell_columns import MAX_ARFCN, MAX_PCI
from cellfix.formats.tables.positions import OUT_OF_ORDER, to_fix_log
from cellfix.formats.tables.records import gather
from cellfix.formats.tables.table import LINE, RowError
from cellfix.maps.reports import NR, SSB_COUNT, UNKNOWN, ReportLog, Reports
from cellfix.tracking.fixes import Fixes, FixLog

REPEAT = "repeats a transmitter at the same time"
NO_TIME = "no time, or a clock not yet set"
_HEARD_SCHEMA = {
    "pci": pl.Int32,
    "ssb": pl.Int32,
    "arfcn": pl.Int32,
    "rsrp_dbm": pl.Float32,
    "rat": pl.Int8,
    "serving": pl.Boolean,
}
_LINE_SCHEMA: dict[str, Any] = {
    LINE: pl.UInt32,
    "device": pl.Categorical(),
    "time_s": pl.Float64,
    "lat": pl.Float64,
    "lon": pl.Float64,
}
ROW_SCHEMA = pl.Schema({**_LINE_SCHEMA, **_HEARD_SCHEMA, "cell_id": pl.Int64})
_RUNS_AT_ONCE = 20_000
_BEFORE_LTE_S = 1_230_768_000  # the start of 2009
_LONGEST_STEP_S = 30.0  # between two fixes that reports are placed between


class Heard(NamedTuple):
    """One transmitter in a modem's measurement."""

    pci: int
    ssb: int
    arfcn: int
    rsrp_dbm: float
    rat: int = NR
    serving: bool = False


@dataclass(frozen=True, eq=False)
class Log(ReportLog):
    """With `fixes` if it was read for its own positions: these include those of rows that have no report."""

    fixes: FixLog | None = None


@dataclass(frozen=True, eq=False)
class LogRows:
    """A log's reports in ROW_SCHEMA."""

    frame: pl.DataFrame
    format: str
    dropped: Counter[str] = field(default_factory=Counter)
    zone_fault: RowError | None = None  # the error to raise before these times are taken for UTC
    fixes: pl.DataFrame | None = None  # as positions.fix_rows gives them
    aged: bool = False  # whether the log says how old each row's position is

    @classmethod
    def joined(cls, parts: Sequence[LogRows]) -> LogRows:
        """The parts of one file."""
        fixes = [part.fixes for part in parts if part.fixes is not None]
        return replace(
            parts[0],
            frame=pl.concat(part.frame for part in parts),
            dropped=sum((part.dropped for part in parts), Counter[str]()),
            zone_fault=next((part.zone_fault for part in parts if part.zone_fault), None),
            fixes=pl.concat(fixes) if fixes else None,
        )

    def tidied(self) -> LogRows:
        """By device and time. Rows of one time keep their order, in which a live tracker would meet them."""
        frame = self.frame.drop_nans("time_s") if self.frame["time_s"].is_nan().any() else self.frame
        device, timed = pl.col("device").to_physical(), len(frame)
        if not frame["device"].to_physical().is_sorted():
            frame = frame.sort(device, maintain_order=True)
        if backward := frame.select(((pl.col("time_s").diff() < 0) & (device == device.shift())).sum()).item():
            frame = frame.sort(device, "time_s", maintain_order=True)
        if (repeated := repeats(frame, "time_s")).any():
            frame = frame.filter(~repeated)
        counts = {NO_TIME: len(self.frame) - timed, OUT_OF_ORDER: backward, REPEAT: timed - len(frame)}
        return replace(self, frame=frame, dropped=self.dropped + Counter(counts))

    def to_log(self) -> Log:
        """The rows of each device, once they are tidy."""
        reports = Reports(*(_to_numpy(self.frame[entry.name]) for entry in fields(Reports)))
        starts = np.append(0, np.flatnonzero(np.diff(self.frame["device"].to_physical().to_numpy())) + 1).tolist()
        devices = {
            self.frame["device"][start]: reports[start:stop] for start, stop in pairwise([*starts, len(self.frame)])
        }
        fixes = None if self.fixes is None else to_fix_log(self.fixes, "the log", Counter(), held=True)
        if fixes and self.aged:
            devices |= {name: _placed(devices[name], own) for name, own in fixes.devices.items() if name in devices}
        return Log(dict(sorted(devices.items())), self.dropped, fixes)


def _to_numpy(column: pl.Series) -> NDArray:
    """With one copy, where Polars would make two."""
    return np.concatenate([chunk.to_numpy() for chunk in column.get_chunks()])


def _placed(reports: Reports, fixes: Fixes) -> Reports:
    """Each report between the fixes around its own time, rather than at the last one."""
    edges_s = np.concatenate([[-np.inf], fixes.time_s, [np.inf]])
    after = np.searchsorted(edges_s, reports.time_s, "right")
    known = (edges_s[after] - edges_s[after - 1] <= _LONGEST_STEP_S) | (reports.time_s - edges_s[after - 1] <= 1)
    known &= ~np.isnan(reports.lat)
    lat, lon = (np.interp(reports.time_s, fixes.time_s, np.unwrap(each, period=360)) for each in (fixes.lat, fixes.lon))
    lon -= 360 * np.round(lon / 360)
    return replace(reports, lat=np.where(known, lat, np.nan), lon=np.where(known, lon, np.nan))


def repeats(frame: pl.DataFrame, within: str) -> NDArray[np.bool_]:
    """Which rows name a transmitter again, within a run of rows that share their device and the named column."""
    changes = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in ("device", within))
    starts, repeated = frame.select(changes).to_series().to_numpy(), np.zeros(len(frame), bool)
    if starts.all():
        return repeated
    for start, stop in pairwise([*np.flatnonzero(starts)[::_RUNS_AT_ONCE], len(frame)]):
        part = frame[start:stop]
        arfcn, pci, ssb, rat = (part[name].to_numpy().astype(np.int64) + 1 for name in ("arfcn", "pci", "ssb", "rat"))
        keys = [np.cumsum(starts[start:stop]) << 42 | arfcn << 20 | pci << 9 | ssb << 2 | rat]
        if (cell_id := part["cell_id"].to_numpy()).max() >= 0:
            keys.insert(0, cell_id)
        order = np.lexsort(keys)
        repeated[start + order[1:]] = np.logical_and.reduce([np.diff(key[order]) == 0 for key in keys])
    return repeated


def modem_frame(path: Path, heard: Iterable[tuple[float, Heard]]) -> pl.DataFrame:
    """The rows of a modem's log, which is one device with no positions. Its clock starts in 1980, and is set to UTC."""
    rows = ((clock_s if clock_s > _BEFORE_LTE_S else math.nan, *each) for clock_s, each in heard)
    frame = gather(path, {"time_s": pl.Float64, **_HEARD_SCHEMA}, rows).with_row_index(LINE)
    frame = frame.with_columns(device=pl.lit(file_stem(path)), lat=math.nan, lon=math.nan, cell_id=UNKNOWN)
    return frame.select(ROW_SCHEMA.names()).cast(ROW_SCHEMA)


def measured_dbm(*choices: Iterable[float]) -> float:
    """The highest power in the first choice that has one, or NaN. Modems write about 0 for "not measured"."""
    for powers_dbm in choices:
        if measured := [power_dbm for power_dbm in powers_dbm if -180 < power_dbm < -1]:
            return max(measured)
    return math.nan


def if_measured(heard: Heard, dropped: Counter[str]) -> list[Heard]:
    """The report, or else nothing and a count in `dropped`."""
    if not 0 <= heard.pci <= MAX_PCI:
        dropped["no PCI"] += 1
    elif math.isnan(heard.rsrp_dbm) or not UNKNOWN <= heard.ssb < SSB_COUNT:
        dropped["not measured"] += 1
    else:
        return [heard if 0 < heard.arfcn <= MAX_ARFCN else heard._replace(arfcn=UNKNOWN)]
    return []
