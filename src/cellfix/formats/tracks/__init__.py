"""Tracks in files, in the format that the extension names."""

from pathlib import Path

import numpy as np
import polars as pl

from cellfix.formats.files import file_stem
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.outputs import TRACK
from cellfix.formats.plain import utc_times, write_table
from cellfix.formats.tables.clocks import read_times
from cellfix.formats.tables.devices import read_devices
from cellfix.formats.tables.reader import Source, read_table, source_path
from cellfix.storage import PathLike
from cellfix.tracking.track import TRACK_SCHEMA, Track

_MAP_SUFFIXES = (".geojson", ".gpx", ".kml", ".gpkg")
_FIGURES = [name for name, kind in TRACK_SCHEMA.items() if kind == pl.Float64 and name not in ("lat", "lon")]


def write_track(track: Track, path: PathLike) -> None:
    """Write CSV, Parquet, GeoJSON, GPX, KML or GeoPackage. The map formats leave out rows with no position."""
    TRACK.check_name(path)
    suffix = Path(path).suffix.lower()
    # A millimetre is finer than any fix, and halves the file.
    table = track.table.fill_nan(None).with_columns(pl.col("lat", "lon").round(8), pl.col(_FIGURES).round(3))
    if suffix not in _MAP_SUFFIXES:
        write_table(table, path)
        return
    from cellfix.formats.tracks.map_formats import write_track_map

    write_track_map(table, Path(path))


def read_track(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> Track:
    """Read a track, or any table with time, lat and lon. The time offset moves it, as it does a beam log."""
    path = source_path(source)
    if path.suffix.lower() in _MAP_SUFFIXES:
        from cellfix.formats.tracks.map_formats import read_track_map

        table = read_track_map(path)
    else:
        table = read_table(source, ("time", "lat", "lon"), ("device", "status", *_FIGURES), options)
    table.require_rows("track")
    time_s, (lat, lon) = read_times(table), table.positions()
    table.refuse(np.isnan(time_s), "time", "every row of a track needs a time")
    table.refuse(table.numbers("radius95_m") < 0, "radius95_m", "a radius cannot be negative")
    frame = pl.DataFrame(
        {
            "device": read_devices(table, file_stem(path)).cast(pl.String),
            "time": utc_times(time_s + options.time_offset_s),
            "lat": lat,
            "lon": lon,
            "status": table.texts("status").str.to_lowercase().replace("", "tracking"),
        }
        | {name: table.numbers(name) for name in _FIGURES}
    )
    return Track(frame.fill_nan(None).select(TRACK_SCHEMA.names()).sort("device", "time", maintain_order=True))
