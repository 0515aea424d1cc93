"""Beams change with the distance travelled, so a device whose beams start to change faster has sped up."""

from dataclasses import dataclass

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import borrowing_kernel
from cellfix.tracking import params
from cellfix.tracking.particles import EAST_MPS, MOVING, NORTH_MPS, Particles
from cellfix.tracking.vector_math import Column, exp, log


@dataclass(eq=False, slots=True)
class ChangeCounts:
    """Of a moving device's recent reports."""

    reports: float = 0.0
    changes: float = 0.0
    changeable: float = 0.0  # the changes to expect if each report were a fresh draw

    def add(self, weight: float, reports: float, changed: bool, could_change: float) -> None:
        self.reports += weight * max(reports, 1)
        self.changes += weight * changed
        self.changeable += weight * max(reports, 1) * could_change

    def weigh(self, particles: Particles, draws_per_pace: float, exponent: float) -> None:
        """Add the binomial log likelihood. `draws_per_pace` are the fresh draws between two reports, on foot."""
        if exponent * self.reports < 0.01:
            return
        shows = (1 - 2 * params.STRAY_SHARE) * self.changeable / self.reports
        counts = exponent * self.changes, exponent * (self.reports - self.changes)
        _weigh(particles.state, particles.log_weight, (draws_per_pace, params.WALK.pace_mps, shows, *counts))


@borrowing_kernel
def _weigh(state: Column, log_weight: Column, scalars: tuple[float, ...]) -> None:
    draws_per_pace, pace_mps, shows = f32(scalars[0]), f32(scalars[1]), f32(scalars[2])
    changed, unchanged = f32(scalars[3]), f32(scalars[4])
    east_mps, north_mps, moving = state[EAST_MPS], state[NORTH_MPS], state[MOVING]
    for i in range(len(log_weight)):
        paces = moving[i] * np.sqrt(east_mps[i] * east_mps[i] + north_mps[i] * north_mps[i]) / pace_mps
        fresh = f32(1) - exp(max(-draws_per_pace * max(paces, f32(1)), f32(-30)))
        chance = f32(params.STRAY_SHARE) + shows * fresh
        log_weight[i] += changed * log(chance) + unchanged * log(f32(1) - chance)
