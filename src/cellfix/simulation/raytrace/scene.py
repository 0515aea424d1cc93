"""A Sionna scene as arrays of triangles, planes and materials, with Mitsuba's ray queries."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.constants import epsilon_0

from cellfix.errors import InputError
from cellfix.formats.site.drawings import read_drawing
from cellfix.simulation.raytrace.backend import load_sionna
from cellfix.site.frame import Floats
from cellfix.site.stations import Site

MITSUBA_LOCK = threading.RLock()  # Mitsuba spreads one query over the cores itself, and its scenes hold state
CLEARANCE_M = 2e-3  # a ray starts this far off a surface, so that rounding cannot make it hit that surface

_COPLANAR_WAVELENGTHS = 0.002
_MOST_LAYERS = 12
_THICKNESS_M = 0.1  # of a drawing's surfaces, as Sionna takes it where a scene gives none


def load_scene(site: Site) -> Any:
    """The site's `sionna.rt.Scene`, with its materials set for the carrier."""
    if site.scene is None:
        raise InputError("the site file needs a scene to trace")
    if unplaced := [station.name for station in site.stations if station.position_m is None]:
        raise InputError(f"the site file needs a position_m for station {unplaced[0]}")
    rt = load_sionna()
    built_in = {name: file for name, file in vars(rt.scene).items() if isinstance(file, str) and file.endswith(".xml")}
    file = built_in.get(site.scene, site.scene)
    if not Path(file).is_file():
        raise InputError(
            f"scene {site.scene}: it is neither an OBJ, PLY, glTF, GeoJSON or Mitsuba XML file, "
            f"nor one of {', '.join(sorted(built_in))}"
        )
    drawing = read_drawing(site) if site.has_drawing else None
    try:
        scene = _build_scene(drawing, site.carrier_hz) if drawing else rt.load_scene(file)
        scene.frequency = site.carrier_hz
    except (RuntimeError, ValueError, SyntaxError, TypeError, KeyError) as fault:
        raise InputError(f"scene {site.scene}: Sionna cannot use it at {site.carrier_hz:g} Hz: {fault}") from None
    return scene


def _build_scene(drawing: dict[str, Floats], carrier_hz: float) -> Any:
    import mitsuba

    rt, objects = load_sionna(), []
    for name, corners_m in drawing.items():
        # Diffraction needs the faces of an edge to share their vertices.
        vertices_m, faces = np.unique(corners_m.reshape(-1, 3).astype(np.float32), axis=0, return_inverse=True)
        mesh = mitsuba.Mesh(f"{name}-faces", len(vertices_m), len(corners_m))
        values = mitsuba.traverse(mesh)
        values["vertex_positions"], values["faces"] = vertices_m.ravel(), faces.ravel().astype(np.uint32)
        values.update()
        material = rt.ITURadioMaterial(name, name, _THICKNESS_M)
        objects.append(rt.SceneObject(mi_mesh=mesh, name=f"{name}-faces", radio_material=material))
    scene = rt.load_scene()
    scene.frequency = carrier_hz
    scene.edit(add=objects)
    return scene


class Geometry:
    """What the image method needs to know of a scene."""

    def __init__(self, site: Site) -> None:
        self.scene = load_scene(site)
        import drjit
        import mitsuba

        meshes = self.scene.mi_scene.shapes()
        corners = [
            mesh.vertex_positions_buffer().numpy().reshape(-1, 3)[mesh.faces_buffer().numpy().reshape(-1, 3)]
            for mesh in meshes
        ]
        if not corners:
            raise InputError(f"scene {site.scene}: it holds no mesh")
        sizes = [len(part) for part in corners]
        corners_m = np.concatenate(corners).astype(float)
        self.bounds_m = np.stack([corners_m.min(axis=1), corners_m.max(axis=1)], axis=1)  # [triangle, 2, 3]
        self.plane_of, self.planes = _group_planes(corners_m, _COPLANAR_WAVELENGTHS * site.wavelength_m)
        self.material_of = np.repeat(np.arange(len(meshes)), sizes)
        self.materials = np.array([_material(mesh.bsdf(), site) for mesh in meshes])
        mesh_ids = np.array(drjit.reinterpret_array(mitsuba.UInt, self.scene.mi_scene.shapes_dr()))
        first_triangle = np.zeros(mesh_ids.max() + 1, np.int32)
        first_triangle[mesh_ids] = np.cumsum([0, *sizes[:-1]])
        self._first_triangle = mitsuba.Int(first_triangle)

    def first_hit(self, rays: NDArray[np.float32]) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """The triangle hit (−1 for none) and its distance, for rays [(origin, direction, reach_m), ray]."""
        import drjit
        import mitsuba

        if rays.shape[1] == 0:
            return np.empty(0, np.int32), np.empty(0, np.float32)
        with MITSUBA_LOCK:
            values: list[Any] = [mitsuba.Float(row) for row in rays]
            ray = mitsuba.Ray3f(mitsuba.Point3f(*values[:3]), mitsuba.Vector3f(*values[3:6]))
            ray.maxt = values[6]
            hit = self.scene.mi_scene.ray_intersect_preliminary(ray)
            mesh_id: Any = drjit.reinterpret_array(mitsuba.UInt, hit.shape)
            first = drjit.gather(mitsuba.Int, self._first_triangle, mesh_id, hit.is_valid())
            triangle = drjit.select(hit.is_valid(), first + mitsuba.Int(hit.prim_index), -1)
            drjit.eval(triangle, hit.t)
            return triangle.numpy(), hit.t.numpy()

    def free(self, positions_m: Floats, stations_m: Floats) -> NDArray[np.bool_]:
        """Whether a device could be there: under the sky or, if all the stations are indoors, indoors and in no solid.

        Going up from a solid passes one surface more than going up from beside it.
        """
        layers, over_stations = self._layers_above(positions_m), self._layers_above(stations_m)
        return np.isin(layers % 2, over_stations % 2) if len(stations_m) and over_stations.all() else layers == 0

    def _layers_above(self, positions_m: Floats) -> NDArray[np.int64]:
        layers, rows, points_m = np.zeros(len(positions_m), np.int64), np.arange(len(positions_m)), positions_m.copy()
        for _ in range(_MOST_LAYERS):
            triangle, reach_m = self.first_hit(pack_rays(points_m, np.array([0.0, 0.0, 1.0])))
            points_m[:, 2] += np.where(triangle >= 0, reach_m + CLEARANCE_M, 0)
            rows, points_m = rows[triangle >= 0], points_m[triangle >= 0]
            layers[rows] += 1
        return layers


def pack_rays(origins_m: Floats, directions: Floats, reach_m: Floats | float = 1e9) -> NDArray[np.float32]:
    """The input of `Geometry.first_hit`."""
    rays = np.empty((7, len(origins_m)), np.float32)
    rays.T[:, :3], rays.T[:, 3:6], rays[6] = origins_m, directions, reach_m
    return rays


def _material(material: Any, site: Site) -> tuple[float, float, float, float]:
    """Permittivity (real, imaginary), thickness in wavelengths, and the share of amplitude that is not scattered."""
    if not hasattr(material, "relative_permittivity"):  # an absorber
        return 1.0, 0.0, 0.0, 0.0
    return (
        material.relative_permittivity[0],
        -material.conductivity[0] / (2 * np.pi * site.carrier_hz * epsilon_0),
        material.thickness[0] / site.wavelength_m,
        np.sqrt(1 - material.scattering_coefficient[0] ** 2),
    )


def _group_planes(corners_m: Floats, tolerance_m: float) -> tuple[NDArray[np.int64], Floats]:
    """Each triangle's plane, and the planes as (normal, offset_m). The largest triangle of a group defines it."""
    normal = np.cross(corners_m[:, 1] - corners_m[:, 0], corners_m[:, 2] - corners_m[:, 0])
    area = np.linalg.norm(normal, axis=1)
    normal /= np.maximum(area, 1e-30)[:, None]
    normal *= np.where(normal @ [0.31, 0.57, 0.76] < 0, -1, 1)[:, None]  # one sign for both faces; no wall lies so
    planes = np.column_stack([normal, (normal * corners_m[:, 0]).sum(axis=1)])
    bucket = np.unique(np.round(planes / [1e-3, 1e-3, 1e-3, 0.05]) + 0.0, axis=0, return_inverse=True)[1].ravel()
    # Sionna lists its meshes in another order in each process, so the planes are numbered by their geometry.
    waiting = order = np.lexsort((*corners_m.reshape(-1, 9).T, -area))
    plane_of = np.empty(len(area), np.int64)
    while len(waiting):
        _, largest, group = np.unique(bucket[waiting], return_index=True, return_inverse=True)
        leader = waiting[largest][group]
        gap_m = np.einsum("tcx,tx->tc", corners_m[waiting], normal[leader]) - planes[leader, 3:]
        fits = (np.abs(gap_m).max(axis=1) <= tolerance_m) | (leader == waiting)
        plane_of[waiting[fits]] = leader[fits]
        waiting = waiting[~fits]
    return np.argsort(order)[plane_of], planes[order]
