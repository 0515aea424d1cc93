"""A model is a motion, sensors and priors, with the scales that go with them."""

import copy
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from cellfix.tracking import params
from cellfix.tracking.parts import Motion, Part, Prior, Sensor


@dataclass(frozen=True)
class Scales:
    """The sizes that the filter and smoother take from a model. The defaults suit errors of a few metres."""

    particles: int = params.PARTICLES
    settled_share: float = 1.0  # of them, which a narrow and slow cloud makes do with
    resample_below: float = params.RESAMPLE_BELOW
    resample_exponent: float = 1.0  # below 1, unlikely places keep more particles
    median_near_m: float = params.MEDIAN_NEAR_M  # infinite for the mean
    seeks_mode: bool = False  # for clouds with long tails along streets
    frame_reach_m: float = params.FRAME_REACH_M
    top_speed_mps: float = params.WALK.top_speed_mps
    coasts_after_s: float = params.COASTS_AFTER_S
    gives_up_after_s: float = params.GIVES_UP_AFTER_S
    lost_radius_m: float = params.LOST_RADIUS_M
    search_spread_m: float = params.SEARCH_SPREAD_M  # 0 to put in only what the sensor proposes
    live_radius: float = 1.0  # times the cloud's own 95% radius
    smoothed_radius: float = 0.86  # less, since the product's kernel widens it
    checks_clocks: bool = True  # whether whole logs are searched for an offset of the fixes' clock
    knot_s: float = params.KNOT_STEPS * params.WALK.step_s
    knot_m: float = math.inf  # a device that goes farther in that time gets knots twice as often
    product_least_width_m: float = params.PRODUCT_LEAST_WIDTH_M
    product_velocity_width_mps: float = (
        params.PRODUCT_VELOCITY_WIDTH * params.WALK.pace_mps
    )  # at least; may be infinite
    backward_start_m: tuple[float, float] = params.BACKWARD_START_M  # the most may be infinite


@dataclass(frozen=True, eq=False)
class Model:
    """A filter works on its own copy, so one model serves any number of devices."""

    motion: Motion
    sensors: tuple[Sensor, ...]  # each that takes a measurement gets it, in turn
    priors: tuple[Prior, ...] = ()
    scales: Scales = Scales()
    shared: tuple[object, ...] = ()  # large objects that the parts only read, and that copies share

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return self.motion, *self.sensors, *self.priors

    def copy_of(self, owner: Any) -> Any:
        """A deep copy of anything that holds this model's parts."""
        return copy.deepcopy(owner, {id(each): each for each in self.shared})

    def reversed(self) -> Model:
        """The twin for the smoother's backward pass, with what this one has learned."""
        twin = self.copy_of(self)
        return replace(
            twin,
            motion=twin.motion.reversed(),
            sensors=tuple(sensor.reversed() for sensor in twin.sensors),
            priors=tuple(prior.reversed() for prior in twin.priors),
        )
