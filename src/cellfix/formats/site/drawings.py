"""A site's own scene: a mesh with named materials, or GeoJSON footprints and walls with heights."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from cellfix.errors import InputError
from cellfix.formats.files import read_document
from cellfix.formats.geojson import read_features
from cellfix.site.frame import Floats
from cellfix.site.stations import MAX_COORDINATE_M, Site

MATERIALS = (
    *("concrete", "brick", "plasterboard", "wood", "glass", "ceiling_board", "chipboard", "plywood", "marble"),
    *("floorboard", "metal", "very_dry_ground", "medium_dry_ground", "wet_ground"),
)
UNNAMED = "default"  # the key in the site's `materials` for faces with none
_STOREY_M = 3.0
_GROUND_MARGIN_M = 1.0
_Y_UP_TO_Z_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])

Parts = Iterator[tuple[str, Floats]]  # a material's name as the file has it, and triangles [triangle, corner, 3]


def read_drawing(site: Site) -> dict[str, Floats]:
    """The triangles [triangle, corner, 3] of each ITU-R P.2040 material, in the site's metres."""
    path, found = Path(site.scene or ""), defaultdict(list)
    for name, corners_m in _extruded(path, site) if path.suffix.lower().endswith("json") else _mesh(path):
        if len(corners_m):
            found[_material(name, site, path)].append(corners_m)
    if not found:
        raise InputError(f"{path}: it holds no surfaces")
    drawing = {material: np.concatenate(parts) for material, parts in sorted(found.items())}
    if not all((np.abs(corners_m) <= MAX_COORDINATE_M).all() for corners_m in drawing.values()):
        raise InputError(f"{path}: its coordinates must be metres, within 100 km of the site's origin")
    _check_frame(path, site, np.concatenate(list(drawing.values())).reshape(-1, 3))
    return drawing


def _check_frame(path: Path, site: Site, points_m: Floats) -> None:
    """CAD programs often export millimetres, and Blender's OBJ has y up."""
    size_m = np.ptp(points_m, axis=0)
    if size_m[2] > 1000:
        raise InputError(f"{path}: it is {size_m[2]:,.0f} m high; export it in metres, with z up")
    if site.area_min_m and site.area_max_m:
        area_m = np.subtract(site.area_max_m, site.area_min_m)
        if size_m[1] < 0.7 * area_m[1] < size_m[2] and size_m[1] < size_m[2]:
            raise InputError(f"{path}: it is {size_m[1]:.0f} m deep and {size_m[2]:.0f} m high; export it with z up")


def _material(name: str, site: Site, path: Path) -> str:
    chosen = dict(site.materials).get(name, "concrete" if name == UNNAMED else name)
    plain = re.sub(r"^(mat[-_])?(itu[-_])?|\.\d+$", "", chosen.strip().lower()).replace(" ", "_")
    if plain not in MATERIALS:
        raise InputError(
            f"{path}: the material {chosen!r} is not one of {', '.join(MATERIALS)}; "
            f'say which it is in the site file, as in "materials": {{"{name}": "metal"}}'
        )
    return plain


def _mesh(path: Path) -> Parts:
    import trimesh

    kind, content = path.suffix.lower()[1:], read_document(path)
    resolver: Any = trimesh.resolvers.FilePathResolver(str(path))
    if kind == "obj":
        # trimesh keeps a material's name only if a library defines it, and a drawing seldom comes with one.
        content = re.sub(rb"(?m)^\s*mtllib.*", b"", content.removeprefix(b"\xef\xbb\xbf"))
        names = {name.strip() for name in re.findall(rb"(?m)^\s*usemtl[ \t]+(.+)", content)}
        resolver = {"names": b"".join(b"newmtl %s\n" % name for name in names)}
        content = b"mtllib names\n" + content.decode("utf-8", "replace").encode()
    try:
        meshes = trimesh.load_scene(io.BytesIO(content), kind, resolver=resolver, process=False).dump()
    except Exception as fault:  # trimesh's parsers fail with whatever the bad bytes lead to
        raise InputError(f"{path}: cannot read it as {kind.upper()}: {fault}") from None
    for mesh in meshes:
        if isinstance(mesh, trimesh.Trimesh):
            name = getattr(getattr(mesh.visual, "material", None), "name", None) or UNNAMED
            if mesh.faces.size and not 0 <= mesh.faces.min() <= mesh.faces.max() < len(mesh.vertices):
                raise InputError(f"{path}: a face names a vertex that is not there")
            corners_m = np.array(mesh.triangles)
            yield name, corners_m @ _Y_UP_TO_Z_UP if kind.startswith("gl") else corners_m


def _extruded(path: Path, site: Site) -> Parts:
    """Polygons become blocks and lines become walls, on a ground at z = 0."""
    shapes = []
    for number, feature in enumerate(read_features(path), 1):
        try:
            if not feature.get("geometry"):
                continue
            parts = shapely.get_parts(shapely.get_parts(shapely.force_2d(shapely.geometry.shape(feature["geometry"]))))
            tags = feature.get("properties") or {}
            for part in parts[(shapely.get_dimensions(parts) > 0) & ~shapely.is_empty(parts)]:
                shapes.append((_in_metres(part, site), *_heights_m(tags), str(tags.get("material") or UNNAMED)))
        except (ValueError, TypeError, LookupError, AttributeError, shapely.errors.ShapelyError) as fault:
            raise InputError(f"{path}, feature {number}: {fault}") from None
    if not shapes:
        return
    bounds_m = shapely.total_bounds([shape for shape, *_ in shapes])
    if not site.origin and np.ptp(bounds_m.reshape(2, 2), axis=0).max() < 1:
        raise InputError(f"{path}: its coordinates look like degrees; give the site file an origin")
    places_m = [
        place[:2] for place in (site.area_min_m, site.area_max_m, *(s.position_m for s in site.stations)) if place
    ]
    ground = shapely.multipoints([*bounds_m.reshape(2, 2), *places_m]).buffer(_GROUND_MARGIN_M).envelope
    yield UNNAMED, _flat(ground, 0.0)
    for shape, base_m, top_m, material in shapes:
        solid = isinstance(shape, shapely.Polygon)
        for line in shapely.get_rings(shape) if solid else [shape]:
            yield material, _wall(shapely.get_coordinates(line), base_m, top_m)
        for height_m in sorted({base_m, top_m} - {0.0}) if solid else ():
            yield material, _flat(shapely.make_valid(shape, method="structure", keep_collapsed=False), height_m)


def _in_metres(shape: shapely.Geometry, site: Site) -> shapely.Geometry:
    """With an origin, coordinates are degrees, as GeoJSON has them. With none, they can only be the site's metres."""
    if not (origin := site.origin):
        return shape
    if not (np.abs(shapely.get_coordinates(shape)) <= (180, 90)).all():
        raise ValueError("the site has an origin, so coordinates must be WGS84 degrees, longitude first")
    return shapely.transform(shape, lambda points: np.column_stack(origin.frame.to_local(points[:, 1], points[:, 0])))


def _heights_m(tags: dict[str, Any]) -> tuple[float, float]:
    def number(*names: str) -> float | None:
        given = next((tags[name] for name in names if tags.get(name) not in (None, "")), None)
        return None if given is None else float(str(given).removesuffix("m"))

    base_m, top_m, storeys = (
        number("base_m", "min_height") or 0.0,
        number("height_m", "height"),
        number("building:levels"),
    )
    if top_m is None and storeys is None:
        raise ValueError("it has no height_m, height or building:levels")
    top_m = (storeys or 0) * _STOREY_M if top_m is None else top_m
    if not base_m <= top_m < np.inf:
        raise ValueError(f"its height, {top_m}, must be a number of metres from the ground, and above its base")
    return base_m, top_m


def _wall(points_m: Floats, base_m: float, top_m: float) -> Floats:
    low, high = (np.column_stack([points_m, np.full(len(points_m), z_m)]) for z_m in (base_m, top_m))
    halves = [np.stack([low[:-1], low[1:], high[1:]], axis=1), np.stack([low[:-1], high[1:], high[:-1]], axis=1)]
    return np.concatenate(halves)[np.tile(np.diff(points_m, axis=0).any(axis=1) & (top_m > base_m), 2)]


def _flat(polygon: shapely.Geometry, height_m: float) -> Floats:
    corners_m = shapely.get_coordinates(shapely.constrained_delaunay_triangles(polygon)).reshape(-1, 4, 2)[:, :3]
    return np.concatenate([corners_m, np.full((len(corners_m), 3, 1), height_m)], axis=2)
