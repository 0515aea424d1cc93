"""GeoPackage and Shapefile, through GDAL."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyproj
import shapely
from numpy.typing import NDArray

from cellfix.errors import InputError, RunError, require_extra

_GIS_MAGIC = (b"SQLite format 3\0", b"\0\0\x27\x0a", b"fgb\x03", b"PK\x03\x04")  # the last is a zipped Shapefile
_WGS84 = "EPSG:4326"


def is_gis_file(head: bytes) -> bool:
    """Whether a file that starts so is one for GDAL."""
    return head.startswith(_GIS_MAGIC)


def to_wgs84(crs: str) -> pyproj.Transformer:
    """From easting and northing, in that order, to longitude and latitude."""
    try:
        return pyproj.Transformer.from_crs(crs, _WGS84, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(f"unknown coordinate system {crs[:60]!r}: give one such as EPSG:27700") from None


def read_layer(path: Path, shape: str, prefer: str) -> tuple[NDArray[np.object_], list[dict[str, Any]]]:
    """The geometries in WGS84, and their attributes, of the only layer of this shape or the one so named."""
    require_extra("gis", "pyogrio")
    import pyogrio

    try:
        layers = [name for name, kind in pyogrio.list_layers(path) if kind and (shape in kind or kind == "Unknown")]
        layers = [name for name in layers if prefer in name.lower()] or layers
        if len(layers) != 1:
            raise InputError(
                f"{path}: it must have one layer of {shape.lower()}s, or one named {prefer}; it has {layers}"
            )
        about, _, geometries, columns = pyogrio.raw.read(path, layer=layers[0], force_2d=True, datetime_as_string=True)
        shapes = shapely.from_wkb(geometries, on_invalid="fix")
    except (RuntimeError, UnicodeError, shapely.errors.ShapelyError) as fault:
        raise InputError(f"{path}: GDAL cannot read it: {fault}") from None
    if about["crs"]:
        shapes = shapely.transform(shapes, to_wgs84(about["crs"]).transform, interleaved=False)
    if not (np.abs(shapely.get_coordinates(shapes)) <= (180, 90)).all():
        raise InputError(
            f"{path}: its coordinates are not degrees, and it names no system that fits; is a .prj missing?"
        )
    values = zip(*(column.tolist() for column in columns), strict=True) if len(columns) else [()] * len(shapes)
    return shapes, [dict(zip(about["fields"], row, strict=True)) for row in values]


def read_layer_points(path: Path) -> Iterator[dict[str, Any]]:
    """Each point's attributes, with its lat and lon."""
    points, records = read_layer(path, "Point", "track")
    for record, lon, lat in zip(records, shapely.get_x(points), shapely.get_y(points), strict=True):
        yield record | {"lat": lat, "lon": lon}


def write_points(table: pl.DataFrame, path: Path, layer: str) -> None:
    """A GeoPackage with a point for each lat and lon, and the other columns as its attributes."""
    require_extra("gis", "pyogrio")
    import pyogrio

    points = shapely.to_wkb(shapely.points(table["lon"].to_numpy(), table["lat"].to_numpy()))
    rows = table.drop("lat", "lon").with_columns(geometry=pl.Series(points, dtype=pl.Binary)).to_arrow()
    try:
        with warnings.catch_warnings(action="ignore"):
            pyogrio.write_arrow(
                rows, path, layer, "GPKG", "geometry", "Point", _WGS84, dataset_options={"VERSION": "1.2"}
            )
    except RuntimeError as fault:
        raise RunError(f"GDAL cannot write the GeoPackage in {path.parent}: {fault}") from fault
