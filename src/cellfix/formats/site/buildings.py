"""Building footprints from GeoJSON, GeoPackage or Shapefile, with OpenStreetMap's or Overture's tags."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from cellfix.errors import InputError
from cellfix.formats.files import read_head
from cellfix.formats.geojson import read_features
from cellfix.formats.gis import is_gis_file, read_layer
from cellfix.site.buildings import Buildings
from cellfix.storage import PathLike

_OVERHEAD = ("roof", "carport", "bridge")
_ZERO, _TRUE = ("0", "0.0"), ("true", "1", "1.0")
# What people pass under or over. A negative layer alone does not mean underground.
_NOT_SOLID = {
    "building": ("no", *_OVERHEAD),
    **dict.fromkeys(("class", "type"), _OVERHEAD),
    **dict.fromkeys(("location", "parking"), ("underground",)),
    **dict.fromkeys(("building:levels", "building_levels"), _ZERO),
    **dict.fromkeys(("is_underground", "is_undergr"), _TRUE),  # a Shapefile's names have ten letters
}
_OPEN_AREAS = ("landuse", "leisure", "natural", "highway", "boundary", "place", "waterway", "amenity")


def read_buildings(path: PathLike) -> Buildings:
    """The polygons, mended where they cross themselves. Other geometries, and areas tagged as open, are ignored."""
    path = Path(path)
    shapes = _layer_polygons(path) if is_gis_file(read_head(path)) else _geojson_polygons(path)
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    footprints = shapely.get_parts(shapes)
    footprints = footprints[~shapely.is_empty(footprints)]
    if not len(footprints):
        raise InputError(f"{path}: it holds no building polygons")
    return Buildings(footprints)


def _layer_polygons(path: Path) -> NDArray[np.object_]:
    shapes, records = read_layer(path, "Polygon", "building")
    parts = shapely.get_parts(shapely.get_parts(shapes[np.fromiter(map(_is_solid, records), bool)]))
    return parts[shapely.get_type_id(parts) == shapely.GeometryType.POLYGON]


def _geojson_polygons(path: Path) -> NDArray[np.object_]:
    polygons: list[shapely.Polygon] = []
    for number, feature in enumerate(read_features(path), 1):
        try:
            if _is_solid(feature.get("properties") or {}):
                polygons.extend(_polygons(feature.get("geometry")))
        except (
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            OverflowError,
            shapely.errors.ShapelyError,
        ) as fault:
            raise InputError(f"{path}, feature {number}: its polygon is malformed: {fault}") from None
    return np.array(polygons, np.object_)


def _is_solid(properties: dict[str, Any]) -> bool:
    tags = properties["tags"] if isinstance(properties.get("tags"), dict) else properties
    if any(str(tags.get(key)).lower() in values for key, values in _NOT_SOLID.items()):
        return False
    return bool(tags.get("building")) or not any(tags.get(key) for key in _OPEN_AREAS)


def _polygons(geometry: dict[str, Any] | None) -> Iterator[shapely.Polygon]:
    pending = [geometry]
    while pending:
        geometry = pending.pop() or {}
        kind = geometry.get("type")
        if kind == "GeometryCollection":
            pending.extend(geometry["geometries"])
        elif kind in ("Polygon", "MultiPolygon"):
            for rings in filter(None, [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]):
                shell, *holes = map(_ring, rings)
                yield shapely.Polygon(shell, holes)


def _ring(points: list[list[float]]) -> np.ndarray:
    ring = np.array([point[:2] for point in points], float)
    if ring.shape[1:] != (2,) or not (np.abs(ring) <= (180, 90)).all():
        raise ValueError("coordinates must be WGS84 degrees, longitude first")
    return ring
