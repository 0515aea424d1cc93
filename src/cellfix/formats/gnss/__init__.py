"""Position logs in any known format: fixes for the tracker, or truth."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from cellfix.errors import InputError
from cellfix.formats.csi.local_positions import has_local_positions
from cellfix.formats.csi.local_tracks import LocalFixLog, site_degrees
from cellfix.formats.files import describe_dropped
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.plain import utc_times
from cellfix.formats.tables.clocks import read_times
from cellfix.formats.tables.devices import read_devices
from cellfix.formats.tables.headers import MissingColumnsError, Wanted, find_columns
from cellfix.formats.tables.positions import POSITION_COLUMNS, fix_rows, to_fix_log, unmeasured
from cellfix.formats.tables.reader import Source, read_whole, source_head, source_path
from cellfix.formats.tables.table import Table
from cellfix.tracking.fixes import UNNAMED, FixLog


def read_fixes(source: Source, options: ReadOptions = DEFAULT_OPTIONS, *, local: bool = False) -> FixLog:
    """Read NMEA, GPX, GnssLogger, RTKLIB or a table, which may be CSI fixes or a radio log. No time offset applies.

    With `local`, a table that has x_m and y_m and no degrees is read too, as a LocalFixLog.
    """
    path, head = source_path(source), source_head(source)
    if head.lstrip().startswith(b"<"):
        from cellfix.formats.gnss.gpx import read_gpx

        table = read_gpx(path)
    elif re.search(rb"(?m)^# ?Fix,", head):
        from cellfix.formats.gnss.gnsslogger import read_gnsslogger

        table = read_gnsslogger(path)
    elif re.search(rb"\$[A-Z]{2}(GGA|RMC|GNS|GLL|ZDA|GSV|GSA|TXT),", head):
        from cellfix.formats.gnss.nmea import read_nmea

        table = read_nmea(path)
    elif re.search(rb"(?m)^% +(GPST|UTC|JST)\b", head):
        from cellfix.formats.gnss.rtklib import read_rtklib

        table = read_rtklib(path)
    elif re.match(rb"x_m,y_m,z_m,radius95_m,status,cov_(?!.*,time\b)", head):
        raise InputError(f"{path}: these CSI fixes lack times; run cellfix csi locate with --samples")
    else:
        try:
            table = read_whole(source, wanted_fixes(path, options))
        except MissingColumnsError:
            if not has_local_positions(source, options):
                raise
            if local:
                return read_local_fixes(source, options)
            raise InputError(
                f"{path}: it has x_m and y_m, and degrees are needed here; "
                "for CSI fixes, run cellfix csi locate with a --site file that has an origin"
            ) from None
    fixes, dropped = _some_fixes(table)
    # A radio log repeats its last fix on every row.
    return to_fix_log(
        fixes, str(path), dropped, held=bool(find_columns(table.all_headers, ("pci", "cell_id"), options))
    )


def wanted_fixes(path: Path, options: ReadOptions) -> Wanted:
    """The columns of a table of positions."""
    return Wanted(path, ("time", "lat", "lon"), ("device", *POSITION_COLUMNS), options)


def wanted_local_fixes(path: Path, options: ReadOptions) -> Wanted:
    """The columns of a table of positions in a site's own metres."""
    return Wanted(path, ("time", "x_m", "y_m"), ("device", "z_m", "status", *POSITION_COLUMNS), options)


def read_local_fixes(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> LocalFixLog:
    """Read a table's time, x_m, y_m and z_m."""
    fixes, dropped = _some_fixes(table := read_whole(source, wanted_local_fixes(source_path(source), options)))
    heights = fixes.select(pl.col("device").cast(pl.String), utc_times(fixes["time_s"].to_numpy()), "z_m")
    return LocalFixLog(**vars(to_fix_log(fixes, str(table.path), dropped, held=False)), heights=heights)


def _some_fixes(table: Table) -> tuple[pl.DataFrame, Counter[str]]:
    fixes, dropped = table_fixes(table, UNNAMED)
    if fixes.is_empty():
        raise InputError(f"{table.path}: it holds no position with a time ({describe_dropped(dropped)})")
    return fixes, dropped


def table_fixes(table: Table, default_device: str) -> tuple[pl.DataFrame, Counter[str]]:
    """The measured positions of a file or a stream, as positions.fix_rows gives them, and the rows left out.

    Those in a site's own metres get the degrees of SITE_FRAME, and a z_m.
    """
    table = table.drop(table.frame["time"].is_null(), "no time")
    for reason in unmeasured(table):
        table = table.drop(unmeasured(table)[reason], reason)
    positions = Table.positions if "lat" in table else site_degrees
    table = table.drop(np.isnan(positions(table)[0]), "no position")
    time_s = read_times(table)
    fixes = fix_rows(table, read_devices(table, default_device), time_s, *positions(table))
    if "lat" not in table:
        fixes = fixes.with_columns(z_m=pl.Series(table.numbers("z_m")[~np.isnan(time_s)], nan_to_null=True))
    return fixes, table.dropped + Counter({"no time": len(table) - len(fixes)})
