"""The measured positions in a table, with their errors: of a GNSS log, or inside a radio log."""

from collections import Counter

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cellfix.formats.tables.table import LINE, PLACEHOLDERS, Table
from cellfix.site.frame import Floats
from cellfix.tracking.fixes import DEFAULT_ACCURACY_M, Fixes, FixLog, circular_covariance

COVARIANCE_COLUMNS = ("cov_xx_m2", "cov_xy_m2", "cov_yy_m2")
POSITION_COLUMNS = (
    "lat_side",
    "lon_side",
    "fix",
    "mock",
    "age_ms",
    "accuracy_m",
    "hdop",
    "radius95_m",
    *COVARIANCE_COLUMNS,
)
OUT_OF_ORDER = "earlier than the row before (kept, and sorted)"
_NOT_MEASURED = {
    "no fix": ("fix", r"^(no[ _-]?fix|none|invalid|void|v|false|no|0|estimated.*|dr|manual.*|simulat.*)$"),
    "position from the network, not GNSS": ("fix", r"^(n|nlp|network)$"),
    "mock location": ("mock", r"^(1|true|yes)$"),
}
_RADIUS_68_PER_95 = float(np.sqrt(np.log(0.32) / np.log(0.05)))  # of a round Gaussian error
_ACCURACY_PER_HDOP_M = 5.0
_MAX_ACCURACY_M = 1e7


def unmeasured(table: Table) -> dict[str, NDArray[np.bool_]]:
    """The rows whose position the logger itself disowns, by reason."""
    return {reason: table.matches(name, pattern) for reason, (name, pattern) in _NOT_MEASURED.items()}


def measured_positions(table: Table) -> tuple[Floats, Floats]:
    """Latitude and longitude, with NaN where there is no measured position."""
    lat, lon = table.positions()
    for mask in unmeasured(table).values():
        lat[mask] = lon[mask] = np.nan
    return lat, lon


def fix_rows(table: Table, devices: pl.Series, time_s: Floats, lat: Floats, lon: Floats) -> pl.DataFrame:
    """A row for each position, at the time when it was measured, with its covariance."""
    age_s = np.nan_to_num(table.numbers("age_ms")) / 1e3
    columns = {LINE: table.lines, "device": devices, "time_s": time_s - age_s, "lat": lat, "lon": lon}
    frame = pl.DataFrame(columns | dict(zip(COVARIANCE_COLUMNS, _covariance_m2(table), strict=True)))
    return frame.filter(~np.isnan(lat + time_s))


def covariances_m2(fixes: pl.DataFrame) -> Floats:
    """The matrices [fix, 2, 2] of `fix_rows`."""
    return fixes.select(COVARIANCE_COLUMNS).to_numpy()[:, [0, 1, 1, 2]].reshape(-1, 2, 2)


def to_fix_log(fixes: pl.DataFrame, source: str, dropped: Counter[str], *, held: bool) -> FixLog:
    """Each device's `fix_rows` by time. If positions are `held` until the next fix, only a changed one is new."""
    devices, dropped = {}, dropped.copy()
    for (device,), own in fixes.partition_by("device", as_dict=True).items():
        time_s, lat, lon = (own[name].to_numpy() for name in ("time_s", "lat", "lon"))
        covariance_m2 = covariances_m2(own)
        rows = np.lexsort((np.trace(covariance_m2, axis1=1, axis2=2), time_s))
        if held:
            rows = rows[(np.diff(lat[rows], prepend=np.inf) != 0) | (np.diff(lon[rows], prepend=np.inf) != 0)]
        first = np.diff(time_s[rows], prepend=-np.inf) > 0
        if not held:
            dropped[OUT_OF_ORDER] += int((np.diff(time_s) < 0).sum())
            dropped["repeats a time (most accurate kept)"] += int((~first).sum())
        devices[str(device)] = Fixes(*(column[rows[first]] for column in (time_s, lat, lon, covariance_m2)))
    return FixLog(devices, +dropped, source)


def _covariance_m2(table: Table) -> tuple[Floats, Floats, Floats]:
    """From the covariance columns, or else the accuracy, or else a track's radius, or else HDOP."""
    # HDOP knows nothing of reflections, so it may widen the default but never narrow it.
    accuracy_m = np.fmax(DEFAULT_ACCURACY_M, _ACCURACY_PER_HDOP_M * np.clip(table.numbers("hdop"), 0, 100))
    for name, scale in (("radius95_m", _RADIUS_68_PER_95), ("accuracy_m", 1.0)):
        stated_m = table.numbers(name)
        known = (stated_m > 0) & ~np.isin(stated_m, PLACEHOLDERS)  # phones write 0 or -1 for "unknown"
        table.refuse(known & (stated_m > _MAX_ACCURACY_M), name, "it must be a radius in metres")
        accuracy_m = np.where(known, stated_m * scale, accuracy_m)
    east, cross, north = map(table.numbers, COVARIANCE_COLUMNS)
    stated = ~np.isnan(east) | ~np.isnan(north)
    cross = np.nan_to_num(cross)
    with np.errstate(invalid="ignore", over="ignore"):
        valid = (np.maximum(east, north) < _MAX_ACCURACY_M**2) & (np.abs(cross) < np.sqrt(east) * np.sqrt(north))
    table.refuse(stated & ~valid, "cov_xx_m2", "the covariance must be complete and positive definite")
    round_m2 = circular_covariance(1.0)[0, 0] * accuracy_m**2
    return np.where(stated, east, round_m2), np.where(stated, cross, 0), np.where(stated, north, round_m2)
