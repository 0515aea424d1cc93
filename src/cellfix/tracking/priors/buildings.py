"""Devices keep out of buildings."""

from numpy import float32 as f32

from cellfix.compiled import borrowing_kernel
from cellfix.tracking import params
from cellfix.tracking.findings import Finding
from cellfix.tracking.ground import depth_at, square
from cellfix.tracking.particles import EAST, NORTH, Particles
from cellfix.tracking.parts import Prior
from cellfix.tracking.vector_math import Column, Indices
from cellfix.tracking.world import World, ground_around


class BuildingPrior(Prior):
    """A particle pays for entering a footprint, and then little more, since it may be an arcade or be gone."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._inside_s = 0.0  # how long the cloud has been in a footprint
        self._passed: list[Finding] = []

    def attach(self, particles: Particles) -> None:
        self._row = particles.add_rows(1).start  # what each has paid

    def reframe(self, particles: Particles) -> None:
        self._ground = ground_around(self.world, particles.frame)

    def weigh(self, particles: Particles, step_s: float, travelled_m: float) -> None:
        if len(depth_m := self._ground.depth_m):
            prices = params.INDOOR_PENALTY_PER_S * step_s, params.COVERED_PENALTY_PER_S * step_s, params.WALL_LOG_ODDS
            scratch = particles.index, particles.scratch[0]
            _weigh(particles.state, self._row, particles.log_weight, *scratch, depth_m, prices)
            self._note_passage(particles, step_s)

    def findings(self) -> list[Finding]:
        return self._passed

    def _note_passage(self, particles: Particles, step_s: float) -> None:
        cloud = particles.predicted
        if depth_at(self._ground, cloud.east_m, cloud.north_m) < params.INDOOR_DEPTH_M:
            self._inside_s = 0.0
        elif not self._passed:
            self._inside_s += step_s * (particles.weight @ (particles.state[self._row] > 0) > params.NAMED_ABOVE)
            if self._inside_s > params.NAMED_PASSAGE_S:
                text = "the device went through a footprint, which may be an open roof or be gone"
                self._passed = [Finding("footprint", text, particles.time_s - self._inside_s)]


@borrowing_kernel
def _weigh(
    state: Column,
    row: int,
    log_weight: Column,
    index: Indices,
    inside: Column,
    depth_m: Column,
    prices: tuple[float, float, float],
) -> None:
    """Particles just inside a wall pay less."""
    east, north, paid = state[EAST], state[NORTH], state[row]
    entering, covered, most = f32(prices[0]), f32(prices[1]), f32(prices[2])
    for i in range(len(paid)):
        index[i] = square(east[i], north[i])
    for i in range(len(paid)):
        inside[i] = depth_m[index[i]]
    for i in range(len(paid)):
        share = min(max(inside[i], f32(0)) * f32(1 / params.INDOOR_DEPTH_M), f32(1))
        price = min(entering * share, most - paid[i])
        log_weight[i] -= price + covered * share
        paid[i] = paid[i] + price if share > 0 else f32(0)
