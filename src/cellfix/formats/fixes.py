"""Position logs in any known format: fixes for the tracker, or truth."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cellfix.errors import InputError
from cellfix.formats.beam_rows import OUT_OF_ORDER
from cellfix.formats.files import read_head
from cellfix.formats.log_tables import read_devices
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.tables import PLACEHOLDERS, Table, read_table
from cellfix.site.frame import Floats
from cellfix.storage import PathLike
from cellfix.tracking.fixes import DEFAULT_ACCURACY_M, UNNAMED, Fixes, FixLog, circular_covariance

COVARIANCE_COLUMNS = ("cov_xx_m2", "cov_xy_m2", "cov_yy_m2")
_RADIUS_68_PER_95 = float(np.sqrt(np.log(0.32) / np.log(0.05)))  # of a round Gaussian error
_MAX_ACCURACY_M = 1e7


def read_fixes(path: PathLike, options: ReadOptions = DEFAULT_OPTIONS) -> FixLog:
    """Read NMEA, GPX, Android GnssLogger or a table, which may be CSI fixes. The time offset does not apply."""
    path = Path(path)
    head = read_head(path)
    if head.lstrip().startswith(b"<"):
        from cellfix.formats.gpx import read_gpx

        table = read_gpx(path)
    elif re.search(rb"(?m)^# ?Fix,", head):
        from cellfix.formats.gnsslogger import read_gnsslogger

        table = read_gnsslogger(path)
    elif re.search(rb"\$G[A-Z](GGA|RMC|GSV|GSA|TXT),", head):
        from cellfix.formats.nmea import read_nmea

        table = read_nmea(path)
    elif re.match(rb"x_m,y_m,z_m,radius95_m,status,cov_(?!.*,time,.*lat,lon)", head):
        raise InputError(
            f"{path}: these CSI fixes lack times or degrees; run cellfix csi locate with --samples for the times, "
            "and with a --site file that has an origin"
        )
    else:
        optional = ("device", "accuracy_m", "radius95_m", *COVARIANCE_COLUMNS)
        table = read_table(path, ("time", "lat", "lon"), optional, options)
    return _to_fix_log(table)


def _to_fix_log(table: Table) -> FixLog:
    table = table.drop(table.frame["time"].is_null(), "no time")
    table = table.drop(np.isnan(table.positions()[0]), "no position")
    time_s = table.times()
    table, time_s = table.drop(np.isnan(time_s), "no time"), time_s[~np.isnan(time_s)]
    table.require_rows("position with a time")
    (lat, lon), covariance_m2 = table.positions(), _covariance_m2(table)
    devices, dropped = {}, table.dropped.copy()
    named = read_devices(table, UNNAMED).to_frame("device").with_row_index("row")
    for (device,), group in named.partition_by("device", as_dict=True).items():
        rows = _in_time_order(group["row"].to_numpy(), time_s, covariance_m2, dropped)
        devices[str(device)] = Fixes(time_s[rows], lat[rows], lon[rows], covariance_m2[rows])
    return FixLog(devices, +dropped, str(table.path))


def _in_time_order(rows: NDArray, time_s: Floats, covariance_m2: Floats, dropped: Counter[str]) -> NDArray:
    """One device's rows by time, with the most accurate of those that share a time."""
    dropped[OUT_OF_ORDER] += int((np.diff(time_s[rows]) < 0).sum())
    rows = rows[np.lexsort((np.trace(covariance_m2[rows], axis1=1, axis2=2), time_s[rows]))]
    first = np.diff(time_s[rows], prepend=-np.inf) > 0
    dropped["repeats a time (most accurate kept)"] += int((~first).sum())
    return rows[first]


def _covariance_m2(table: Table) -> Floats:
    """From the covariance columns, or else the accuracy, or else a track's radius, or else the default."""
    accuracy_m = np.full(len(table), DEFAULT_ACCURACY_M)
    for name, scale in (("radius95_m", _RADIUS_68_PER_95), ("accuracy_m", 1.0)):
        stated_m = table.numbers(name)
        known = (stated_m > 0) & ~np.isin(stated_m, PLACEHOLDERS)  # phones write 0 or -1 for "unknown"
        table.refuse(known & (stated_m > _MAX_ACCURACY_M), name, "it must be a radius in metres")
        accuracy_m = np.where(known, stated_m * scale, accuracy_m)
    east, cross, north = map(table.numbers, COVARIANCE_COLUMNS)
    stated = ~np.isnan(east) | ~np.isnan(north)
    cross = np.nan_to_num(cross)
    with np.errstate(invalid="ignore"):
        valid = (np.maximum(east, north) < _MAX_ACCURACY_M**2) & (np.abs(cross) < np.sqrt(east) * np.sqrt(north))
    table.refuse(stated & ~valid, "cov_xx_m2", "the covariance must be complete and positive definite")
    matrices = np.stack([east, cross, cross, north], axis=-1).reshape(-1, 2, 2)
    return np.where(stated[:, None, None], matrices, circular_covariance(accuracy_m))
