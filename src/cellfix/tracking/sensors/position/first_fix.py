"""Starting a cloud from a fix, which is all that mm-NOLOC's Algorithm 1 does with fixes."""

from typing import Any

import numpy as np

from cellfix.site.frame import Floats, LocalFrame
from cellfix.tracking import params
from cellfix.tracking.fixes import circular_covariance
from cellfix.tracking.measurements import Position
from cellfix.tracking.particles import Particles
from cellfix.tracking.parts import Evidence, Places, Sensor, skip


def stated_covariance(fix: Position) -> Floats:
    return np.asarray(circular_covariance(fix.accuracy_m) if fix.covariance_m2 is None else fix.covariance_m2, float)


def around_fix(fix: Position, frame: LocalFrame, count: int, random: np.random.Generator) -> Places:
    """Gaussian places."""
    root = np.linalg.cholesky(stated_covariance(fix) + 1e-4 * np.eye(2))
    return Places(frame, np.array(frame.to_local(fix.lat, fix.lon))[:, None] + root @ random.normal(size=(2, count)))


class FirstFix(Sensor):
    """The first fix starts the cloud again, and later ones are not used."""

    _used = False

    def takes(self, measurement: Any) -> bool:
        return isinstance(measurement, Position)

    def attach(self, particles: Particles) -> None:
        self._used = False

    def screen(self, particles: Particles | None, fix: Position) -> Evidence | None:
        if self._used and particles and fix.time_s - particles.updated_s <= params.GIVES_UP_AFTER_S:
            return skip("fix after the first, which Algorithm 1 does not use")
        return None

    def weigh(self, particles: Particles, fix: Position) -> Evidence:
        return Evidence(restart=True)

    def propose(self, fix: Position, count: int, random: np.random.Generator, particles: Particles | None) -> Places:
        return around_fix(fix, LocalFrame(fix.lat, fix.lon), count, random)

    def started(self, particles: Particles, fix: Position) -> Evidence:
        self._used = True
        return Evidence()
