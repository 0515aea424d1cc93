"""The compiled loops that move particles."""

import numpy as np
from numpy import float32 as f32
from numpy import uint32 as u32

from cellfix.compiled import borrowing, borrowing_kernel
from cellfix.site.frame import Floats
from cellfix.tracking import params
from cellfix.tracking.ground import NO_DIRECTION, square
from cellfix.tracking.particles import EAST, EAST_MPS, MOVING, NORTH, NORTH_MPS, STATIC
from cellfix.tracking.vector_math import (
    TURN,
    Column,
    Indices,
    bearing_turns,
    exp,
    normal_pair,
    random_bits,
    uniform,
    unit_vector,
)

# The motion's own rows. PACE is the speed that a walker returns to, and UNSTEADY scales the noise about it.
# VEHICLE is 1 on wheels and 0 on foot.
UNSTEADY, PACE, VEHICLE = range(OWN_ROWS := 3)
_STOP, _SUDDEN_STOP, _RESUME, _PACE, _U_TURN, _TURN, _CORNER, _VEER, _PACE_DRIFT, _SLIP, _SWITCH = range(_EVENTS := 11)
_ALIGNS_WITHIN = f32(np.radians(params.ALIGNS_WITHIN_DEG))
_QUARTER = TURN / f32(4)

Noise = tuple[float, float, float, float]  # along and across in m/s, wander in m, and the settling rate
Paces = tuple[float, float, float, float]  # the median, the spread of its logarithm and of UNSTEADY's, the longest slip


@borrowing_kernel
def coast(state: Column, own: Column, step_s: float, on_foot: Noise, on_wheels: Noise, key: int) -> None:
    """Equation 2 of mm-NOLOC: x ← x + (v + Δv/2) Δt and v ← v + Δv, with Gaussian Δv of variance noise² Δt.

    Unlike in the paper, the speed may also settle back to the particle's own pace.
    """
    east, north, east_mps, north_mps = state[EAST], state[NORTH], state[EAST_MPS], state[NORTH_MPS]
    moving, unsteady, pace, vehicle = state[MOVING], own[UNSTEADY], own[PACE], own[VEHICLE]
    step, root, count = f32(step_s), f32(np.sqrt(step_s)), state.shape[1]
    along, across, settle = f32(on_foot[0]) * root, f32(on_foot[1]) * root, f32(on_foot[3]) * step
    wheels_along, wheels_across = f32(on_wheels[0]) * root, f32(on_wheels[1]) * root
    for i in range(count):
        forward, sideways = normal_pair(key, 2 * i)
        x_mps, y_mps, wheels = east_mps[i] + f32(1e-9), north_mps[i], vehicle[i] > 0
        speed = np.sqrt(x_mps * x_mps + y_mps * y_mps + f32(1e-30))
        settling, per_speed = f32(0) if wheels else settle * (pace[i] - speed), moving[i] / speed
        faster = ((wheels_along if wheels else along) * unsteady[i] * forward + settling) * per_speed
        turned = (wheels_across * unsteady[i] if wheels else across) * sideways * per_speed
        x_change, y_change = faster * x_mps + turned * y_mps, faster * y_mps - turned * x_mps
        east[i] += moving[i] * step * (x_mps + f32(0.5) * x_change)
        north[i] += moving[i] * step * (y_mps + f32(0.5) * y_change)
        east_mps[i], north_mps[i] = x_mps + x_change, y_mps + y_change
    # Uniform steps soon add up to a Gaussian.
    narrow, wide = f32(on_foot[2] * np.sqrt(12 * step_s)), f32(on_wheels[2] * np.sqrt(12 * step_s))
    for i in range(count):
        width, bits = moving[i] * (wide if vehicle[i] > 0 else narrow), random_bits(key, 2 * count + i)
        east[i] += width * (f32(np.int32(bits & u32(0xFFFF))) * f32(2.0**-16) - f32(0.5))
        north[i] += width * (f32(np.int32(bits >> u32(16))) * f32(2.0**-16) - f32(0.5))


@borrowing
def _along_street(heading: f32, street: f32, within: f32) -> f32:
    """The street's direction nearest to `heading`, if it has one and it is that close."""
    offset = street - heading - f32(np.pi) * np.rint((street - heading) * f32(1 / np.pi))
    return heading + offset if (street != NO_DIRECTION) & (abs(offset) <= within) else heading


@borrowing
def _how_many(count: int, share: float, draw: f32) -> tuple[int, f32]:
    """The number of particles that this share of them comes to, rounded at random, and the spacing between them."""
    chosen = int((share if share < 1 else 1.0) * count + draw)
    return chosen, f32((count - 0.1) / (chosen + 1e-3))


@borrowing_kernel
def align(state: Column, share: float, direction: Column, chosen: Indices, scratch: Column, key: int) -> None:
    """Turn this share of the particles along their street, if they nearly go that way."""
    count, every = _how_many(state.shape[1], share, uniform(key, 0))
    east_mps, north_mps, street = scratch[0], scratch[1], scratch[2]
    for slot in range(count):
        i = chosen[slot] = u32((f32(slot) + uniform(key, 3 * slot + 1)) * every)
        east_mps[slot], north_mps[slot] = state[EAST_MPS, i], state[NORTH_MPS, i]
        street[slot] = direction[square(state[EAST, i], state[NORTH, i])]
    for slot in range(count):
        x_mps, y_mps = east_mps[slot], north_mps[slot]
        heading = _along_street(TURN * bearing_turns(x_mps, y_mps), street[slot], _ALIGNS_WITHIN)
        east, north = _toward(heading + f32(0.005) * normal_pair(key, 3 * slot + 2)[0])
        speed = np.sqrt(x_mps * x_mps + y_mps * y_mps)
        east_mps[slot], north_mps[slot] = speed * east, speed * north
    for slot in range(count):
        i = chosen[slot]
        if state[MOVING, i]:
            state[EAST_MPS, i], state[NORTH_MPS, i] = east_mps[slot], north_mps[slot]


@borrowing
def _toward(heading: f32) -> tuple[f32, f32]:
    return unit_vector(heading / TURN)


@borrowing
def _turn_corner(x: f32, y: f32, heading: f32, depth_m: Column, direction: Column) -> tuple[f32, bool]:
    """Aim along the street that lies this way, and say whether it is clear."""
    step_x, step_y = _toward(heading)
    ahead = square(x + f32(0.7 * params.CLEAR_STREET_M) * step_x, y + f32(0.7 * params.CLEAR_STREET_M) * step_y)
    heading = _along_street(heading, direction[ahead], _QUARTER / f32(2))
    step_x, step_y = _toward(heading)
    for distance in range(3, params.CLEAR_STREET_M + 1, 3):
        if depth_m[square(x + f32(distance) * step_x, y + f32(distance) * step_y)] > 0.5:
            beyond = f32(params.OPEN_ROOF_M)  # what is in the way may be a roof
            return heading, depth_m[square(x + beyond * step_x, y + beyond * step_y)] <= 0
    return heading, True


@borrowing_kernel
def manoeuvre(
    state: Column,
    own: Column,
    step_s: float,
    rates: Floats,
    paces: tuple[Paces, Paces],
    depth_m: Column,
    direction: Column,
    index: Indices,
    key: int,
) -> int:
    """Give each event to its share of the particles, and count the vehicles. `rates` is [on foot or wheels, event]."""
    count, vehicles, counter, is_vehicle = state.shape[1], np.int64(0), np.int64(0), own[VEHICLE]
    for i in range(count):
        index[u32(vehicles)] = i
        vehicles += is_vehicle[i] > 0
    for mode in range(2):
        for event in range(_EVENTS):
            counter += 5
            chosen, every = _how_many(vehicles if mode else count, rates[mode, event] * step_s, uniform(key, counter))
            pace = paces[1 - mode if event == _SWITCH else mode]
            for slot in range(chosen):
                counter += 5
                at = u32((f32(slot) + uniform(key, counter)) * every)
                who = index[at] if mode else at
                if (event == _SWITCH or (state[MOVING, who] > 0) != (event == _RESUME)) and is_vehicle[who] == mode:
                    _happen(state, own, who, event, pace, key, counter + 1, depth_m, direction)
    return int(vehicles)


@borrowing
def _happen(
    state: Column,
    own: Column,
    i: u32,
    event: int,
    paces: Paces,
    key: int,
    counter: int,
    depth_m: Column,
    direction: Column,
) -> None:
    pace_mps, pace_spread, noise_spread = f32(paces[0]), f32(paces[1]), f32(paces[2])
    x, y, x_mps, y_mps = state[EAST, i], state[NORTH, i], state[EAST_MPS, i], state[NORTH_MPS, i]
    speed, choice = np.sqrt(x_mps * x_mps + y_mps * y_mps), uniform(key, counter)
    if _TURN <= event <= _CORNER:
        by_walls = len(depth_m) > 0 and direction[square(x, y)] != NO_DIRECTION
        if by_walls != (event == _CORNER):
            return
    noise, side = normal_pair(key, counter + 1)
    if event == _RESUME:
        state[MOVING, i], state[STATIC, i] = 1, 0
    elif event == _SUDDEN_STOP or (event == _STOP and speed < params.STOPS_BELOW_MPS):
        state[MOVING, i], state[STATIC, i] = 0, choice < params.STATIC_SHARE
    elif event == _PACE_DRIFT:
        own[UNSTEADY, i] = exp(noise_spread * noise) if choice < 0.25 else own[UNSTEADY, i]
        own[PACE, i] *= exp(f32(0.04) * side)
    elif event == _SLIP:
        lost_s = choice * f32(paces[3])
        state[EAST, i], state[NORTH, i] = x + lost_s * x_mps, y + lost_s * y_mps
    elif event != _STOP:
        heading, sideways = TURN * bearing_turns(x_mps, y_mps), _QUARTER if side > 0 else -_QUARTER
        if event == _SWITCH:
            own[VEHICLE, i], own[UNSTEADY, i] = 1 - own[VEHICLE, i], exp(noise_spread * side)
            own[PACE, i] = speed = pace_mps * exp(pace_spread * noise)
        elif event == _PACE:
            speed = pace_mps * exp(pace_spread * noise) if choice < 0.5 else speed * exp(f32(0.15) * noise)
            own[PACE, i] = speed
        elif event == _U_TURN:
            heading += f32(np.pi + 0.02 * noise)
        elif event == _VEER:
            heading += noise * f32(0.15 if choice < 0.7 else 0.6)
        elif event == _TURN:
            heading += sideways + noise * f32(0.03 if choice < 0.55 else 0.7)
        else:
            heading, clear = _turn_corner(x, y, heading + sideways + f32(0.25) * noise, depth_m, direction)
            if not (clear or choice < params.CROSSING_SHARE):
                return
        east, north = _toward(heading)
        state[EAST_MPS, i], state[NORTH_MPS, i] = speed * east, speed * north


def event_rates(dynamics: params.Dynamics, overdue_s: float, buildings: bool) -> tuple[float, ...]:
    """A row of the rates for `manoeuvre`. The more overdue the end of a stop, the less likely it is."""
    return (
        dynamics.stop_rate,
        dynamics.sudden_stop_rate,
        1 / (1 / dynamics.resume_rate + overdue_s),
        dynamics.pace_change_rate,
        dynamics.u_turn_rate,
        dynamics.turn_rate,
        dynamics.corner_turn_rate * buildings,
        dynamics.veer_rate,
        dynamics.pace_drift_rate,
        dynamics.slip_rate,
        dynamics.switch_rate,
    )
