"""A robot's log of its own positions: a table, or a TUM trajectory."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from cellfix.csi.poses import Poses
from cellfix.errors import InputError
from cellfix.formats.csi.tables import positions_m
from cellfix.formats.files import read_lines
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.tables.clocks import read_times
from cellfix.formats.tables.devices import read_devices
from cellfix.formats.tables.reader import Source, read_table, source_head, source_path
from cellfix.formats.tables.table import LINE, Table
from cellfix.site.stations import Origin

_TUM_COLUMNS = ("time", "x_m", "y_m", "z_m")
_TUM_START = re.compile(rb"\s*(#[^\n]*\n\s*)*[-+.\deE]+([ \t]+[-+.\deE]+){7}[ \t\r]*\n")


def read_poses(
    source: Source, options: ReadOptions = DEFAULT_OPTIONS, origin: Origin | None = None
) -> dict[str, Poses]:
    """Each device's poses; those of no named device are under "". Rows with no time or no position are left out."""
    if _TUM_START.match(source_head(source)):
        table = _tum_table(source_path(source))
    else:
        table = read_table(source, ("time",), ("x_m", "y_m", "z_m", "lat", "lon", "device"), options)
    table = table.drop(table.frame["time"].is_null(), "no time")
    if "x_m" in table or "lat" in table:
        table = table.drop(np.isnan(table.numbers("x_m") if "x_m" in table else table.positions()[0]), "no position")
    table.require_rows("poses")
    if (position_m := positions_m(table, origin)) is None:
        raise InputError(f"{table.path}: it has no x_m and y_m; pass --column x_m=HEADER --column y_m=HEADER")
    time_s, devices, poses = read_times(table), read_devices(table, "").to_numpy(), {}
    for device in dict.fromkeys(devices):
        rows = np.flatnonzero((devices == device) & np.isfinite(time_s))
        rows = rows[np.argsort(time_s[rows], kind="stable")]
        repeated, jumps = np.diff(time_s[rows]) == 0, np.linalg.norm(np.diff(position_m[rows], axis=0), axis=1) > 1
        cause = "an earlier row has another position at this time; name each row's device, or give finer times"
        table.refuse(np.isin(np.arange(len(table)), rows[1:][repeated & jumps]), "time", cause)
        if len(rows := np.delete(rows, np.flatnonzero(repeated))) < 2:
            raise InputError(f"{table.path}: poses need two times or more{f' for {device!r}' if device else ''}")
        poses[device] = Poses(time_s[rows], position_m[rows])
    return poses


def _tum_table(path: Path) -> Table:
    """`timestamp tx ty tz qx qy qz qw` on each line. The orientation is not used."""
    rows = []
    for number, line in read_lines(path):
        if cells := line.partition("#")[0].split():
            if len(cells) != 8:
                raise InputError(
                    f"{path}, line {number}: a TUM trajectory has 8 numbers a line, and this has {len(cells)}"
                )
            rows.append((number, *cells[:4]))
    frame = pl.DataFrame(rows, {LINE: pl.UInt32, **dict.fromkeys(_TUM_COLUMNS, pl.String)}, orient="row")
    return Table(path, frame, {name: name for name in _TUM_COLUMNS})
