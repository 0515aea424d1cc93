"""The tables that go with CSI: what is known of each sample, and the fixes."""

from typing import Literal

import numpy as np
import polars as pl

from cellfix.csi.dataset import Samples
from cellfix.csi.fixes import CsiFixes
from cellfix.errors import InputError
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.plain import utc_times, write_table
from cellfix.formats.tables.clocks import read_times
from cellfix.formats.tables.reader import Source, read_table
from cellfix.formats.tables.table import Table
from cellfix.site.frame import Floats
from cellfix.site.stations import MAX_COORDINATE_M, Origin
from cellfix.storage import PathLike

_POSITION = ("x_m", "y_m", "z_m")
COVARIANCE = {"xx": (0, 0), "xy": (0, 1), "yy": (1, 1), "xz": (0, 2), "yz": (1, 2), "zz": (2, 2)}


def read_samples(
    source: Source,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    positions: Literal["required", "optional", "ignored"] = "optional",
    origin: Origin | None = None,
) -> Samples:
    """One row per sample, in order. Optional positions may be lat and lon, given an origin, and z_m defaults to 0."""
    required = _POSITION if positions == "required" else ()
    optional = (*_POSITION, "lat", "lon") if positions == "optional" else ()
    table = read_table(source, required, (*optional, "time", "device", "route"), options)
    if not len(table):
        raise InputError(f"{table.path}: the table has no rows")
    columns: dict[str, np.ndarray] = {}
    if "time" in table:
        columns["time_s"] = read_times(table) + options.time_offset_s
        table.refuse(np.isnan(columns["time_s"]), "time", "every sample needs a time")
    for name in ("device", "route"):
        if (unnamed := (names := table.texts(name)) == "").all():
            continue
        table.refuse(unnamed, name, f"other rows name their {name}, so this one must too")
        table.refuse(names.str.contains("\0", literal=True), name, "it holds a NUL character")
        columns[name] = names.to_numpy()
    return Samples(position_m=positions_m(table, origin), **columns)


def positions_m(table: Table, origin: Origin | None) -> Floats | None:
    for first, second in (("x_m", "y_m"), ("y_m", "x_m"), ("lat", "lon"), ("lon", "lat")):
        if first in table and second not in table:
            raise InputError(f"{table.path}: it has {first} but no {second}; pass --column {second}=HEADER")
    if "x_m" in table:
        names, flat_m = _POSITION, [table.numbers(name, required=True) for name in _POSITION[:2]]
    elif "lat" in table:
        if origin is None:
            raise InputError(f"{table.path}: to use lat and lon, give the site file an origin")
        names, (lat, lon) = ("lon", "lat", "z_m"), table.positions()
        table.refuse(np.isnan(lat), "lat", "every sample needs a position")
        flat_m = list(origin.frame.to_local(lat, lon))
    else:
        return None
    position_m = np.column_stack([*flat_m, np.nan_to_num(table.numbers("z_m", required="z_m" in table))])
    for name, values_m in zip(names, position_m.T, strict=True):
        table.refuse(np.abs(values_m) > MAX_COORDINATE_M, name, "it is over 100 km from the site's origin")
    return position_m


def fix_columns(timed: bool, named: bool, origin: Origin | None) -> list[str]:
    always = [*_POSITION, "radius95_m", "status", *(f"cov_{name}_m2" for name in COVARIANCE)]
    return [*always, *["time"] * timed, *["device"] * named, *["lat", "lon"] * bool(origin), "reason"]


def write_csi_fixes(fixes: CsiFixes, path: PathLike, samples: Samples, origin: Origin | None) -> None:
    """A row per sample. The numbers of a sample with no fix are empty."""
    columns: dict[str, np.ndarray | pl.Series] = dict(zip(_POSITION, fixes.position_m.T.round(4), strict=True))
    columns |= {"radius95_m": fixes.radius95_m.astype(np.float32), "status": fixes.status}
    for name, (row, column) in COVARIANCE.items():
        columns[f"cov_{name}_m2"] = fixes.covariance_m2[:, row, column].astype(np.float32)
    if samples.time_s is not None:
        columns["time"] = utc_times(samples.time_s)
    if samples.device is not None:
        columns["device"] = pl.Series(samples.device, dtype=pl.String)
    if origin:
        lat, lon = origin.frame.to_geodetic(fixes.position_m[:, 0], fixes.position_m[:, 1])
        columns |= {"lat": lat.round(9), "lon": lon.round(9)}
    columns["reason"] = pl.Series(fixes.reason.tolist(), dtype=pl.String).replace("", None)
    write_table(pl.DataFrame(columns).fill_nan(None), path)
