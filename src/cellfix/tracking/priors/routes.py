"""Devices tend to go where, and the way that, the survey went."""

import math

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import borrowing_kernel
from cellfix.tracking import params
from cellfix.tracking.ground import ROUTE_HEADINGS, square
from cellfix.tracking.particles import EAST, EAST_MPS, NORTH, NORTH_MPS, Particles
from cellfix.tracking.parts import Prior
from cellfix.tracking.vector_math import Column, Indices, bearing_turns
from cellfix.tracking.world import World, ground_around


class RoutePrior(Prior):
    """Its row holds the log prior that is already in each particle's weight."""

    def __init__(self, world: World) -> None:
        self.world = world

    def attach(self, particles: Particles) -> None:
        self._row = particles.add_rows(1).start

    def reframe(self, particles: Particles) -> None:
        self._ground = ground_around(self.world, particles.frame)

    def weigh(self, particles: Particles, step_s: float, travelled_m: float) -> None:
        if len(level := self._ground.route):
            kept = math.exp(-travelled_m / (params.ROUTE_MEMORY_PER_M2 * self.world.route_width_m**2))
            held = particles.state[self._row]
            _weigh(particles.state, held, particles.log_weight, particles.index, level, kept, particles.time_sign)

    def log_prior(self, particles: Particles) -> Column:
        return particles.state[self._row]


@borrowing_kernel
def _weigh(
    state: Column, held: Column, log_weight: Column, index: Indices, level: np.ndarray, kept: float, time_sign: float
) -> None:
    """Swap the share `kept` of each particle's last route prior for its present one, so that it barely compounds."""
    east, north, east_mps, north_mps = state[EAST], state[NORTH], state[EAST_MPS], state[NORTH_MPS]
    for i in range(len(log_weight)):
        turns = bearing_turns(east_mps[i] * f32(time_sign), north_mps[i] * f32(time_sign))
        way = np.int32(turns * f32(ROUTE_HEADINGS) + f32(ROUTE_HEADINGS + 0.5)) & (ROUTE_HEADINGS - 1)
        index[i] = square(east[i], north[i]) * ROUTE_HEADINGS + way
    for i in range(len(log_weight)):
        present = f32(level[index[i]]) / f32(32)
        log_weight[i] += present - f32(kept) * held[i]
        held[i] = present
