"""Building footprints from GeoJSON, as OpenStreetMap's tools export it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from cellfix.errors import InputError
from cellfix.formats.geojson import read_features
from cellfix.site.buildings import Buildings
from cellfix.storage import PathLike

_NOT_SOLID = ("no", "roof", "carport", "bridge")  # values of the building tag under which people pass
_OPEN_AREAS = ("landuse", "leisure", "natural", "highway", "boundary", "place", "waterway", "amenity")


def read_buildings(path: PathLike) -> Buildings:
    """The polygons, mended where they cross themselves. Other geometries, and areas tagged as open, are ignored."""
    path = Path(path)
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
    shapes = np.array(polygons, np.object_)
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = shapely.make_valid(shapes[invalid], method="structure", keep_collapsed=False)
    footprints = shapely.get_parts(shapes)
    footprints = footprints[~shapely.is_empty(footprints)]
    if not len(footprints):
        raise InputError(f"{path}: it holds no building polygons")
    return Buildings(footprints)


def _is_solid(properties: dict[str, Any]) -> bool:
    tags = properties["tags"] if isinstance(properties.get("tags"), dict) else properties
    if tags.get("building"):
        return tags["building"] not in _NOT_SOLID and tags.get("location") != "underground"
    return not any(tags.get(key) for key in _OPEN_AREAS)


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
