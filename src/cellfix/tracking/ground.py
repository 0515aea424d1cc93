"""Rasters of the ground around a frame's origin: buildings, street directions and learned routes."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy import uint32 as u32

from cellfix.compiled import borrowing, borrowing_kernel
from cellfix.site.frame import Floats
from cellfix.tracking import params
from cellfix.tracking.vector_math import Column, Indices, unit_vector

HALF_SIDE_M = 320  # squares are 1 m; the outermost ones stay empty and stand for everywhere else
SIDE = 2 * HALF_SIDE_M
NO_DIRECTION = f32(9)
OPEN_SKY_M = f32(1e6)
SIGHT_ANGLES = 720
ROUTE_HEADINGS = 8
_WALL_MARGIN_M = 8  # distances to walls are exact up to this


class Ground(NamedTuple):
    """Flat rasters, indexed by `square`. One that has nothing to say is empty."""

    depth_m: Column  # how far inside a building; outdoors, minus a distance within which there is no wall
    direction: Column  # bearing of the nearest wall or route in radians, or NO_DIRECTION
    route: np.ndarray  # uint8 [square × heading]: log density above the off-route floor, in 32nds

    def __deepcopy__(self, _memo: dict) -> Ground:
        return self  # it never changes


BARE_GROUND = Ground(np.empty(0, f32), np.empty(0, f32), np.empty(0, np.uint8))


@borrowing
def square(east_m: f32, north_m: f32) -> u32:
    """The raster index of a place."""
    column = np.int32(min(max(east_m + f32(HALF_SIDE_M), f32(0)), f32(SIDE - 1)))
    row = np.int32(min(max(north_m + f32(HALF_SIDE_M), f32(0)), f32(SIDE - 1)))
    return u32(row * np.int32(SIDE) + column)


def depth_at(ground: Ground, east_m: float, north_m: float) -> float:
    """How far inside a building one place is."""
    column, row = int(east_m + HALF_SIDE_M), int(north_m + HALF_SIDE_M)
    return ground.depth_m.item(row * SIDE + column) if 0 <= column < SIDE and 0 <= row < SIDE else 0.0


def squares(east_m: Floats, north_m: Floats) -> Indices:
    """`square` for arrays."""
    index = np.empty(len(east_m), u32)
    _fill_squares(east_m.astype(f32), north_m.astype(f32), index)
    return index


@borrowing_kernel
def _fill_squares(east_m: Column, north_m: Column, index: Indices) -> None:
    for i in range(len(east_m)):
        index[i] = square(east_m[i], north_m[i])


def draw_ground(walls_m: Floats, routes: Floats, route_width_m: float) -> Ground:
    """Rasters from walls [wall, (east, north) × 2], with the inside on their left, and route points.

    Route points are [point, (east, north, heading in radians)].
    """
    if not len(walls_m) and not len(routes):
        return BARE_GROUND
    ground = BARE_GROUND._replace(direction=np.full(SIDE * SIDE, NO_DIRECTION))
    if len(walls_m):
        ground = ground._replace(depth_m=np.full(SIDE * SIDE, _WALL_MARGIN_M, f32))
        guide_m, winding = np.full(SIDE * SIDE, params.WALL_INFLUENCE_M, f32), np.zeros(SIDE * SIDE, np.int8)
        along_m = walls_m[:, 2:] - walls_m[:, :2]
        walls = np.column_stack([walls_m + HALF_SIDE_M, np.hypot(*along_m.T) + 1e-6, np.arctan2(*along_m.T)])
        _draw_walls(walls.astype(f32), ground.depth_m, ground.direction, guide_m, winding)
    if len(routes):
        ground = ground._replace(route=np.zeros(SIDE * SIDE * ROUTE_HEADINGS, np.uint8))
        nearest_m2 = np.full(SIDE * SIDE, (3 * route_width_m) ** 2, f32)
        _draw_routes(routes, route_width_m, ground.route, ground.direction, nearest_m2)
    return ground


@borrowing
def _span(first: f32, second: f32, margin: f32) -> tuple[int, int]:
    """The first row or column near two coordinates of the raster, and the one after the last."""
    low, high = min(first, second) - margin, max(first, second) + margin + f32(1)
    return int(min(max(low, f32(1)), f32(SIDE - 1))), int(min(max(high, f32(1)), f32(SIDE - 1)))


@borrowing_kernel
def _draw_walls(walls: Column, depth_m: Column, direction: Column, guide_m: Column, winding: np.ndarray) -> None:
    """`walls` is [wall, (column, row) × 2, length, bearing]."""
    for wall in range(len(walls)):
        x0, y0, x1, y1, length = walls[wall, 0], walls[wall, 1], walls[wall, 2], walls[wall, 3], walls[wall, 4]
        along_x, along_y, bearing = (x1 - x0) / length, (y1 - y0) / length, walls[wall, 5]
        guides = length >= params.SHORTEST_GUIDING_WALL_M
        margin_m = f32(params.WALL_INFLUENCE_M if guides else _WALL_MARGIN_M)
        (first, end), (first_row, end_row) = _span(x0, x1, margin_m), _span(y0, y1, margin_m)
        for row in range(first_row, end_row):
            y, start = f32(row + 0.5) - y0, row * SIDE + first
            if (y0 <= row + 0.5) != (y1 <= row + 0.5):
                crossing = x0 + y * along_x / along_y + f32(0.5)
                winding[row * SIDE + int(min(max(crossing, f32(1)), f32(SIDE - 1)))] += 1 if y1 < y0 else -1
            for column in range(end - first):
                x, at = f32(first + 0.5) + f32(np.int32(column)) - x0, np.uint64(start + column)
                along = min(max(x * along_x + y * along_y, f32(0)), length)
                off_x, off_y = x - along * along_x, y - along * along_y
                distance = np.sqrt(off_x * off_x + off_y * off_y)
                nearest = (distance < guide_m[at]) & guides
                depth_m[at] = min(depth_m[at], distance)
                guide_m[at], direction[at] = (distance, bearing) if nearest else (guide_m[at], direction[at])
    for row in range(SIDE):
        inside = 0
        for column in range(SIDE):
            at = np.uint64(row * SIDE + column)
            inside += winding[at]
            if inside <= 0 or column == SIDE - 1:
                depth_m[at] = -depth_m[at]


@borrowing_kernel
def _draw_routes(routes: Floats, width_m: float, level: np.ndarray, direction: Column, nearest_m2: Column) -> None:
    for point in range(len(routes)):
        x, y, heading = routes[point, 0], routes[point, 1], routes[point, 2]
        first, end = _span(f32(x + HALF_SIDE_M), f32(x + HALF_SIDE_M), f32(4 * width_m))
        first_row, end_row = _span(f32(y + HALF_SIDE_M), f32(y + HALF_SIDE_M), f32(4 * width_m))
        for row in range(first_row, end_row):
            for column in range(first, end):
                at = row * SIDE + column
                distance_m2 = (column + 0.5 - HALF_SIDE_M - x) ** 2 + (row + 0.5 - HALF_SIDE_M - y) ** 2
                if distance_m2 < nearest_m2[at]:
                    nearest_m2[at], direction[at] = distance_m2, heading
                closeness = np.exp(-0.5 * distance_m2 / width_m**2) / params.OFF_ROUTE_SHARE
                with_it, against_it = (
                    int(32 * np.log1p(closeness)),
                    int(32 * np.log1p(params.WRONG_WAY_SHARE * closeness)),
                )
                for way in range(ROUTE_HEADINGS):
                    turns = (way / ROUTE_HEADINGS - heading / (2 * np.pi) + 0.5) % 1 - 0.5
                    entry = at * ROUTE_HEADINGS + way
                    level[entry] = max(level[entry], with_it if abs(turns) < 0.13 else against_it)


@borrowing_kernel
def sight_lines(depth_m: Column, east_m: float, north_m: float, reach_m: Column) -> None:
    """Cut `reach_m` [SIGHT_ANGLES, from -180°] at the first building. A site sees over the one that it stands on.

    It also sees into a thin one: a device can be in there only if it is an open roof.
    """
    x, y = f32(east_m), f32(north_m)
    for angle in range(SIGHT_ANGLES):
        step_x, step_y = unit_vector(f32(angle / SIGHT_ANGLES - 0.5))
        leaves_m = min(
            (f32(HALF_SIDE_M) - (x if step_x > 0 else -x)) / (abs(step_x) + f32(1e-9)),
            (f32(HALF_SIDE_M) - (y if step_y > 0 else -y)) / (abs(step_y) + f32(1e-9)),
        )
        distance, wall, left_own_building = f32(0), f32(-1), False
        while distance < min(leaves_m, f32(SIDE)) and reach_m[angle] > 0:
            inside_m = depth_m[square(x + distance * step_x, y + distance * step_y)]
            opaque = inside_m > params.OPAQUE_DEPTH_M
            if opaque and left_own_building and wall < 0:
                wall = reach_m[angle] = distance
            elif wall >= 0 and (not opaque or distance > wall + params.OPEN_ROOF_M):
                reach_m[angle] = wall if opaque else distance - f32(1)
                break
            left_own_building |= not opaque
            distance += max(abs(inside_m), f32(1))  # no wall is nearer than that
