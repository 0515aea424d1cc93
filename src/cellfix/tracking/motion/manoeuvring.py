"""Steady travel with small noise, broken by stops, turns and changes of pace."""

import numpy as np

from cellfix.tracking import params
from cellfix.tracking.ground import NO_DIRECTION, squares
from cellfix.tracking.motion.kernels import OWN_ROWS, PACE, UNSTEADY, align, coast, event_rates, manoeuvre
from cellfix.tracking.motion.seeding import draw_speeds
from cellfix.tracking.particles import EAST_MPS, MOVING, NORTH_MPS, STATIC, Particles
from cellfix.tracking.parts import Hints, Motion, Places
from cellfix.tracking.vector_math import Column
from cellfix.tracking.world import World, ground_around


class Manoeuvring(Motion):
    """Headings follow the world's walls and routes, where it has any."""

    def __init__(self, world: World, dynamics: params.Dynamics) -> None:
        self.world, self.dynamics = world, dynamics

    def attach(self, particles: Particles) -> None:
        self._rows = particles.add_rows(OWN_ROWS)

    def reframe(self, particles: Particles) -> None:
        self._ground = ground_around(self.world, particles.frame)

    def seed(self, particles: Particles, state: Column, places: Places) -> None:
        count, random, own = state.shape[1], particles.random, state[self._rows]
        heading = np.asarray(random.uniform(0, 2 * np.pi, count))
        if len(self._ground.direction):
            street = self._ground.direction[squares(*places.position_m)]
            along = (street != NO_DIRECTION) & (random.random(count) < params.ALONG_STREET_SHARE)
            either_way = street + np.pi * random.integers(2, size=count) + random.normal(0, 0.02, count)
            heading = np.where(along, either_way, heading)
        speed_mps = draw_speeds(self.dynamics, count, random)
        own[UNSTEADY] = np.exp(self.dynamics.noise_spread * random.normal(size=count))
        state[MOVING] = random.random(count) > params.STOPPED_SHARE
        state[STATIC] = (state[MOVING] == 0) & (random.random(count) < 0.7)
        own[PACE] = speed_mps = np.where(state[MOVING] == 0, np.minimum(speed_mps, 2), speed_mps)
        state[EAST_MPS], state[NORTH_MPS] = speed_mps * np.sin(heading), speed_mps * np.cos(heading)

    def predict(self, particles: Particles, step_s: float, hints: Hints) -> None:
        state, own, dynamics, ground = particles.state, particles.state[self._rows], self.dynamics, self._ground
        rates = event_rates(dynamics, hints.static_s, len(ground.depth_m) > 0)
        paces = dynamics.pace_mps, dynamics.pace_spread, dynamics.noise_spread
        manoeuvre(state, own, step_s, rates, *paces, ground.depth_m, ground.direction, particles.key())
        if len(ground.direction):
            align(state, dynamics.align_rate * step_s, ground.direction, particles.key())
        wide_m = params.WIDE_WANDER * min(particles.predicted.radius95_m, params.WIDEST_WANDER_RADIUS_M)
        noise = dynamics.along_mps, dynamics.across_mps, max(dynamics.wander_m, wide_m, hints.roughening_m)
        coast(state, own, step_s, *noise, dynamics.settle_rate, particles.key())
