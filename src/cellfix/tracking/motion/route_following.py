"""Travel along a radio map's routes, at about the survey's speeds, with freedom to leave them and come back."""

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import inlined, kernel
from cellfix.maps.radio.layer import SQUARES_PER_BLOCK
from cellfix.maps.radio.map import RadioMap
from cellfix.maps.radio.scans import Numbers
from cellfix.tracking import params
from cellfix.tracking.motion.route_graph import (
    CENTRE_M,
    EDGES,
    OFF_ROUTE,
    PACE,
    SPREAD,
    STOPS_PER_M,
    WRONG_WAY,
    Placing,
    RouteGraph,
    explore,
    nearest_node,
    placing,
    pose_of,
    route_graph,
    turned,
)
from cellfix.tracking.params import RouteDynamics
from cellfix.tracking.particles import EAST, EAST_MPS, MOVING, NORTH, NORTH_MPS, STATIC, Particles
from cellfix.tracking.parts import Hints, Motion, Places
from cellfix.tracking.per_thread import shared_table
from cellfix.tracking.vector_math import Column, exp, log, normal_pair, uniform, unit_vector

# Own rows. The logarithm of speed is LOG_PACE, plus the survey's if SURVEYED is 1, plus SURGE times a spread.
NODE, NEXT, SURVEYED, LOG_PACE, SURGE, STOPPED_S = range(6)
_OWN_ROWS = 6
_DRAWS = 64  # random numbers set aside for each particle
_LOG_PACES_MPS = (-0.4, 3.6)  # from a stroll to a motorway


class RouteFollowing(Motion):
    """Particles off the routes move by `free`, or else wander."""

    def __init__(self, radio: RadioMap, free: Motion | None = None) -> None:
        dynamics = params.ROUTE_DYNAMICS
        if not len(radio.traffic):
            dynamics = dynamics._replace(surveyed_pace_share=0.0, own_pace_spread=params.UNKNOWN_PACE_SPREAD)
        self.radio, self.dynamics, self._free = radio, dynamics, free

    def attach(self, particles: Particles) -> None:
        self._rows = particles.add_rows(_OWN_ROWS)
        if self._free:
            self._free.attach(particles)

    def reframe(self, particles: Particles) -> None:
        self._placing = placing(self.radio, particles.frame)
        if self._free:
            self._free.reframe(particles)

    def nodes(self, particles: Particles) -> Column:
        """Each particle's node, or OFF_ROUTE."""
        return particles.state[self._rows.start + NODE]

    def wrong_way(self, particles: Particles) -> Column:
        """For each particle, how sure the survey is that nobody travels as it does: from 0 to 1."""
        graph, nodes = shared_table(route_graph, self.radio, particles.time_sign, self.dynamics), self.nodes(particles)
        return graph.habits[np.maximum(nodes, 0).astype(np.intp), WRONG_WAY]

    def seed(self, particles: Particles, state: Column, places: Places) -> None:
        if self._free:
            self._free.seed(particles, state, places)
        nodes = np.empty(0, np.int32) if places.detail is None else places.detail
        graph = shared_table(route_graph, self.radio, particles.time_sign, self.dynamics)
        _seed(state, state[self._rows], nodes, graph, self._placing, self.dynamics, bool(self._free), particles.key())

    def predict(self, particles: Particles, step_s: float, hints: Hints) -> None:
        before = particles.state
        if self._free:
            before = before[: STATIC + 1].copy()
            self._free.predict(particles, step_s, hints)
        graph, state = shared_table(route_graph, self.radio, particles.time_sign, self.dynamics), particles.state
        _travel(
            before,
            state,
            state[self._rows],
            graph,
            self._placing,
            self.dynamics,
            step_s,
            bool(self._free),
            particles.key(),
        )


@inlined
def _choose_next(successor: Numbers, cumulative: Column, node: int, draw: f32) -> int:
    edge = 0
    for other in range(EDGES - 1):
        edge += cumulative[node, other] < draw
    return successor[node, edge]


@inlined
def _draw_pace(own: Column, i: int, usual: float, dynamics: RouteDynamics, key: int, counter: int) -> None:
    """`usual` is the logarithm of a likely speed here."""
    choice, (noise, _) = uniform(key, counter), normal_pair(key, counter + 1)
    own[SURVEYED, i] = choice < dynamics.surveyed_pace_share
    if own[SURVEYED, i]:
        own[LOG_PACE, i] = dynamics.pace_spread * noise
    elif choice < 0.4 + 0.6 * dynamics.surveyed_pace_share - 0.15:
        own[LOG_PACE, i] = usual + dynamics.own_pace_spread * noise
    elif choice < 0.93:
        own[LOG_PACE, i] = 0.3 + 0.2 * noise
    else:
        own[LOG_PACE, i] = _LOG_PACES_MPS[0] + (_LOG_PACES_MPS[1] - _LOG_PACES_MPS[0]) * uniform(key, counter + 3)


@inlined
def _speed_mps(own: Column, i: int, habits: Column, node: int, dynamics: RouteDynamics) -> float:
    log_speed = own[LOG_PACE, i] + dynamics.own_speed_spread * own[SURGE, i]
    if node >= 0 and own[SURVEYED, i]:
        log_speed = own[LOG_PACE, i] + habits[node, PACE] + habits[node, SPREAD] * own[SURGE, i]
    return exp(f32(min(log_speed, 4.5)))


@inlined
def _keep_speed(own: Column, i: int, speed_mps: float) -> None:
    own[SURVEYED, i], own[LOG_PACE, i], own[SURGE, i] = 0, log(f32(speed_mps + 1e-3)), 0


@kernel
def _seed(
    state: Column,
    own: Column,
    nodes: Numbers,
    graph: RouteGraph,
    frame: Placing,
    dynamics: RouteDynamics,
    moved: bool,
    key: int,
) -> None:
    """Put particles on the given nodes, or else mostly on the nearest. Those left free keep a velocity if `moved`."""
    known, successor, cumulative = graph.known, graph.successor, graph.cumulative
    sign, within_m = graph.time_sign, 1.5 * graph.smoothing.across_m
    for i in range(state.shape[1]):
        counter = i * _DRAWS
        x, y = turned(state[EAST, i], state[NORTH, i], frame[2], frame[3])
        to_east, to_north = unit_vector(uniform(key, counter))
        pose = (x + frame[0], y + frame[1], np.float64(to_east), np.float64(to_north))
        near = nearest_node(graph.block, graph.place, graph.spacing_m, SQUARES_PER_BLOCK * graph.spacing_m, pose)
        if near >= 0 and len(graph.traffic) and uniform(key, counter + 1) > 2 * params.WRONG_WAY_SHARE:
            near &= ~1
        node = nodes[i] if i < len(nodes) else near
        usual = graph.usual[0]
        if near >= 0:
            at = pose_of(graph.place, near)
            if i >= len(nodes) and (
                np.hypot(at[0] - pose[0], at[1] - pose[1]) > within_m
                or uniform(key, counter + 2) < params.RADIO_FREE_SHARE
            ):
                node = OFF_ROUTE
            if not known[near]:
                explore(graph, near, dynamics)
            usual = graph.habits[near, PACE]
        own[NODE, i], own[SURGE, i] = node, normal_pair(key, counter + 3)[0]
        _draw_pace(own, i, usual, dynamics, key, counter + 5)
        heading = pose[2:]
        if node >= 0:
            if not known[node]:
                explore(graph, node, dynamics)
            own[NEXT, i] = _choose_next(successor, cumulative, node, uniform(key, counter + 9))
            heading = pose_of(graph.place, node)[2:]
        elif moved:
            continue
        elif own[SURVEYED, i]:
            _keep_speed(own, i, np.exp(usual + dynamics.own_pace_spread * own[SURGE, i]))
        speed_mps = sign * _speed_mps(own, i, graph.habits, node, dynamics)
        state[EAST_MPS, i], state[NORTH_MPS, i] = turned(
            speed_mps * heading[0], speed_mps * heading[1], frame[2], -frame[3]
        )
        state[MOVING, i] = uniform(key, counter + 10) > params.STOPPED_SHARE
        state[STATIC, i] = 1 - state[MOVING, i]


@kernel
def _travel(
    before: Column,
    state: Column,
    own: Column,
    graph: RouteGraph,
    frame: Placing,
    dynamics: RouteDynamics,
    step_s: float,
    moved: bool,
    key: int,
) -> None:
    """Move the particles on from `before`. If `moved`, `state` already has the result for those off the routes."""
    place, habits, spacing_m, sign = graph.place, graph.habits, graph.spacing_m, graph.time_sign
    known, successor, cumulative = graph.known, graph.successor, graph.cumulative
    kept = np.exp(-step_s / dynamics.speed_memory_s)
    surge, root_s, aside_m = np.sqrt(1 - kept**2), np.sqrt(step_s), dynamics.aside_widths * graph.smoothing.across_m
    for i in range(state.shape[1]):
        counter, node, ahead = i * _DRAWS, int(own[NODE, i]), int(own[NEXT, i])
        if moved and node < 0:
            for row in range(MOVING + 1):
                before[row, i] = state[row, i]
        x, y = turned(before[EAST, i], before[NORTH, i], frame[2], frame[3])
        x, y, moving = x + frame[0], y + frame[1], before[MOVING, i]
        to_east, to_north = turned(sign * before[EAST_MPS, i] + 1e-9, sign * before[NORTH_MPS, i], frame[2], frame[3])
        speed_mps = np.sqrt(to_east**2 + to_north**2)
        to_east, to_north, event = to_east / speed_mps, to_north / speed_mps, uniform(key, counter) / step_s

        if node < 0 and moving and uniform(key, counter + 1) < dynamics.join_rate * step_s:
            node = nearest_node(graph.block, place, spacing_m, graph.smoothing.across_m, (x, y, to_east, to_north))
            if node >= 0:
                if not known[node]:
                    explore(graph, node, dynamics)
                ahead = _choose_next(successor, cumulative, node, uniform(key, counter + 2))
                _keep_speed(own, i, speed_mps)
                if uniform(key, counter + 3) < 0.5:
                    _draw_pace(own, i, habits[node, PACE], dynamics, key, counter + 4)
        if node < 0 and moved:
            continue
        if not moving:
            own[STOPPED_S, i] += step_s
            # Short stops end soon, and long ones tend to go on.
            moving = f32(event < dynamics.resume_rate / (1 + dynamics.resume_rate * own[STOPPED_S, i] / 4))
        else:
            own[STOPPED_S, i] = 0
            stop_rate = dynamics.stop_rate + (speed_mps * habits[node, STOPS_PER_M] if node >= 0 else 0.0)
            if event < stop_rate:
                moving = f32(0)
            elif event < stop_rate + dynamics.pace_rate:
                usual = habits[node, PACE] if node >= 0 else np.log(speed_mps)
                _draw_pace(own, i, usual, dynamics, key, counter + 4)
                if node < 0 and own[SURVEYED, i]:
                    _keep_speed(own, i, speed_mps * (0.5 + uniform(key, counter + 3)))
            elif event < stop_rate + dynamics.pace_rate + dynamics.u_turn_rate and node >= 0:
                node ^= 1
                if not known[node]:
                    explore(graph, node, dynamics)
                ahead = _choose_next(successor, cumulative, node, uniform(key, counter + 2))
            elif event < stop_rate + dynamics.pace_rate + dynamics.u_turn_rate + dynamics.leave_rate and node >= 0:
                node = OFF_ROUTE
                _keep_speed(own, i, speed_mps)
                if uniform(key, counter + 3) < 0.6:
                    to_east, to_north = (
                        (to_north, -to_east) if uniform(key, counter + 2) < 0.5 else (-to_north, to_east)
                    )
        if moving:
            first, second = normal_pair(key, counter + 8)
            third, fourth = normal_pair(key, counter + 10)
            own[SURGE, i] = kept * own[SURGE, i] + surge * first
            if not own[SURVEYED, i]:
                own[LOG_PACE, i] += dynamics.own_pace_drift * root_s * second
            if node < 0:  # or else the fastest would win, by fleeing ground on which a scan fits nowhere
                own[LOG_PACE, i] -= min(dynamics.free_pace_rate * step_s, 1) * max(own[LOG_PACE, i] - graph.usual[0], 0)
            speed_mps = _speed_mps(own, i, habits, node, dynamics)
            left_m = step_s * speed_mps
            if node >= 0:
                at_x, at_y, to_east, to_north = pose_of(place, node)
                along_m = sign * ((x - at_x) * to_east + (y - at_y) * to_north) + left_m
                settled = exp(f32(-left_m / (8 * spacing_m)))
                across_m = (x - at_x) * to_north - (y - at_y) * to_east - habits[node, CENTRE_M]
                across_m = settled * across_m + aside_m * np.sqrt(max(1 - settled**2, 0)) * third
                centre_m = f32(0)
                for hop in range(12, _DRAWS):
                    next_x, next_y, next_east, next_north = pose_of(place, max(ahead, 0))
                    edge_m = (
                        sign * ((next_x - at_x) * to_east + (next_y - at_y) * to_north) if ahead >= 0 else 2 * spacing_m
                    )
                    if along_m < edge_m / 2:
                        break
                    centre_m, node = habits[node, CENTRE_M], ahead
                    if node < 0:
                        _keep_speed(own, i, speed_mps)
                        break
                    along_m = along_m - edge_m
                    if not known[node]:
                        explore(graph, node, dynamics)
                    ahead = _choose_next(successor, cumulative, node, uniform(key, counter + hop))
                    at_x, at_y, to_east, to_north = next_x, next_y, next_east, next_north
                across_m += habits[node, CENTRE_M] if node >= 0 else centre_m
                x = at_x + sign * along_m * to_east + across_m * to_north
                y = at_y + sign * along_m * to_north - across_m * to_east
            else:
                turn = dynamics.free_heading_rad * root_s * third
                turn += 1.3 * fourth * (uniform(key, counter + 12) < dynamics.free_turn_rate * step_s)
                sine, cosine = unit_vector(f32(turn / (2 * np.pi)))
                to_east, to_north = turned(to_east, to_north, cosine, sine)
                x, y = x + sign * left_m * to_east, y + sign * left_m * to_north
        own[NODE, i], own[NEXT, i], state[MOVING, i], state[STATIC, i] = node, ahead, moving, 1 - moving
        state[EAST, i], state[NORTH, i] = turned(x - frame[0], y - frame[1], frame[2], -frame[3])
        velocity = turned(sign * speed_mps * to_east, sign * speed_mps * to_north, frame[2], -frame[3])
        state[EAST_MPS, i], state[NORTH_MPS, i] = velocity
