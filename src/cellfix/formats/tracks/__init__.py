"""Tracks in files, in the format that the extension names."""

from pathlib import Path

import numpy as np
import polars as pl

from cellfix.errors import InputError
from cellfix.formats.csi.local_tracks import LOCAL_COLUMNS, site_degrees
from cellfix.formats.files import file_stem
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.outputs import TRACK
from cellfix.formats.plain import utc_times, write_table
from cellfix.formats.tables.clocks import read_times
from cellfix.formats.tables.devices import read_devices
from cellfix.formats.tables.reader import Source, read_table, source_path
from cellfix.formats.tracks.extras import EXTRA_COLUMNS, read_coverage, read_findings, with_findings
from cellfix.storage import PathLike
from cellfix.tracking.track import TRACK_SCHEMA, Track

_MAP_SUFFIXES = (".geojson", ".gpx", ".kml", ".gpkg")
_FIGURES = [name for name, kind in TRACK_SCHEMA.items() if kind == pl.Float64 and name not in ("lat", "lon")]


def write_track(track: Track, path: PathLike) -> None:
    """Write CSV, Parquet, GeoJSON, GPX, KML or GeoPackage. The map formats leave out rows with no position."""
    TRACK.check_name(path)
    suffix = Path(path).suffix.lower()
    if suffix in _MAP_SUFFIXES and "lat" not in track.table.columns:
        raise InputError(
            f"{path}: a map format needs degrees, and this track is in a site's metres; write CSV or Parquet"
        )
    # A millimetre is finer than any fix, and halves the file.
    table = track.table.fill_nan(None).with_columns(
        pl.col("^(lat|lon)$").round(8), pl.col("^[xyz]_m$", *_FIGURES).round(3)
    )
    table = with_findings(table, track.findings)
    if suffix not in _MAP_SUFFIXES:
        write_table(table, path)
        return
    from cellfix.formats.tracks.map_formats import write_track_map

    write_track_map(table, Path(path))


def read_track(source: Source, options: ReadOptions = DEFAULT_OPTIONS, *, local: bool = False) -> Track:
    """Read a track, or any table with time, lat and lon. The time offset moves it, as it does a beam log.

    With `local`, its x_m and y_m are read, into the degrees of SITE_FRAME, and z_m is kept.
    """
    path, heights = source_path(source), LOCAL_COLUMNS[2:] if local else ()
    if path.suffix.lower() in _MAP_SUFFIXES:
        from cellfix.formats.tracks.map_formats import read_track_map

        table = read_track_map(path)
    else:
        place = LOCAL_COLUMNS[:2] if local else ("lat", "lon")
        details = ("device", "status", *_FIGURES, *EXTRA_COLUMNS, *heights)
        table = read_table(source, ("time", *place), details, options)
    table.require_rows("track")
    time_s, (lat, lon) = read_times(table), site_degrees(table) if local else table.positions()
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
        | {name: table.numbers(name) for name in (*_FIGURES, *heights)}
    )
    findings = read_findings(table, frame["device"], options.time_offset_s)
    frame = frame.select(*TRACK_SCHEMA, *heights).with_columns(read_coverage(table).get_columns())
    return Track(frame.fill_nan(None).sort("device", "time", maintain_order=True), findings=findings)
