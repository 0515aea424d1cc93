"""Direct and specular paths by the image method, over the candidates in an index.

The Numba functions share this file because Numba's cache does not notice a change in another one.
"""

import numba
import numpy as np

from cellfix.csi.channels import Paths
from cellfix.simulation.raytrace.index import Chains, Grid, build_index
from cellfix.simulation.raytrace.scene import CLEARANCE_M, Geometry
from cellfix.site.frame import Floats
from cellfix.site.stations import Site

Vector = tuple  # three numbers; a tuple lives in registers, where a small array would be allocated

_compiled = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
_inlined = numba.njit(inline="always", fastmath=True, error_model="numpy")
_OVERSHOOT_M = 0.1  # how far a ray goes past the point where it should meet its plane


class FastTracer:
    """Traces any position inside `box_m` [2, 3]."""

    def __init__(self, site: Site, box_m: Floats, rays: int) -> None:
        self.site, self.box_m, self.geometry = site, box_m, Geometry(site)
        self.chains, self.grid = build_index(self.geometry, site.station_positions_m, site.max_depth, box_m, rays)

    def trace(self, positions_m: Floats) -> Paths:
        return self.trace_images(positions_m)[0]

    def trace_images(self, positions_m: Floats) -> tuple[Paths, Floats]:
        """The paths, and where each seems to come from [path, 3]: its station, mirrored in each plane that it meets."""
        if not np.all((positions_m >= self.box_m[0]) & (positions_m <= self.box_m[1])):
            raise ValueError("a position lies outside the indexed box")
        geometry, chains = self.geometry, self.chains
        sample, chain = _candidates(positions_m, self.grid, chains, geometry.planes)
        # Follow all candidates back from the device, a leg at a time, so that a blocked one costs no more rays.
        triangles = np.empty((len(chain), self.site.max_depth + 1), np.int32)
        valid = np.zeros(len(chain), np.bool_)
        active, point_m, node = np.arange(len(chain)), positions_m.take(sample, axis=0), chain.copy()
        for leg in range(self.site.max_depth + 1):
            hit, _ = geometry.first_hit(_next_legs(active, point_m, node, chains, geometry.planes))
            triangles[active, leg] = hit
            active = _advance(active, hit, node, valid, chains, geometry.plane_of)
        kept = np.flatnonzero(valid)
        sample, chain = sample[kept], chain[kept]
        gain, length_m, direction = _fields(
            positions_m.take(sample, axis=0),
            chain,
            geometry.material_of[triangles.take(kept, axis=0).clip(0, len(geometry.material_of) - 1)],
            chains,
            geometry.planes,
            geometry.materials,
            self.site.wavelength_m,
        )
        stations = len(self.site.stations)
        count = np.bincount(sample * stations + chains.station[chain], minlength=len(positions_m) * stations)
        delay_s = length_m / (self.site.wavelength_m * self.site.carrier_hz)
        counts, cross_gain = count.reshape(-1, stations).astype(np.uint32), None if self.site.is_vertical else gain[1]
        return Paths(counts, gain[0], delay_s.astype(np.float32), direction, cross_gain), chains.image_m[chain]


@_inlined
def _row(array: np.ndarray, row: int) -> Vector:
    return array[row, 0], array[row, 1], array[row, 2]


@_inlined
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@_inlined
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@_inlined
def _mix(weight_a: complex, a: Vector, weight_b: complex, b: Vector) -> Vector:
    return weight_a * a[0] + weight_b * b[0], weight_a * a[1] + weight_b * b[1], weight_a * a[2] + weight_b * b[2]


@_inlined
def _unit(a: Vector) -> tuple[Vector, float]:
    length = max(np.sqrt(_dot(a, a)), 1e-12)
    return (a[0] / length, a[1] / length, a[2] / length), length


@_inlined
def _vertical(direction: Vector) -> Vector:
    """The polarisation of an upright antenna for a wave along `direction`: the spherical unit vector θ."""
    x, y, z = direction
    flat = np.sqrt(x * x + y * y)
    return (z * x / flat, z * y / flat, -flat) if flat > 1e-9 else (1.0, 0.0, 0.0)


@_inlined
def _reflection_point(point: Vector, image: Vector, normal: Vector, offset_m: float) -> tuple[bool, Vector, float]:
    """Whether the line to the image crosses the plane, where, and the point's signed height above the plane."""
    height, image_height = _dot(point, normal) - offset_m, _dot(image, normal) - offset_m
    share = height / (height - image_height)
    return height * image_height < 0, _mix(1 - share, point, share, image), height


@_compiled
def _candidates(
    positions_m: np.ndarray, grid: Grid, chains: Chains, planes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The (sample, chain) pairs whose reflection points all fall within their bounds."""
    cells, room = np.zeros(len(positions_m), np.int64), 0
    for sample in range(len(cells)):
        for axis in range(3):
            place = int((positions_m[sample, axis] - grid.corner_m[axis]) / grid.cell_m)
            cells[sample] = cells[sample] * grid.shape[axis] + min(place, grid.shape[axis] - 1)
        room += grid.first[cells[sample] + 1] - grid.first[cells[sample]]
    samples, found, count = np.empty(room, np.int64), np.empty(room, np.int64), 0
    first, listed = grid.first, grid.chains
    _, parent, plane_of, image_m, bounds_m = chains
    for sample in range(len(cells)):
        for entry in range(first[cells[sample]], first[cells[sample] + 1]):
            node, point, possible = int(listed[entry]), _row(positions_m, sample), True
            while possible and parent[node] >= 0:
                plane = plane_of[node]
                possible, point, _height = _reflection_point(
                    point, _row(image_m, node), _row(planes, plane), planes[plane, 3]
                )
                for axis in range(3):
                    possible &= (bounds_m[node, 0, axis] <= point[axis]) & (point[axis] <= bounds_m[node, 1, axis])
                node = parent[node]
            samples[count], found[count] = sample, listed[entry]
            count += possible
    return samples[:count], found[:count]


@_compiled
def _next_legs(
    active: np.ndarray, point_m: np.ndarray, node: np.ndarray, chains: Chains, planes: np.ndarray
) -> np.ndarray:
    """Rays from each candidate's point to its next reflection or its station. The points move on to there."""
    rays = np.empty((7, len(active)), np.float32)
    _, parent, plane_of, image_m, _ = chains
    for ray, candidate in enumerate(active):
        here = node[candidate]
        start, end, extra_m = _row(point_m, candidate), _row(image_m, here), -CLEARANCE_M
        if parent[here] >= 0:
            normal, extra_m = _row(planes, plane_of[here]), _OVERSHOOT_M
            _crosses, end, height = _reflection_point(start, end, normal, planes[plane_of[here], 3])
            for axis in range(3):
                point_m[candidate, axis] = end[axis] + np.sign(height) * CLEARANCE_M * normal[axis]
        direction, length_m = _unit(_mix(1.0, end, -1.0, start))
        for axis in range(3):
            rays[axis, ray], rays[3 + axis, ray] = start[axis], direction[axis]
        rays[6, ray] = length_m + extra_m
    return rays


@_compiled
def _advance(
    active: np.ndarray, hit: np.ndarray, node: np.ndarray, valid: np.ndarray, chains: Chains, plane_of: np.ndarray
) -> np.ndarray:
    """The candidates whose ray met the intended plane first. Those that reached their station become valid."""
    going, count = np.empty_like(active), 0
    _, parent, plane, _, _ = chains
    for ray, candidate in enumerate(active):
        here = node[candidate]
        if parent[here] < 0:
            valid[candidate] = hit[ray] < 0
        elif hit[ray] >= 0 and plane_of[hit[ray]] == plane[here]:
            node[candidate], going[count] = parent[here], candidate
            count += 1
    return going[:count]


@_compiled
def _slab(cosine: float, permittivity: complex, thickness_wavelengths: float) -> tuple[complex, complex]:
    """The TE and TM reflection coefficients of a wall of one layer (ITU-R P.2040)."""
    root = np.sqrt(permittivity - 1 + cosine * cosine)
    te, tm = (cosine - root) / (cosine + root), (permittivity * cosine - root) / (permittivity * cosine + root)
    echo = np.exp(-4j * np.pi * thickness_wavelengths * root)
    return te * (1 - echo) / (1 - te * te * echo), tm * (1 - echo) / (1 - tm * tm * echo)


@_compiled
def _fields(
    positions_m: np.ndarray,
    chain: np.ndarray,
    material_of: np.ndarray,
    chains: Chains,
    planes: np.ndarray,
    materials: np.ndarray,
    wavelength_m: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each path's gains along θ̂ and φ̂, length and direction at the station, from an upright, isotropic antenna."""
    gain, length_m = np.empty((2, len(chain)), np.complex64), np.empty(len(chain))
    direction = np.empty((len(chain), 3), np.float32)
    _, parent, plane, image_m, _ = chains
    for path in range(len(chain)):
        node, leg = chain[path], 0
        heading, length_m[path] = _unit(_mix(1.0, _row(image_m, node), -1.0, _row(positions_m, path)))
        field = _mix(1 + 0j, _vertical(heading), 0j, heading)
        while parent[node] >= 0:
            normal, material = _row(planes, plane[node]), material_of[path, leg]
            cosine = _dot(heading, normal)
            leaving = _mix(1.0, heading, -2 * cosine, normal)
            across, sine = _unit(_cross(heading, normal))
            if sine < 1e-9:  # head on, any transverse axis serves
                across = _vertical(heading)
            permittivity = complex(materials[material, 0], materials[material, 1])
            te, tm = _slab(max(abs(cosine), 1e-9), permittivity, materials[material, 2])
            te *= materials[material, 3] * _dot(field, across)
            tm *= materials[material, 3] * _dot(field, _cross(across, heading))
            field = _mix(te, across, tm, _cross(across, leaving))
            heading, node, leg = leaving, parent[node], leg + 1
        wavelengths = length_m[path] / wavelength_m
        # Nearer than 1/4π of a wavelength, Friis would give more power than was sent.
        spreading = np.exp(-2j * np.pi * (wavelengths - np.floor(wavelengths))) / max(4 * np.pi * wavelengths, 1.0)
        gain[0, path] = _dot(field, _vertical(heading)) * spreading
        gain[1, path] = _dot(field, _cross(_vertical(heading), heading)) * spreading
        for axis in range(3):
            direction[path, axis] = -heading[axis]
    return gain, length_m, direction
