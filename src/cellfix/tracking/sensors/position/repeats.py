"""A receiver that repeats its position is parked, or else frozen."""

import numpy as np

from cellfix.tracking import params
from cellfix.tracking.particles import EAST_MPS, MOVING, NORTH, NORTH_MPS, STATIC, Particles


def weigh_repeat(particles: Particles, row: int, frozen_odds: float, elapsed_s: float, goes_on: float) -> float:
    """Stop the particles that trust the receiver, where they were at its last fix. Returns the chance of a freeze.

    `row` is 1 for the others. `frozen_odds` are above 0 for the first repeat, at which each particle takes a side.
    """
    state, random = particles.state, particles.random
    faulty, speed_mps = state[row], np.hypot(state[EAST_MPS], state[NORTH_MPS]) * state[MOVING]
    if_parked = np.exp(
        -0.5 * np.minimum((np.maximum(speed_mps - params.STOPS_BELOW_MPS, 0) / params.BRAKING_MPS) ** 2, 40)
    )
    freezes = frozen_odds or params.FAULT_RATE * params.FROZEN_ODDS[0] * elapsed_s
    total = np.where(faulty > 0, goes_on, if_parked + freezes)
    particles.log_weight += np.log(total)
    faulty[random.random(particles.count) * total < freezes] = 1
    stopping = (faulty == 0) & (state[MOVING] > 0)
    state[: NORTH + 1, stopping] -= (elapsed_s if frozen_odds else elapsed_s / 2) * state[
        EAST_MPS : NORTH_MPS + 1, stopping
    ]
    state[MOVING, stopping] = 0
    state[STATIC, stopping] = random.random(int(stopping.sum())) < params.PARKED_STATIC_SHARE
    return float(particles.weight @ (total * faulty) / (particles.weight @ total))


def set_off(particles: Particles) -> None:
    """The repeats have ended, so most of the stopped particles move again."""
    particles.state[MOVING : STATIC + 1, particles.random.random(particles.count) < params.SETS_OFF_SHARE] = [[1], [0]]
