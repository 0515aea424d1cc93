"""A radio map's places as a graph to travel on. Its edges are worked out when a particle first needs them."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import inlined, kernel
from cellfix.maps.radio.field import Smoothing, closeness
from cellfix.maps.radio.layer import EAST, NORTH, TO_EAST, TO_NORTH, Keys, Table, block_at, places_in_row
from cellfix.maps.radio.map import RadioMap
from cellfix.maps.radio.routes import LOG_SPEED, LOG_SPEED_SQUARED, STOPS, TRAVEL_M
from cellfix.maps.radio.scans import Numbers
from cellfix.site.frame import LocalFrame
from cellfix.tracking import params
from cellfix.tracking.params import RouteDynamics

# A node is a place and a way through it: 2 × the place, plus 1 if against the survey's direction.
OFF_ROUTE = -1
# Columns of `habits`. The first two are of the logarithm of speed. CENTRE_M is how far to the right the middle of the
# passes lies. WRONG_WAY goes from 0 to 1 as more passes show that the street is not travelled in this direction.
PACE, SPREAD, STOPS_PER_M, CENTRE_M, WRONG_WAY = range(5)
EDGES = 12
_ALONGSIDE = 1.85  # the length of the sum of two directions that are 45° apart

Placing = tuple[float, float, float, float]  # a frame's origin in a map, and its east there as a unit vector


class RouteGraph(NamedTuple):
    """For one direction of time."""

    spacing_m: float
    smoothing: Smoothing
    block: Keys
    place: Table
    traffic: Table
    time_sign: float
    usual: tuple[float, float]  # the mean of the logarithm of speed, and its variance between passes at one place
    known: np.ndarray  # by node: whether its rows below are filled
    successor: Numbers  # [node, edge]
    cumulative: Table  # [node, edge]: the chance of this edge or an earlier one
    habits: Table  # [node, column]


def route_graph(radio: RadioMap, time_sign: float, _filled_for: RouteDynamics) -> RouteGraph:
    local, nodes = radio.local, 2 * len(radio.local.place)
    tables = np.zeros((nodes, EDGES), np.int32), np.zeros((nodes, EDGES), f32), np.zeros((nodes, 5), f32)
    return RouteGraph(
        local.spacing_m,
        radio.smoothing,
        local.block,
        local.place,
        radio.traffic,
        time_sign,
        _usual_speed(radio),
        np.zeros(nodes, bool),
        *tables,
    )


def _usual_speed(radio: RadioMap) -> tuple[float, float]:
    traffic = radio.traffic[radio.traffic[:, TRAVEL_M] > 0].astype(float)
    if not len(traffic):
        return params.UNKNOWN_LOG_PACE, 0.0
    travel_m, first, second = traffic[:, :STOPS].T
    repeated_m = np.maximum(travel_m - radio.local.spacing_m, 0).sum() + 1e-9
    return float(first.sum() / travel_m.sum()), min(
        float(np.maximum(second - first**2 / travel_m, 0).sum() / repeated_m), 0.5
    )


def placing(radio: RadioMap, frame: LocalFrame) -> Placing:
    east_m, north_m = radio.frame.to_local(frame.lat, frame.lon)
    turn = -np.radians(radio.frame.north_deg(frame.lat, frame.lon))
    return float(east_m), float(north_m), float(np.cos(turn)), float(np.sin(turn))


@inlined
def turned(x: float, y: float, cosine: float, sine: float) -> tuple[float, float]:
    return x * cosine - y * sine, x * sine + y * cosine


@inlined
def pose_of(place: Table, node: int) -> tuple[float, float, float, float]:
    """A node's position and the direction in which it is travelled."""
    at, way = node >> 1, 1.0 - 2.0 * (node & 1)
    return (
        np.float64(place[at, EAST]),
        np.float64(place[at, NORTH]),
        way * place[at, TO_EAST],
        way * place[at, TO_NORTH],
    )


@inlined
def nearest_node(
    block: Keys, place: Table, spacing_m: float, within_m: float, pose: tuple[float, float, float, float]
) -> int:
    """The node that is nearest, counting a difference in direction as some distance; or OFF_ROUTE."""
    best, least_m2, centre = OFF_ROUTE, 1e30, block_at(pose[0], pose[1], spacing_m)
    for row in range(-1, 2):
        for other in places_in_row(block, centre, row):
            away_m2 = (place[other, EAST] - pose[0]) ** 2 + (place[other, NORTH] - pose[1]) ** 2
            if away_m2 < within_m**2:
                cosine = place[other, TO_EAST] * pose[2] + place[other, TO_NORTH] * pose[3]
                away_m2 += spacing_m**2 * (1 - abs(cosine) + (cosine < 0))
                if away_m2 < least_m2:
                    best, least_m2 = 2 * other + (cosine < 0), away_m2
    return best


@kernel
def explore(graph: RouteGraph, node: int, dynamics: RouteDynamics) -> None:
    """Fill a node's rows."""
    _find_edges(graph, node, dynamics)
    _find_habits(graph, node, dynamics)
    graph.known[node] = True


@inlined
def _find_edges(graph: RouteGraph, node: int, dynamics: RouteDynamics) -> None:
    """The places just ahead, by how well they carry the node's line on."""
    place, traffic, spacing_m, has_routes = graph.place, graph.traffic, graph.spacing_m, len(graph.traffic) > 0
    pose, wrong_way = pose_of(place, node), dynamics.wrong_way_weight if has_routes else 1.0
    successor, weight = graph.successor[node], np.empty(EDGES, f32)
    for edge in range(EDGES):
        weight[edge] = 0 if edge else 1e-3 * wrong_way  # where a route ends, devices go on without it
    centre = block_at(pose[0], pose[1], spacing_m)
    for row in range(-1, 2):
        for other in places_in_row(graph.block, centre, row):
            east_m, north_m = place[other, EAST] - pose[0], place[other, NORTH] - pose[1]
            ahead = graph.time_sign * (east_m * pose[2] + north_m * pose[3]) / spacing_m
            if not 0.3 < ahead < 3:
                continue
            usage = (traffic[other, TRAVEL_M] / spacing_m + 0.01) ** dynamics.usage_exponent if has_routes else 1.0
            for against in range(2):
                _, _, to_east, to_north = pose_of(place, 2 * other + against)
                cosine = to_east * pose[2] + to_north * pose[3]
                if cosine < -0.35:
                    continue
                line_east, line_north = pose[2] + to_east * max(cosine, 0), pose[3] + to_north * max(cosine, 0)
                across_m2 = (east_m * line_north - north_m * line_east) ** 2 / (line_east**2 + line_north**2)
                beside = dynamics.hop_weight * np.exp(-across_m2 / graph.smoothing.across_m**2)
                in_line = np.exp(-3 * across_m2 / spacing_m**2) + beside
                onward = np.exp(8 * (cosine - 1)) + dynamics.turn_weight
                likely = usage * in_line * onward * np.exp(-((ahead - 1) ** 2)) * (wrong_way if against else 1.0)
                least = 1
                for edge in range(2, EDGES):
                    least = edge if weight[edge] < weight[least] else least
                if likely > weight[least]:
                    successor[least], weight[least] = 2 * other + against, likely
    successor[0] = OFF_ROUTE
    for edge in range(1, EDGES):
        weight[edge] += weight[edge - 1]
    for edge in range(EDGES):
        graph.cumulative[node, edge] = weight[edge] / weight[-1] if weight[edge] < weight[-1] else 1


@inlined
def _find_habits(graph: RouteGraph, node: int, dynamics: RouteDynamics) -> None:
    """How the passes around a node went."""
    place, traffic, spacing_m, habits = graph.place, graph.traffic, graph.spacing_m, graph.habits[node]
    pose, way = pose_of(place, node), 1 - 2 * (node & 1)
    along_m, across_m = graph.smoothing.along_m, graph.smoothing.across_m
    same_way = Smoothing(along_m, across_m, 0.02, 0.0, 0.0, 0.0)
    either_way = Smoothing(along_m, across_m, 1.0, 0.0, 0.0, 0.0)
    travel_m = either_m = first = second = stops = abreast_m = aside_m2 = 0.0
    centre = block_at(pose[0], pose[1], spacing_m)
    for row in range(-1, 2) if len(traffic) else range(0):
        for other in places_in_row(graph.block, centre, row):
            near = closeness(place, other, pose, same_way)
            travel_m, stops = travel_m + near * traffic[other, TRAVEL_M], stops + near * traffic[other, STOPS]
            first += near * traffic[other, LOG_SPEED]
            second += near * traffic[other, LOG_SPEED_SQUARED]
            either_m += closeness(place, other, pose, either_way) * traffic[other, TRAVEL_M]
            line_east, line_north = pose[2] + way * place[other, TO_EAST], pose[3] + way * place[other, TO_NORTH]
            length = np.sqrt(line_east**2 + line_north**2)
            if length > _ALONGSIDE:
                east_m, north_m = (place[other, EAST] - pose[0]) / length, (place[other, NORTH] - pose[1]) / length
                ahead_m, right_m = east_m * line_east + north_m * line_north, east_m * line_north - north_m * line_east
                away = (ahead_m / (1.5 * spacing_m)) ** 2 + (right_m / (dynamics.centre_widths * across_m)) ** 2
                share_m = traffic[other, TRAVEL_M] * np.exp(-0.5 * away)
                abreast_m, aside_m2 = abreast_m + share_m, aside_m2 + share_m * right_m
    # The speeds here, drawn toward the whole map's by as much as passes differ and few came this way.
    passes, (usual, variance), worth = (
        travel_m / (2 * along_m),
        graph.usual,
        dynamics.usual_spread_passes,
    )
    pace = first / (travel_m + 1e-9)
    own_variance = max(second / (travel_m + 1e-9) - pace**2, 0.0)
    habits[PACE] = usual + (pace - usual) * passes / (passes + variance + 1e-3)
    habits[SPREAD] = np.sqrt(
        (passes * own_variance + 2 * worth * variance) / (passes + worth) + dynamics.speed_spread**2
    )
    habits[STOPS_PER_M] = stops / (travel_m + spacing_m)
    habits[CENTRE_M] = aside_m2 / (abreast_m + 1e-9)
    habits[WRONG_WAY] = (node & 1) * (1 - np.exp(-either_m / (2 * along_m * dynamics.one_way_passes)))
