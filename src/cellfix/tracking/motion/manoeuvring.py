"""Travel on foot or on wheels, broken by stops, turns, changes of pace, and switches from one to the other."""

from functools import lru_cache
from typing import Self

import numpy as np

from cellfix.site.frame import Floats
from cellfix.tracking import params
from cellfix.tracking.ground import NO_DIRECTION, squares
from cellfix.tracking.motion.kernels import OWN_ROWS, PACE, UNSTEADY, VEHICLE, align, coast, event_rates, manoeuvre
from cellfix.tracking.motion.seeding import draw_speeds
from cellfix.tracking.particles import EAST_MPS, MOVING, NORTH_MPS, STATIC, Particles
from cellfix.tracking.parts import Hints, Motion, Places
from cellfix.tracking.vector_math import Column
from cellfix.tracking.world import World, ground_around


@lru_cache(maxsize=4)
def _rates(modes: tuple[params.Dynamics, ...], overdue_s: float, buildings: bool) -> Floats:
    return np.array([event_rates(mode, overdue_s, buildings) for mode in modes])


class Manoeuvring(Motion):
    """Each particle walks or rides. Headings follow the world's walls and routes, where it has any."""

    def __init__(self, world: World, vehicle_share: float) -> None:
        self.world, self._modes = world, (params.WALK, params.DRIVE)
        self._paces = tuple(
            (mode.pace_mps, mode.pace_spread, mode.noise_spread, mode.longest_slip_s) for mode in self._modes
        )
        self._noises = [(mode.along_mps, mode.across_mps, mode.wander_m, mode.settle_rate) for mode in self._modes]
        self.vehicle_share = self._new_vehicle_share = vehicle_share

    def attach(self, particles: Particles) -> None:
        self._rows = particles.add_rows(OWN_ROWS)

    def reframe(self, particles: Particles) -> None:
        self._ground = ground_around(self.world, particles.frame)

    def reversed(self) -> Self:
        """The backward pass starts as the forward one ended."""
        self._new_vehicle_share = min(
            max(self.vehicle_share, params.VEHICLE_SHARES["walk"]), params.VEHICLE_SHARES["drive"]
        )
        return self

    def seed(self, particles: Particles, state: Column, places: Places) -> None:
        count, random, own = state.shape[1], particles.random, state[self._rows]
        heading = np.asarray(random.uniform(0, 2 * np.pi, count))
        if len(self._ground.direction):
            street = self._ground.direction[squares(*places.position_m)]
            along = (street != NO_DIRECTION) & (random.random(count) < params.ALONG_STREET_SHARE)
            either_way = street + np.pi * random.integers(2, size=count) + random.normal(0, 0.02, count)
            heading = np.where(along, either_way, heading)
        own[VEHICLE] = riding = random.random(count) < self._new_vehicle_share
        speed_mps = np.choose(riding, [draw_speeds(mode, count, random) for mode in self._modes])
        spread = np.choose(riding, [mode.noise_spread for mode in self._modes])
        own[UNSTEADY] = np.exp(spread * random.normal(size=count))
        state[MOVING] = random.random(count) > params.STOPPED_SHARE
        state[STATIC] = (state[MOVING] == 0) & (random.random(count) < params.STATIC_SHARE)
        own[PACE] = speed_mps = np.where(state[MOVING] == 0, np.minimum(speed_mps, 2), speed_mps)
        state[EAST_MPS], state[NORTH_MPS] = speed_mps * np.sin(heading), speed_mps * np.cos(heading)

    def predict(self, particles: Particles, step_s: float, hints: Hints) -> None:
        state, own, ground = particles.state, particles.state[self._rows], self._ground
        rates = _rates(self._modes, max(hints.static_s - params.USUAL_STOP_S, 0), len(ground.depth_m) > 0)
        rasters = ground.depth_m, ground.direction
        vehicles = manoeuvre(state, own, step_s, rates, self._paces, *rasters, particles.index, particles.key())
        share = self.vehicle_share = vehicles / particles.count
        self._new_vehicle_share = min(max(share, params.LEAST_SHARE_IN_SEARCH), 1 - params.LEAST_SHARE_IN_SEARCH)
        if len(ground.direction):
            on_foot, on_wheels = params.ALIGN_RATES
            aligned = (on_foot + share * (on_wheels - on_foot)) * step_s
            align(state, aligned, ground.direction, particles.index, particles.scratch, particles.key())
        coast(state, own, step_s, *self._noises, particles.key())
