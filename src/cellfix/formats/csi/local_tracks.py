"""Fixes and tracks in a site's own metres. The tracker works in degrees, so they are laid on SITE_FRAME for it."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from cellfix.formats.tables.table import Table
from cellfix.site.frame import Floats, LocalFrame
from cellfix.site.stations import MAX_COORDINATE_M
from cellfix.tracking.fixes import FixLog
from cellfix.tracking.measurements import Position
from cellfix.tracking.track import Track

SITE_FRAME = LocalFrame(0.0, 0.0)  # on the equator, north stays parallel across a site
LOCAL_COLUMNS = ("x_m", "y_m", "z_m")
HEIGHT_FIXES = 9  # a track's height is the median of so many fixes


@dataclass(frozen=True, eq=False)
class LocalFixLog(FixLog):
    """Fixes whose degrees are those of SITE_FRAME."""

    heights: pl.DataFrame = field(default_factory=pl.DataFrame)  # device, time and z_m


class LocalPosition(Position):
    """A fix of a stream, whose degrees are those of SITE_FRAME."""

    z_m: float | None = None

    @classmethod
    def at(cls, position: tuple, z_m: float | None) -> LocalPosition:
        local = cls(*position)
        local.z_m = z_m
        return local


def site_degrees(table: Table) -> tuple[Floats, Floats]:
    """The table's x_m and y_m as latitude and longitude in SITE_FRAME, with NaN where either is empty."""
    flat_m = [table.numbers(name) for name in LOCAL_COLUMNS[:2]]
    for name, values_m in zip(LOCAL_COLUMNS, flat_m, strict=False):
        table.refuse(np.abs(values_m) > MAX_COORDINATE_M, name, "it is over 100 km from the site's origin")
    return SITE_FRAME.to_geodetic(*flat_m)


def in_site_degrees(track: Track) -> Track:
    """The reverse of `in_site_metres`."""
    table = track.table
    lat, lon = SITE_FRAME.to_geodetic(table["x_m"].to_numpy(), table["y_m"].to_numpy())
    places = pl.DataFrame({"lat": lat, "lon": lon}).fill_nan(None)
    return replace(track, table=pl.concat([table[:, :2], places, table[:, 5:]], how="horizontal"))


def in_site_metres(track: Track, sources: list[LocalFixLog]) -> Track:
    """A track of such fixes, with x_m, y_m and z_m in place of lat and lon."""
    table, heights = track.table, pl.concat(each.heights for each in sources).drop_nulls().sort("time")
    if (heights["device"] == "").all():
        heights = heights.with_columns(device=pl.lit(table["device"][0]))
    heights = heights.with_columns(pl.col("z_m").rolling_median(HEIGHT_FIXES, min_samples=1).over("device"))
    z_m = table.join_asof(heights, on="time", by="device", check_sortedness=False)["z_m"]
    x_m, y_m = SITE_FRAME.to_local(table["lat"].to_numpy(), table["lon"].to_numpy())
    places = pl.DataFrame({"x_m": x_m, "y_m": y_m, "z_m": z_m})
    return replace(track, table=pl.concat([table[:, :2], places, table[:, 4:]], how="horizontal"))
