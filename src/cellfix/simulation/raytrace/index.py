"""Which chains of reflections can reach each cell of a grid. It is built once, since the stations do not move."""

from typing import NamedTuple

import numba
import numpy as np

from cellfix.simulation.raytrace.scene import CLEARANCE_M, Geometry, pack_rays
from cellfix.site.frame import Floats

_CELL_M = 10.0  # smaller cells are quicker, but lose the thin beams off small, distant walls that pass between the rays
_MAX_CELLS = 1_000_000
_BOUNDS_MARGIN_M = 0.01


class Chains(NamedTuple):
    """A tree per station. Its root is the direct path, and each child adds one reflecting plane."""

    station: np.ndarray
    parent: np.ndarray  # −1 at a root
    plane: np.ndarray
    image_m: np.ndarray  # [chain, 3]: the station, mirrored in each plane in turn
    bounds_m: np.ndarray  # [chain, 2, 3]: a box around the triangles on which the last reflection was seen


class Grid(NamedTuple):
    """Cell c is reached by `chains[first[c] : first[c + 1]]`, in station order."""

    corner_m: np.ndarray
    cell_m: float
    shape: np.ndarray
    first: np.ndarray
    chains: np.ndarray


def build_index(
    geometry: Geometry, stations_m: Floats, max_depth: int, box_m: Floats, rays: int
) -> tuple[Chains, Grid]:
    """Shoot `rays` from each station, and note the cells of `box_m` [2, 3] that each chain's rays cross."""
    cell_m = _CELL_M
    while np.prod(shape := ((box_m[1] - box_m[0]) // cell_m + 1).astype(np.int64), dtype=float) > _MAX_CELLS:
        cell_m *= 1.25
    cells = int(shape.prod())
    levels: list[Chains] = []
    visits, total, sphere = [], 0, _fibonacci_sphere(rays)
    for station, station_m in enumerate(stations_m):
        level = Chains(np.array([station]), np.array([-1]), np.array([-1]), station_m[None], np.zeros((1, 2, 3)))
        levels.append(level)
        visits.append(np.column_stack([np.arange(cells), np.full(cells, total)]).astype(np.int32))
        origin_m, direction, chain = np.broadcast_to(station_m, sphere.shape), sphere, np.zeros(rays, np.int64)
        triangle, reach_m = geometry.first_hit(pack_rays(origin_m, direction))
        total += 1
        for _ in range(max_depth):
            hit = np.flatnonzero(triangle >= 0)
            if not len(hit):
                break
            key = chain[hit] * len(geometry.planes) + geometry.plane_of[triangle[hit]]
            order = np.argsort(key, kind="stable")
            hit = hit[order]
            keys, starts, chain = np.unique(key[order], return_index=True, return_inverse=True)
            parent, plane = np.divmod(keys, len(geometry.planes))
            normal, offset_m = geometry.planes[plane, :3], geometry.planes[plane, 3:]
            source_m = level.image_m[parent]
            height_m = (source_m * normal).sum(axis=1, keepdims=True) - offset_m
            seen_m = geometry.bounds_m[triangle[hit]]
            low_m, high_m = np.minimum.reduceat(seen_m[:, 0], starts), np.maximum.reduceat(seen_m[:, 1], starts)
            level = Chains(
                np.full(len(keys), station),
                parent + total - len(level.parent),
                plane,
                source_m - 2 * height_m * normal,
                np.stack([low_m - _BOUNDS_MARGIN_M, high_m + _BOUNDS_MARGIN_M], axis=1),
            )
            facing, arriving = (np.sign(height_m) * normal)[chain], direction[hit]
            origin_m = origin_m[hit] + reach_m[hit, None] * arriving + CLEARANCE_M * facing
            direction = arriving - 2 * (arriving * facing).sum(axis=1, keepdims=True) * facing
            triangle, reach_m = geometry.first_hit(pack_rays(origin_m, direction))
            visits.append(_crossed((origin_m - box_m[0]) / cell_m, direction, reach_m / cell_m, chain + total, shape))
            levels.append(level)
            total += len(keys)
    cell, visitor = np.concatenate(visits).T
    first = np.concatenate([[0], np.cumsum(np.bincount(cell, minlength=cells))])
    chains = Chains(*map(np.concatenate, zip(*levels, strict=True)))
    return chains, Grid(box_m[0].copy(), cell_m, shape, first, visitor[np.argsort(cell, kind="stable")])


def _fibonacci_sphere(count: int) -> Floats:
    up = 1 - (2 * np.arange(count) + 1) / count
    around, radius = np.pi * (3 - np.sqrt(5)) * np.arange(count), np.sqrt(1 - up**2)
    return np.column_stack([radius * np.cos(around), radius * np.sin(around), up])


@numba.njit(cache=True, nogil=True)
def _crossed(
    origin: np.ndarray, direction: np.ndarray, reach: np.ndarray, chain: np.ndarray, shape: np.ndarray
) -> np.ndarray:
    """Distinct (cell, chain) pairs, for rays sorted by chain. Lengths are in cells."""
    last_visitor = np.full(shape.prod(), -1)
    pairs = []
    for ray in range(len(chain)):
        enter, leave = 0.0, float(reach[ray])
        for axis in range(3):
            slope = direction[ray, axis] if direction[ray, axis] != 0 else 1e-12
            near, far = -origin[ray, axis] / slope, (shape[axis] - origin[ray, axis]) / slope
            enter, leave = max(enter, min(near, far)), min(leave, max(near, far))
        if enter > leave:
            continue
        steps = int(2 * (leave - enter)) + 1
        for step in range(steps + 1):
            along, cell = enter + (leave - enter) * step / steps, 0
            for axis in range(3):
                place = int(origin[ray, axis] + along * direction[ray, axis])
                cell = cell * shape[axis] + min(max(place, 0), shape[axis] - 1)
            if last_visitor[cell] != chain[ray]:
                last_visitor[cell] = chain[ray]
                pairs.append((cell, chain[ray]))
    result = np.empty((len(pairs), 2), np.int32)
    for row, pair in enumerate(pairs):
        result[row, 0], result[row, 1] = pair
    return result
