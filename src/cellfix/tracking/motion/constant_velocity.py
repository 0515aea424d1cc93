"""The motion of mm-NOLOC's Algorithm 1."""

import numpy as np

from cellfix.tracking.motion.kernels import OWN_ROWS, UNSTEADY, coast
from cellfix.tracking.motion.seeding import draw_speeds
from cellfix.tracking.params import Dynamics
from cellfix.tracking.particles import EAST_MPS, MOVING, NORTH_MPS, Particles
from cellfix.tracking.parts import Hints, Motion, Places
from cellfix.tracking.vector_math import Column


class ConstantVelocity(Motion):
    """Gaussian noise on the velocity, and a random walk on the position."""

    stops = False

    def __init__(self, dynamics: Dynamics) -> None:
        self.dynamics = dynamics

    def attach(self, particles: Particles) -> None:
        self._own = np.zeros((OWN_ROWS, particles.count), np.float32)
        self._own[UNSTEADY] = 1

    def seed(self, particles: Particles, state: Column, places: Places) -> None:
        heading = particles.random.uniform(0, 2 * np.pi, state.shape[1])
        speed_mps = draw_speeds(self.dynamics, state.shape[1], particles.random)
        state[EAST_MPS], state[NORTH_MPS], state[MOVING] = speed_mps * np.sin(heading), speed_mps * np.cos(heading), 1

    def predict(self, particles: Particles, step_s: float, hints: Hints) -> None:
        noise = self.dynamics.along_mps, self.dynamics.across_mps, self.dynamics.wander_m, 0.0
        coast(particles.state, self._own, step_s, noise, noise, particles.key())
