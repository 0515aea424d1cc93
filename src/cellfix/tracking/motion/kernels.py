"""The compiled loops that move particles."""

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import inlined, kernel
from cellfix.tracking import params
from cellfix.tracking.ground import NO_DIRECTION, square
from cellfix.tracking.particles import EAST, EAST_MPS, MOVING, NORTH, NORTH_MPS, STATIC
from cellfix.tracking.vector_math import TURN, Column, bearing_turns, log, normal_pair, uniform, unit_vector

# The motion's own rows. PACE is the speed that a walker returns to, and UNSTEADY scales the noise about it.
UNSTEADY, PACE = range(OWN_ROWS := 2)
_STOP, _RESUME, _PACE, _U_TURN, _TURN, _CORNER, _VEER, _PACE_DRIFT, _SLIP = range(9)


@kernel
def coast(
    state: Column,
    own: Column,
    step_s: float,
    along_mps: float,
    across_mps: float,
    wander_m: float,
    settle_rate: float,
    key: int,
) -> None:
    """Equation 2 of mm-NOLOC: x ← x + (v + Δv/2) Δt and v ← v + Δv, with Gaussian Δv of variance noise² Δt.

    Unlike in the paper, the speed may also settle back to the particle's own pace.
    """
    east, north, east_mps, north_mps = state[EAST], state[NORTH], state[EAST_MPS], state[NORTH_MPS]
    moving, unsteady, pace, step, count = state[MOVING], own[UNSTEADY], own[PACE], f32(step_s), state.shape[1]
    along, across = f32(along_mps * np.sqrt(step_s)), f32(across_mps * np.sqrt(step_s))
    settle = f32(settle_rate * step_s)
    for i in range(count):
        forward, sideways = normal_pair(key, 2 * i)
        x_mps, y_mps = east_mps[i] + f32(1e-9), north_mps[i]
        speed = np.sqrt(x_mps * x_mps + y_mps * y_mps + f32(1e-30))
        faster = (along * unsteady[i] * forward + settle * (pace[i] - speed)) * moving[i] / speed
        turned = across * sideways * moving[i] / speed
        x_change, y_change = faster * x_mps + turned * y_mps, faster * y_mps - turned * x_mps
        east[i] += moving[i] * step * (x_mps + f32(0.5) * x_change)
        north[i] += moving[i] * step * (y_mps + f32(0.5) * y_change)
        east_mps[i], north_mps[i] = x_mps + x_change, y_mps + y_change
    if wander_m > 0:
        width = f32(wander_m * np.sqrt(12 * step_s))  # uniform steps soon add up to a Gaussian
        for i in range(count):
            east[i] += moving[i] * width * (uniform(key, 2 * (count + i)) - f32(0.5))
            north[i] += moving[i] * width * (uniform(key, 2 * (count + i) + 1) - f32(0.5))


@inlined
def _along_street(heading: float, street: float, within: float) -> float:
    """The street's direction nearest to `heading`, if it has one and it is that close."""
    offset = street - heading - f32(np.pi) * np.rint((street - heading) * f32(1 / np.pi))
    return heading + offset if (street != NO_DIRECTION) & (abs(offset) <= f32(within)) else heading


@kernel
def align(state: Column, share: float, direction: Column, key: int) -> None:
    """Turn this share of the particles along their street, if they nearly go that way."""
    count = state.shape[1]
    chosen = np.empty(int(min(share, 1.0) * count + uniform(key, 0)), np.uint32)
    picked = np.empty((3, len(chosen)), f32)
    east_mps, north_mps, street, every = picked[0], picked[1], picked[2], f32(count / max(len(chosen), 1))
    for slot in range(len(chosen)):
        chosen[slot] = min(np.int32((f32(slot) + uniform(key, 3 * slot + 1)) * every), np.int32(count - 1))
    for slot, i in enumerate(chosen):
        east_mps[slot], north_mps[slot] = state[EAST_MPS, i], state[NORTH_MPS, i]
        street[slot] = direction[square(state[EAST, i], state[NORTH, i])]
    for slot in range(len(chosen)):
        x_mps, y_mps = east_mps[slot], north_mps[slot]
        heading = _along_street(TURN * bearing_turns(x_mps, y_mps), street[slot], np.radians(params.ALIGNS_WITHIN_DEG))
        east, north = _toward(heading + f32(0.005) * normal_pair(key, 3 * slot + 2)[0])
        speed = np.sqrt(x_mps * x_mps + y_mps * y_mps)
        east_mps[slot], north_mps[slot] = speed * east, speed * north
    for slot, i in enumerate(chosen):
        if state[MOVING, i]:
            state[EAST_MPS, i], state[NORTH_MPS, i] = east_mps[slot], north_mps[slot]


@inlined
def _toward(heading: float) -> tuple[f32, f32]:
    return unit_vector(f32(heading) / TURN)


@inlined
def _turn_corner(x: f32, y: f32, heading: float, depth_m: Column, direction: Column) -> tuple[float, bool]:
    """Aim along the street that lies this way, and say whether it is clear."""
    step_x, step_y = _toward(heading)
    ahead = square(x + f32(0.7 * params.CLEAR_STREET_M) * step_x, y + f32(0.7 * params.CLEAR_STREET_M) * step_y)
    heading = _along_street(heading, direction[ahead], np.pi / 4)
    step_x, step_y = _toward(heading)
    for distance in range(3, params.CLEAR_STREET_M + 1, 3):
        if depth_m[square(x + f32(distance) * step_x, y + f32(distance) * step_y)] > 0.5:
            return heading, False
    return heading, True


@kernel
def manoeuvre(
    state: Column,
    own: Column,
    step_s: float,
    rates: tuple[float, ...],
    pace_mps: float,
    pace_spread: float,
    noise_spread: float,
    depth_m: Column,
    direction: Column,
    key: int,
) -> None:
    """Give a few particles an event each. `rates` is laid out by `event_rates`."""
    total, counter, reached = sum(rates), 0, 0.0
    while True:
        counter += 5
        reached -= log(uniform(key, counter)) / (total * step_s)  # a Poisson process over the particles
        if reached >= state.shape[1]:
            break
        i, event, left = int(reached), 0, uniform(key, counter + 1) * total
        while event < len(rates) - 1 and left >= rates[event]:
            left -= rates[event]
            event += 1
        if event == _RESUME:
            state[MOVING, i], state[STATIC, i] = 1, 0
        if event == _RESUME or state[MOVING, i] == 0:
            continue
        x, y, x_mps, y_mps = state[EAST, i], state[NORTH, i], state[EAST_MPS, i], state[NORTH_MPS, i]
        speed, heading = np.sqrt(np.float64(x_mps * x_mps + y_mps * y_mps)), 2 * np.pi * bearing_turns(x_mps, y_mps)
        choice = uniform(key, counter + 2)
        noise, side = normal_pair(key, counter + 3)
        sideways = np.pi / 2 if side > 0 else -np.pi / 2
        street = direction[square(x, y)] if len(direction) else NO_DIRECTION
        if event == _STOP and speed < params.STOPS_BELOW_MPS:
            state[MOVING, i], state[STATIC, i] = 0, choice < params.STATIC_SHARE
        elif event == _PACE:
            speed = pace_mps * np.exp(pace_spread * noise) if choice < 0.5 else speed * np.exp(0.15 * noise)
            own[PACE, i] = speed
        elif event == _PACE_DRIFT:
            own[UNSTEADY, i] = np.exp(noise_spread * noise) if choice < 0.25 else own[UNSTEADY, i]
            own[PACE, i] *= np.exp(0.04 * side)
        elif event == _SLIP:
            state[EAST, i], state[NORTH, i] = (
                x + choice * params.LONGEST_SLIP_S * x_mps,
                y + choice * params.LONGEST_SLIP_S * y_mps,
            )
        elif event == _U_TURN:
            heading += np.pi + 0.02 * noise
        elif event == _VEER:
            heading += noise * (0.15 if choice < 0.7 else 0.6)
        elif event == _TURN and (street == NO_DIRECTION or len(depth_m) == 0):
            heading += sideways + noise * (0.03 if choice < 0.55 else 0.7)
        elif event == _CORNER and street != NO_DIRECTION:
            turned, clear = _turn_corner(x, y, heading + sideways + 0.25 * noise, depth_m, direction)
            if clear or choice < params.CROSSING_SHARE:
                heading = turned
        east, north = _toward(heading)
        state[EAST_MPS, i], state[NORTH_MPS, i] = speed * east, speed * north


def event_rates(motion: params.Dynamics, static_s: float, buildings: bool) -> tuple[float, ...]:
    """The rates for `manoeuvre`. The longer the measurements have stayed the same, the less likely a stop is to end."""
    return (
        motion.stop_rate,
        motion.resume_rate / (1 + max(static_s - params.USUAL_STOP_S, 0) * motion.resume_rate),
        motion.pace_change_rate,
        motion.u_turn_rate,
        motion.turn_rate,
        motion.corner_turn_rate * buildings,
        motion.veer_rate,
        motion.pace_drift_rate,
        motion.slip_rate,
    )
