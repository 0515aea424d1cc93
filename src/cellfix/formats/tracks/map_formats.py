"""Tracks in the formats of maps: GeoJSON, GPX and KML."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import polars as pl

from cellfix.errors import InputError
from cellfix.formats.geojson import read_features
from cellfix.formats.gis import read_layer_points, write_points
from cellfix.formats.gnss.gpx import read_gpx
from cellfix.formats.plain import ISO_TIME
from cellfix.formats.tables.records import records_table
from cellfix.formats.tables.table import Table
from cellfix.formats.tracks.extras import EXTRA_COLUMNS
from cellfix.formats.xml_points import read_points
from cellfix.storage import replacing
from cellfix.tracking.track import TRACK_SCHEMA

_COLUMNS = [*TRACK_SCHEMA, *EXTRA_COLUMNS]
_DETAILS = [name for name in _COLUMNS if name not in ("time", "lat", "lon")]
_XML = '<?xml version="1.0" encoding="UTF-8"?>\n'
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# Google Earth's default balloon would render a device's name as HTML, so this one shows only our own values.
_KML_STYLE = (
    '<Style id="fix"><IconStyle><scale>0.3</scale></IconStyle><LineStyle><color>ffeb6325</color><width>3</width>'
    "</LineStyle><BalloonStyle><text>95% radius: $[radius95_m] m</text></BalloonStyle></Style>\n"
)


def _located(table: pl.DataFrame) -> pl.DataFrame:
    return table.drop_nulls(["lat", "lon"]).with_columns(pl.col("time").dt.to_string(ISO_TIME))


def _text(value: object) -> str:
    return escape(_NOT_IN_XML.sub(" ", value)) if isinstance(value, str) else str(value)


def _details(row: dict[str, Any], template: str) -> str:
    filled = (name for name in _DETAILS if row.get(name) is not None)
    return "".join(template.format(name=name, value=_text(row[name])) for name in filled)


def _geojson(table: pl.DataFrame) -> Iterator[str]:
    yield '{"type": "FeatureCollection", "features": ['
    for index, row in enumerate(_located(table).iter_rows(named=True)):
        geometry = {"type": "Point", "coordinates": [row.pop("lon"), row.pop("lat")]}
        yield (",\n" if index else "\n") + json.dumps({"type": "Feature", "geometry": geometry, "properties": row})
    yield "\n]}\n"


def _gpx(table: pl.DataFrame) -> Iterator[str]:
    yield (
        _XML + '<gpx version="1.1" creator="cellfix" xmlns="http://www.topografix.com/GPX/1/1" '
        'xmlns:cellfix="urn:cellfix">\n'
    )
    for (device,), rows in _located(table).partition_by("device", as_dict=True).items():
        yield f"<trk><name>{_text(device)}</name><trkseg>\n"
        for row in rows.iter_rows(named=True):
            details = _details(row, "<cellfix:{name}>{value}</cellfix:{name}>")
            yield f'<trkpt lat="{row["lat"]:.8f}" lon="{row["lon"]:.8f}"><time>{row["time"]}</time>'
            yield f"<extensions>{details}</extensions></trkpt>\n"
        yield "</trkseg></trk>\n"
    yield "</gpx>\n"


def _kml(table: pl.DataFrame) -> Iterator[str]:
    yield _XML + '<kml xmlns="http://www.opengis.net/kml/2.2"><Document>\n' + _KML_STYLE
    for (device,), rows in _located(table).partition_by("device", as_dict=True).items():
        places = [f"{lon:.8f},{lat:.8f}" for lon, lat in rows.select("lon", "lat").iter_rows()]
        yield f"<Folder><name>{_text(device)}</name>\n"
        for row, place in zip(rows.iter_rows(named=True), places, strict=True):
            details = _details(row, '<Data name="{name}"><value>{value}</value></Data>')
            yield f"<Placemark><TimeStamp><when>{row['time']}</when></TimeStamp><styleUrl>#fix</styleUrl>"
            yield f"<ExtendedData>{details}</ExtendedData>"
            yield f"<Point><coordinates>{place}</coordinates></Point></Placemark>\n"
        if len(places) > 1:
            yield "<Placemark><name>route</name><styleUrl>#fix</styleUrl><LineString><tessellate>1</tessellate>"
            yield f"<coordinates>{' '.join(places)}</coordinates></LineString></Placemark>\n"
        yield "</Folder>\n"
    yield "</Document></kml>\n"


_WRITERS: dict[str, Callable[[pl.DataFrame], Iterator[str]]] = {".geojson": _geojson, ".gpx": _gpx, ".kml": _kml}


def write_track_map(table: pl.DataFrame, path: Path) -> None:
    """Write the rows that have a position."""
    with replacing(path) as temporary:
        if writer := _WRITERS.get(path.suffix.lower()):
            with temporary.open("w", encoding="utf-8") as stream:
                stream.writelines(writer(table))
        else:
            write_points(table.drop_nulls(["lat", "lon"]), temporary, "track")


def read_track_map(path: Path) -> Table:
    """The timed points of a track that was written in one of these formats."""
    if path.suffix.lower() == ".gpx":
        return read_gpx(path, _DETAILS)
    if path.suffix.lower() == ".gpkg":
        return records_table(path, _COLUMNS, enumerate(read_layer_points(path), 1), "feature")
    if path.suffix.lower() == ".kml":
        return records_table(path, _COLUMNS, _kml_points(path), "placemark")
    return records_table(path, _COLUMNS, _geojson_points(path), "feature")


def _kml_points(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    for number, placemark in read_points(path, ("Placemark",)):
        if "Point" in placemark:
            place = dict(zip(("lon", "lat"), placemark.get("coordinates", "").split(","), strict=False))
            yield number, {**placemark, **place, "time": placemark.get("when", "")}


def _geojson_points(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, feature in enumerate(read_features(path), 1):
        try:
            lon, lat = feature["geometry"]["coordinates"][:2]
            record = {**feature["properties"], "lat": lat, "lon": lon}
        except LookupError, TypeError, ValueError:
            raise InputError(f"{path}, feature {number}: a track is points, each with a time property") from None
        yield number, record
