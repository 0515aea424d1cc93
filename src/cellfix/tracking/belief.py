"""One device's particles, in a frame that travels with them."""

import math
import random

import numpy as np
from numpy import float32 as f32

from cellfix.site.frame import Floats, LocalFrame
from cellfix.tracking import seeding
from cellfix.tracking.beam_update import PanelEvidence, add_scaled
from cellfix.tracking.ground import squares, weigh_buildings, weigh_routes
from cellfix.tracking.motion import align, coast, event_rates, manoeuvre
from cellfix.tracking.neighbourhood import MOVES_AFTER_M, Neighbourhood
from cellfix.tracking.particles import EAST, EAST_MPS, FROZEN, KINEMATIC_ROWS, NORTH, NORTH_MPS, Cloud, Summary
from cellfix.tracking.settings import Settings
from cellfix.tracking.world import World

_INDOOR_PENALTY_PER_S = 6.0  # in log weight
_FROZEN_SHARE = 0.75  # of stops, during which the beams do not change
_ROUTE_MEMORY_PER_M2 = 5.5  # times the squared width: the travel over which a device drifts across a route
_FIX_WANDER_M = 0.35  # fixes thin the cloud faster than beams do
_WIDE_WANDER = 0.008  # as a share of the radius


class Belief:
    """The cloud, its neighbourhood and its random numbers. `time_sign` is -1 when time runs backward."""

    def __init__(self, world: World, settings: Settings, frame: LocalFrame, seed: int, time_sign: float = 1.0) -> None:
        self.settings, self.time_sign = settings, time_sign
        self.cloud = Cloud(settings.particles)
        self.around = Neighbourhood(world, frame, not settings.as_published)
        self.random = np.random.default_rng(seed)
        self.evidence: dict[int, PanelEvidence] = {}  # by row of the cell sheet
        self._indoors = False
        self._keys = random.Random(seed)
        self.prior = Summary(*[0.0] * len(Summary._fields))  # before the present time's measurements

    def key(self) -> int:
        """A key for a compiled loop's random numbers."""
        return self._keys.getrandbits(32)

    def apply_evidence(self) -> None:
        """Weigh the particles by the reports that have been gathered."""
        for evidence in self.evidence.values():
            evidence.apply(self.cloud)
        self.evidence.clear()

    def summarise(self) -> Summary:
        """The cloud with all the evidence so far."""
        self.apply_evidence()
        return self.cloud.summarise(median=not self.settings.as_published)

    def scatter(self, positions_m: Floats) -> None:
        """Replace random particles with new ones at these positions [(east, north), particle]."""
        cloud = self.cloud
        self.apply_evidence()
        cloud.normalise()
        cloud.resample(self._keys.random())
        fresh = np.empty((len(cloud.state), positions_m.shape[1]), f32)
        seeding.set_moving(fresh, positions_m, self.settings.motion, self.around.ground, self.random)
        cloud.overwrite(self.random.permutation(cloud.count)[: fresh.shape[1]], fresh)
        self._weigh_ground(0.3, travelled_m=0)
        cloud.normalise()
        cloud.take_sample()
        self.prior = self.summarise()

    def predict(self, step_s: float, last: Summary, quiet_s: float, fix_reliance: float) -> None:
        """Resample if need be, and move on from the state that `last` sums up. `fix_reliance` runs from 0 to 1."""
        cloud, motion, plain = self.cloud, self.settings.motion, self.settings.as_published
        self.prior = last
        self._indoors = self._indoors and self._depth_m(last.east_m, last.north_m) > 0
        if math.hypot(last.east_m, last.north_m) > MOVES_AFTER_M:
            self.move_frame(LocalFrame(*self.around.frame.place(last.east_m, last.north_m)))
        if cloud.normalise() < self.settings.resample_below:
            cloud.resample(self._keys.random(), KINEMATIC_ROWS if plain else None)
        ground = self.around.ground
        if not plain:
            rates = event_rates(motion, quiet_s, len(ground.depth_m) > 0)
            manoeuvre(
                cloud.state,
                step_s,
                rates,
                motion.pace_mps,
                motion.pace_spread,
                motion.noise_spread,
                _FROZEN_SHARE,
                ground.depth_m,
                ground.direction,
                self.key(),
            )
            if len(ground.direction):
                align(cloud.state, motion.align_rate * step_s, ground.direction, self.key())
        # A wide cloud has few particles in each place, so their copies must part sooner.
        wander_m = (
            motion.wander_m
            if plain
            else max(motion.wander_m, _WIDE_WANDER * min(last.radius95_m, 100), _FIX_WANDER_M * fix_reliance)
        )
        coast(cloud.state, step_s, motion.along_mps, motion.across_mps, wander_m, motion.settle_rate, self.key())
        self._weigh_ground(step_s, last.speed_mps * step_s)
        if not plain:
            cloud.take_sample()
            self.prior = self.prior.after(step_s)

    def allow_indoors(self, place_m: Floats, covariance_m2: Floats) -> None:
        """Lift the ban on buildings if a fix is well inside one, until the estimate is outdoors again."""
        self._indoors |= self._depth_m(*place_m) > 1 + 2 * math.sqrt(np.trace(covariance_m2))

    def _depth_m(self, east_m: float, north_m: float) -> float:
        depth_m = self.around.ground.depth_m
        return float(depth_m[squares(np.array([east_m]), np.array([north_m]))[0]]) if len(depth_m) else 0.0

    def favour_frozen(self, log_odds: float) -> None:
        """Weigh for or against a stop during which the beams do not change."""
        add_scaled(self.cloud.log_weight, self.cloud.state[FROZEN], log_odds)

    def move_frame(self, frame: LocalFrame) -> None:
        """Carry the particles over to a frame with another origin."""
        self.apply_evidence()
        old, state = self.around.frame, self.cloud.state
        origin = complex(*old.to_local(frame.lat, frame.lon))
        turn = np.exp(1j * np.radians(old.north_deg(frame.lat, frame.lon)))
        position = (state[EAST] + 1j * state[NORTH].astype(float) - origin) * turn
        velocity = (state[EAST_MPS] + 1j * state[NORTH_MPS]) * turn
        state[:KINEMATIC_ROWS] = position.real, position.imag, velocity.real, velocity.imag
        self.around = Neighbourhood(self.around.world, frame, not self.settings.as_published)
        self.cloud.take_sample()
        self.prior = self.summarise()

    def _weigh_ground(self, step_s: float, travelled_m: float) -> None:
        cloud, ground = self.cloud, self.around.ground
        if len(ground.depth_m) and not self._indoors:
            weigh_buildings(cloud.state, cloud.log_weight, cloud.index, ground.depth_m, _INDOOR_PENALTY_PER_S * step_s)
        if len(ground.route):
            kept = math.exp(-travelled_m / (_ROUTE_MEMORY_PER_M2 * self.around.world.route_width_m**2))
            weigh_routes(cloud.state, cloud.log_weight, cloud.index, ground.route, kept, self.time_sign)
