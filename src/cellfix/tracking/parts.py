"""The three kinds of part that make a model, and what they exchange with the filter.

A part owns its state, in its own fields and in the rows of the particles that it asked for. Each hook that is not
abstract does nothing unless overridden.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from cellfix.site.frame import Floats, LocalFrame
from cellfix.tracking.findings import Finding
from cellfix.tracking.particles import Particles, Summary
from cellfix.tracking.vector_math import Column


class Evidence(NamedTuple):
    """What a sensor made of a measurement."""

    skipped: str = ""  # why it was not used
    lost_log_odds: float = 0.0  # for the cloud's being in the wrong place; negative for the right one
    lost_distance_m: float = 0.0  # how far from the cloud the device would then be
    replay: Sequence[Any] | None = None  # for the backward twin, as tuples with a `time_s`; None for the measurement
    restart: bool = False  # drop the cloud, and draw a new one from this measurement
    inert: bool = False  # the weights are as they were, pending ones included
    challenge: float = 0.0  # try new particles from this measurement, with this share of the weight


def skip(reason: str) -> Evidence:
    """The evidence of a measurement that changed nothing."""
    return Evidence(reason, inert=True)


class Places(NamedTuple):
    """Where a measurement says that the device could be."""

    frame: LocalFrame  # the cloud's own, or one that the cloud should move to
    position_m: Floats  # [(east, north), place]
    detail: Any = None  # for a motion that knows this sensor: anything more about each place
    weight: float = 1.0  # set by the filter: the chance that the places, and not the cloud, are right


class Hints(NamedTuple):
    """What the sensors tell the motion and the radius. The largest of each holds."""

    static_s: float = 0.0  # how long measurements have come with no change in them
    correlation: float = -1.0  # of successive measurements' errors, from 0 to 1; negative for no opinion
    bias_m: float = 0.0  # a 95% radius of error that all of a sensor's measurements share, and that no cloud shows
    sharpness_per_m: float = 0.0  # the inverse radius of measurements with no such error, which bound it
    smoothed_widening: float = 1.0  # of the radius, for an error that both passes of a smoother share

    @property
    def unchecked_bias_m(self) -> float:
        return self.bias_m / math.hypot(1, self.bias_m * self.sharpness_per_m)


NO_HINTS = Hints()


class Part:
    """The hooks that all parts have."""

    def attach(self, particles: Particles) -> None:
        """A new cloud: ask for rows and forget the history. What was learned about the world may stay."""

    def reframe(self, particles: Particles) -> None:
        """The cloud has a new frame. Also called after `attach`."""

    def seed(self, particles: Particles, state: Column, places: Places) -> None:
        """Fill this part's rows of `state` [row, place], which will replace some particles. Other rows are zero."""

    def reversed(self) -> Self:
        """Called on a copy, to make the twin for the smoother's backward pass. Its `time_sign` will be -1."""
        return self

    def log_prior(self, particles: Particles) -> Column | None:
        """The part of each log weight that both passes of a smoother hold, and that it must count once."""
        return None

    def findings(self) -> Iterable[Finding]:
        """All that this part has found so far."""
        return ()


class Motion(Part, ABC):
    """Moves the particles. Its `seed` gives new ones a velocity and sets their MOVING row."""

    stops = True  # if not, MOVING and STATIC are the same for all particles, and resampling can pass them by

    @abstractmethod
    def predict(self, particles: Particles, step_s: float, hints: Hints) -> None:
        """Move the particles on. `particles.predicted` sums them up as they stand before that."""


class Prior(Part, ABC):
    """Says where devices tend to be, whatever is measured."""

    @abstractmethod
    def weigh(self, particles: Particles, step_s: float, travelled_m: float) -> None:
        """Add log weights, after a step or after new particles were put in."""


class Sensor(Part, ABC):
    """Turns one kind of measurement into weights. A measurement is a named tuple with a `time_s`."""

    stride_s = 0.0  # a measurement this soon after a step is weighed without another

    @abstractmethod
    def takes(self, measurement: Any) -> bool:
        """Whether this is its kind of measurement, or of replay."""

    def screen(self, particles: Particles | None, measurement: Any) -> Evidence | None:
        """Deal with a measurement that is worth no step: unusable, repeated, or gathered for later. Or return None."""
        return None

    @abstractmethod
    def weigh(self, particles: Particles, measurement: Any) -> Evidence:
        """Add the measurement's log likelihood to the log weights."""

    def propose(
        self, measurement: Any, count: int, random: np.random.Generator, particles: Particles | None
    ) -> Places | str:
        """Places to start from, or the reason why there are none.

        To start, `particles` is None and all `count` places are needed. To recover, it is the cloud, and the sensor
        chooses how much of it to replace.
        """
        return "measurement that cannot start a track"

    def started(self, particles: Particles, measurement: Any) -> Evidence:
        """The cloud was just drawn from this measurement, which takes the place of `weigh`."""
        return Evidence()

    def before_step(self, particles: Particles, time_s: float) -> Iterable[Evidence]:
        """Weigh what was gathered, since the particles are about to move to this time."""
        return ()

    def flush(self, particles: Particles) -> None:
        """Add log weights that were put off for speed. When this is called must make no difference to what follows."""

    def pending(self, particles: Particles) -> Column | None:
        """The log likelihood of what is gathered and not yet weighed, for an estimate. It must change nothing."""
        return None

    def hints(self, particles: Particles, cloud: Summary) -> Hints:
        """It must change nothing."""
        return NO_HINTS
