"""Rasters of the ground around a frame's origin: buildings, street directions and learned routes."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy import uint32 as u32

from cellfix.compiled import inlined, kernel
from cellfix.maps.map import ANGLE_COUNT
from cellfix.site.frame import Floats
from cellfix.tracking import params
from cellfix.tracking.vector_math import Column, Indices

HALF_SIDE_M = 320  # squares are 1 m; the outermost ones stay empty and stand for everywhere else
SIDE = 2 * HALF_SIDE_M
NO_DIRECTION = f32(9)
OPEN_SKY_M = f32(1e6)
SIGHT_ANGLES = 2 * ANGLE_COUNT
ROUTE_HEADINGS = 8


class Ground(NamedTuple):
    """Flat rasters, indexed by `square`. One that has nothing to say is empty."""

    depth_m: Column  # how far inside a building; 0 outdoors
    direction: Column  # bearing of the nearest wall or route in radians, or NO_DIRECTION
    route: np.ndarray  # uint8 [square × heading]: log density above the off-route floor, in 32nds

    def __deepcopy__(self, _memo: dict) -> Ground:
        return self  # it never changes


BARE_GROUND = Ground(np.empty(0, f32), np.empty(0, f32), np.empty(0, np.uint8))


@inlined
def square(east_m: f32, north_m: f32) -> u32:
    """The raster index of a place."""
    column = np.int32(min(max(east_m + f32(HALF_SIDE_M), f32(0)), f32(SIDE - 1)))
    row = np.int32(min(max(north_m + f32(HALF_SIDE_M), f32(0)), f32(SIDE - 1)))
    return u32(row * np.int32(SIDE) + column)


def squares(east_m: Floats, north_m: Floats) -> Indices:
    """`square` for arrays."""
    index = np.empty(len(east_m), u32)
    fill_squares(east_m.astype(f32), north_m.astype(f32), index)
    return index


@kernel
def fill_squares(east_m: Column, north_m: Column, index: Indices) -> None:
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
        ground = ground._replace(depth_m=np.full(SIDE * SIDE, params.WALL_INFLUENCE_M, f32))
        _draw_walls(walls_m, ground.depth_m.reshape(SIDE, SIDE), ground.direction.reshape(SIDE, SIDE))
    if len(routes):
        ground = ground._replace(route=np.zeros(SIDE * SIDE * ROUTE_HEADINGS, np.uint8))
        _draw_routes(routes, route_width_m, ground.route, ground.direction)
    return ground


@inlined
def _span(first_m: float, second_m: float, margin_m: float) -> range:
    low, high = min(first_m, second_m) - margin_m, max(first_m, second_m) + margin_m
    return range(max(int(low + HALF_SIDE_M), 1), min(int(high + HALF_SIDE_M) + 1, SIDE - 1))


@kernel
def _draw_walls(walls_m: Floats, depth_m: Column, direction: Column) -> None:
    winding = np.zeros((SIDE, SIDE), np.int16)
    guide_m = np.full((SIDE, SIDE), params.WALL_INFLUENCE_M, f32)
    for wall in range(len(walls_m)):
        x0, y0, x1, y1 = walls_m[wall, 0], walls_m[wall, 1], walls_m[wall, 2], walls_m[wall, 3]
        length = max(np.hypot(x1 - x0, y1 - y0), 1e-9)
        along_x, along_y, bearing = (x1 - x0) / length, (y1 - y0) / length, np.arctan2(x1 - x0, y1 - y0)
        margin_m = params.WALL_INFLUENCE_M if length >= params.SHORTEST_GUIDING_WALL_M else 2
        for row in _span(y0, y1, margin_m):
            y = row + 0.5 - HALF_SIDE_M - y0
            if (y >= 0) != (y >= y1 - y0):
                crossing = int(np.ceil(x0 + y * along_x / along_y + HALF_SIDE_M - 0.5))
                winding[row, min(max(crossing, 1), SIDE - 1)] += 1 if y1 < y0 else -1
            for column in _span(x0, x1, margin_m):
                x = column + 0.5 - HALF_SIDE_M - x0
                along = min(max(x * along_x + y * along_y, 0.0), length)
                distance = np.sqrt((x - along * along_x) ** 2 + (y - along * along_y) ** 2)
                depth_m[row, column] = min(depth_m[row, column], distance)
                if distance < guide_m[row, column] and length >= params.SHORTEST_GUIDING_WALL_M:
                    guide_m[row, column], direction[row, column] = distance, bearing
    for row in range(SIDE):
        inside = 0
        for column in range(SIDE):
            inside += winding[row, column]
            if inside <= 0 or column == SIDE - 1:
                depth_m[row, column] = 0


@kernel
def _draw_routes(routes: Floats, width_m: float, level: np.ndarray, direction: Column) -> None:
    nearest_m2 = np.full(SIDE * SIDE, (3 * width_m) ** 2, f32)
    for point in range(len(routes)):
        x, y, heading = routes[point, 0], routes[point, 1], routes[point, 2]
        for row in _span(y, y, 4 * width_m):
            for column in _span(x, x, 4 * width_m):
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


@kernel
def sight_lines(depth_m: Column, east_m: float, north_m: float, reach_m: Column) -> None:
    """Cut `reach_m` [SIGHT_ANGLES, from -180°] at the first building. A site sees over the one that it stands on.

    It also sees into a thin one: a device can be in there only if it is an open roof.
    """
    for angle in range(SIGHT_ANGLES):
        bearing = 2 * np.pi * (angle / SIGHT_ANGLES - 0.5)
        step_x, step_y, left_own_building, wall = np.sin(bearing), np.cos(bearing), False, -1
        leaves_m = min(
            (HALF_SIDE_M - np.sign(step_x) * east_m) / (abs(step_x) + 1e-9),
            (HALF_SIDE_M - np.sign(step_y) * north_m) / (abs(step_y) + 1e-9),
        )
        distance = 0
        while distance < min(leaves_m, SIDE):
            inside_m = depth_m[square(f32(east_m + distance * step_x), f32(north_m + distance * step_y))]
            opaque = inside_m > params.OPAQUE_DEPTH_M
            if opaque and left_own_building and wall < 0:
                wall, reach_m[angle] = distance, min(reach_m[angle], distance)
            elif wall >= 0 and (not opaque or distance > wall + params.OPEN_ROOF_M):
                reach_m[angle] = distance - 1 if not opaque and reach_m[angle] == wall else reach_m[angle]
                break
            left_own_building |= not opaque
            distance += max(int(inside_m), 1)  # no wall is nearer than that
