"""Devices keep out of buildings."""

import math

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import kernel
from cellfix.tracking import params
from cellfix.tracking.ground import fill_squares, squares
from cellfix.tracking.particles import EAST, NORTH, Particles
from cellfix.tracking.parts import Prior
from cellfix.tracking.vector_math import Column, Indices
from cellfix.tracking.world import World, ground_around


class BuildingPrior(Prior):
    """Particles indoors lose weight, unless the whole cloud is well inside."""

    def __init__(self, world: World) -> None:
        self.world = world

    def reframe(self, particles: Particles) -> None:
        self._ground = ground_around(self.world, particles.frame)

    def weigh(self, particles: Particles, step_s: float, travelled_m: float) -> None:
        if len(depth_m := self._ground.depth_m):
            cloud = particles.predicted
            inside_m = depth_m[squares(np.array([cloud.east_m]), np.array([cloud.north_m]))[0]]
            if inside_m <= 1 + 2 * math.sqrt(cloud.east_m2 + cloud.north_m2):
                penalty = params.INDOOR_PENALTY_PER_S * step_s
                _weigh(particles.state, particles.log_weight, particles.index, depth_m, penalty)


@kernel
def _weigh(state: Column, log_weight: Column, index: Indices, depth_m: Column, penalty: float) -> None:
    """Take up to `penalty` from particles indoors, and less from those just inside a wall."""
    fill_squares(state[EAST], state[NORTH], index)
    per_metre = f32(penalty / params.INDOOR_DEPTH_M)
    for i in range(len(log_weight)):
        log_weight[i] -= per_metre * min(depth_m[index[i]], f32(params.INDOOR_DEPTH_M))
