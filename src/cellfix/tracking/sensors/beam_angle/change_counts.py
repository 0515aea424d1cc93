"""Beams change with the distance travelled, so a device whose beams start to change faster has sped up."""

from dataclasses import dataclass

import numpy as np

from cellfix.tracking import params
from cellfix.tracking.particles import Particles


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
        fresh = 1 - np.exp(-draws_per_pace * np.maximum(particles.speeds_mps() / params.WALK.pace_mps, 1))
        chance = params.STRAY_SHARE + (1 - 2 * params.STRAY_SHARE) * self.changeable / self.reports * fresh
        particles.log_weight += exponent * self.changes * np.log(chance)
        particles.log_weight += exponent * (self.reports - self.changes) * np.log(1 - chance)
