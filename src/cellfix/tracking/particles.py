"""The cloud of weighted particles: normalising, resampling and summarising it."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy import uint32 as u32
from numpy import uint64 as u64
from numpy.typing import NDArray

from cellfix.tracking.vector_math import Column, Indices, exp, kernel

# Rows of the state. A stopped particle keeps its velocity, to go on with; MOVING is 0 meanwhile.
# FROZEN is 1 for a stop during which the beams do not change. ROUTE is the route prior already in the weight.
# PACE is the speed that a walker returns to. UNSTEADY scales the noise about it, so that each walker's is learned.
EAST, NORTH, EAST_MPS, NORTH_MPS, MOVING, FROZEN, UNSTEADY, PACE, ROUTE = range(9)
KINEMATIC_ROWS = 4
BASE_ROWS = 9
_SAMPLE = 512
_MEAN_WITHIN_M = 2.0  # the geometric median treats particles this near as a mean would


class Summary(NamedTuple):
    """A cloud in numbers, in its own frame. The spread is measured about the position given here."""

    east_m: float
    north_m: float
    east_mps: float
    north_mps: float
    east_m2: float
    cross_m2: float
    north_m2: float
    radius95_m: float
    speed_mps: float  # the particles' mean speed, which is above zero even if their headings cancel
    frozen_share: float

    def after(self, time_s: float) -> "Summary":
        """Carried on at its mean velocity."""
        return Summary(self.east_m + time_s * self.east_mps, self.north_m + time_s * self.north_mps, *self[2:])


class Cloud:
    """Float32 rows, and all the scratch space that a step needs.

    Measurements add to `log_weight`. `weight` is its normalised form as of the last call to `normalise`.
    `sample` is a few of the particles as of the last call to `take_sample`, which are enough for an expected value.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self.state = np.zeros((BASE_ROWS, count), f32)
        self.log_weight = np.zeros(count, f32)
        self.weight = np.full(count, 1 / count, f32)
        self.index = np.zeros(count + 1, u32)
        self.scratch = np.zeros((2, count), f32)
        self.sample = np.zeros((MOVING + 1, min(_SAMPLE, count)), f32)
        self.sample_weight = np.zeros(self.sample.shape[1], f32)
        self._spare = self.state.copy()

    def take_sample(self) -> None:
        """Refresh `sample` and `sample_weight`, which sums to 1."""
        _take_sample(self.state, self.weight, self.sample, self.sample_weight)

    def add_rows(self, count: int) -> int:
        """Extend the state with zeros, and return the first new row."""
        self.state = np.concatenate([self.state, np.zeros((count, self.count), f32)])
        self._spare = self.state.copy()
        return len(self.state) - count

    def overwrite(self, particles: NDArray[np.intp], state: Column) -> None:
        """Give these particles a new state."""
        self.state[:, particles] = state
        self._spare[:] = self.state

    def normalise(self) -> float:
        """Refresh `weight`, and return the effective share of the particles."""
        return normalise(self.log_weight, self.weight) / self.count

    def resample(self, offset: float, rows: int | None = None) -> None:
        """Resample systematically by `weight`, given a uniform draw. Rows after `rows` must not vary by particle."""
        draw(self.state[:rows], self.weight, offset, self.index, self._spare[:rows])
        self.state, self._spare = self._spare, self.state
        self.log_weight.fill(0)
        self.weight.fill(1 / self.count)

    def summarise(self, median: bool) -> Summary:
        """The weighted mean, or the geometric median. The cloud stays as it is."""
        normalise(self.log_weight, self.scratch[0])
        return Summary(*summarise(self.state, self.scratch[0], median, self.scratch[1]))


@kernel
def normalise(log_weight: Column, weight: Column) -> f32:
    """Fill `weight`, summing to 1, and return the effective number of particles."""
    peak = _largest(log_weight)
    total, squares = f32(0), f32(0)
    for i in range(len(weight)):
        value = exp(max(log_weight[i] - peak, f32(-30)))
        weight[i] = value
        total += value
        squares += value * value
    for i in range(len(weight)):
        weight[i] *= f32(1) / total
    return total * total / squares


@kernel
def _take_sample(state: Column, weight: Column, sample: Column, sample_weight: Column) -> None:
    every = len(weight) // len(sample_weight)
    for row in range(len(sample)):
        for i in range(len(sample_weight)):
            sample[row, i] = state[row, i * every]
    for i in range(len(sample_weight)):
        sample_weight[i] = weight[i * every]
    sample_weight *= f32(1) / sample_weight.sum()


@kernel
def _largest(values: Column) -> f32:
    # Integer maxima vectorise, and float ones do not. Rounding costs nothing here.
    peak = np.int32(-(2**31))
    for i in range(len(values)):
        peak = max(peak, np.int32(values[i]))
    return f32(peak)


@kernel
def draw(state: Column, weight: Column, offset: float, index: Indices, drawn: Column) -> None:
    """Fill `drawn` [row, count] with a systematic sample of the columns of `state`."""
    count = drawn.shape[1]
    for slot in range(count):
        index[slot] = 0
    # Each particle marks its first slot, over the marks of those that got none. Fixed point keeps the sum quick.
    scale, reached, last = f32(count * 2.0**32), u64((1 - offset) * (2.0**32 - 1)), u64(count)
    shares = np.empty(len(weight), u64)
    for i in range(len(weight)):
        shares[i] = np.int64(weight[i] * scale)
    for i in range(len(weight)):
        index[min(reached >> u64(32), last)] = i
        reached += shares[i]
    parent = u32(0)
    for slot in range(count):
        parent = max(parent, index[slot])
        index[slot] = parent
        for row in range(KINEMATIC_ROWS):  # unrolled
            drawn[row, slot] = state[row, parent]
    for row in range(KINEMATIC_ROWS, len(drawn)):
        source, target = state[row], drawn[row]
        for slot in range(count):
            target[slot] = source[index[slot]]


@kernel
def summarise(state: Column, weight: Column, median: bool, squared: Column) -> tuple[f32, ...]:
    """The fields of Summary, for weights that sum to 1."""
    east, north, east_mps, north_mps = state[EAST], state[NORTH], state[EAST_MPS], state[NORTH_MPS]
    moving, frozen = state[MOVING], state[FROZEN]
    x = y = x_mps = y_mps = speed = frozen_share = f32(0)
    for i in range(len(weight)):
        x += weight[i] * east[i]
        y += weight[i] * north[i]
        x_mps += weight[i] * moving[i] * east_mps[i]
        y_mps += weight[i] * moving[i] * north_mps[i]
        speed += weight[i] * moving[i] * np.sqrt(east_mps[i] * east_mps[i] + north_mps[i] * north_mps[i])
        frozen_share += weight[i] * frozen[i]
    for _ in range(3 if median else 0):  # Weiszfeld's iteration
        pull_x = pull_y = pull = f32(0)
        for i in range(len(weight)):
            dx, dy = east[i] - x, north[i] - y
            share = weight[i] / np.sqrt(dx * dx + dy * dy + f32(_MEAN_WITHIN_M**2))
            pull_x += share * dx
            pull_y += share * dy
            pull += share
        x, y = x + pull_x / pull, y + pull_y / pull
    xx = xy = yy = f32(0)
    for i in range(len(weight)):
        dx, dy = east[i] - x, north[i] - y
        xx += weight[i] * dx * dx
        xy += weight[i] * dx * dy
        yy += weight[i] * dy * dy
        squared[i] = dx * dx + dy * dy
    radius = np.sqrt(_quantile95(squared, weight, xx + yy))
    return x, y, x_mps, y_mps, xx, xy, yy, f32(radius), speed, frozen_share


@kernel
def _quantile95(values: Column, weight: Column, mean: f32) -> f32:
    """Bisect on a log scale. By Markov's inequality the answer is at most 20 times the mean."""
    low, high = mean * f32(0.02), mean * f32(20)
    for _ in range(8):
        middle, above = np.sqrt(low * high), f32(0)
        for i in range(len(weight)):
            above += weight[i] * f32(values[i] > middle)
        low, high = (middle, high) if above > 0.05 else (low, middle)
    return np.sqrt(low * high)
