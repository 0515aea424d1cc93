"""The cloud of weighted particles: normalising, resampling and summarising it."""

import math
from random import Random
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy import uint32 as u32
from numpy import uint64 as u64
from numpy.typing import NDArray

from cellfix.compiled import borrowing, borrowing_kernel
from cellfix.site.frame import LocalFrame
from cellfix.tracking.vector_math import Column, Indices, exp, peak_of

# The rows that every state has. A stopped particle keeps its velocity, to go on with; MOVING is 0 meanwhile.
# STATIC is 1 for a stop during which the device does not move at all, so that its radio channel stays the same.
EAST, NORTH, EAST_MPS, NORTH_MPS, MOVING, STATIC = range(6)
KINEMATIC_ROWS = 4
BASE_ROWS = 6
_SAMPLE = 512
_MEDIAN_STEPS, _MODE_STEPS = 3, 7
_MEAN_M = 1e9  # stands for infinity, which compiled loops do not know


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
    static_share: float

    def after(self, time_s: float, radius_m: float | None = None) -> Summary:
        """Carried on at its mean velocity, and with another radius if given."""
        east_m, north_m, east_mps, north_mps, east_m2, cross_m2, north_m2, own_m, speed_mps, static_share = self
        east_m, north_m = east_m + time_s * east_mps, north_m + time_s * north_mps
        radius_m = own_m if radius_m is None else radius_m
        return Summary(
            east_m, north_m, east_mps, north_mps, east_m2, cross_m2, north_m2, radius_m, speed_mps, static_share
        )


class Particles:
    """Float32 rows in a frame that travels with them, their random numbers, and the scratch space that a step needs.

    Measurements add to `log_weight`. `weight` is its normalised form as of the last call to `normalise`, which is
    before the present time's measurements. Resampling replaces the arrays and may change `count`, so keep neither.
    """

    def __init__(
        self,
        count: int,
        frame: LocalFrame,
        time_s: float,
        random: np.random.Generator,
        seed: int,
        time_sign: float = 1.0,
    ) -> None:
        self.frame, self.random = frame, random
        self.time_sign = time_sign  # -1 when times, and so velocities, are negated for a backward pass
        self.time_s = self.updated_s = time_s  # of the state, and of the last measurement used
        self.predicted = Summary(*[0.0] * len(Summary._fields))  # before the present time's measurements
        self.state = np.zeros((BASE_ROWS, count), f32)
        self._keys = Random(seed)
        self._allocate(count, BASE_ROWS)

    def _allocate(self, count: int, rows: int) -> None:
        self.count = count
        self.log_weight = np.zeros(count, f32)
        self.weight = np.full(count, 1 / count, f32)
        self.index = np.zeros(count + 1, u32)
        self.scratch = np.zeros((5, count), f32)
        self._spare = np.zeros((rows, count), f32)
        self._sample: tuple[Column, Column] | None = None

    def key(self) -> int:
        """A key for a compiled loop's random numbers."""
        return self._keys.getrandbits(32)

    def sample(self) -> tuple[Column, Column]:
        """The base rows and weight of a few particles before the present time's measurements: enough for a mean."""
        if self._sample is None:
            count = min(_SAMPLE, self.count)
            self._sample = np.empty((BASE_ROWS, count), f32), np.empty(count, f32)
            _take_sample(self.state, self.weight, *self._sample)
        return self._sample

    def distance_m(self, lat: float, lon: float) -> float:
        """From the predicted position."""
        east_m, north_m = self.frame.to_local(lat, lon)
        return math.hypot(east_m - self.predicted.east_m, north_m - self.predicted.north_m)

    def speeds_mps(self) -> Column:
        """Each one's, which is 0 while it is stopped."""
        east_mps, north_mps = self.state[EAST_MPS], self.state[NORTH_MPS]
        return np.asarray(self.state[MOVING] * np.sqrt(east_mps * east_mps + north_mps * north_mps))

    def add_rows(self, count: int) -> slice:
        """Extend the state with rows of zeros, which resampling will carry along."""
        self.state = np.concatenate([self.state, np.zeros((count, self.count), f32)])
        self._spare, self._sample = self.state.copy(), None
        return slice(len(self.state) - count, len(self.state))

    def overwrite(self, which: NDArray[np.intp], state: Column) -> None:
        """Give these particles a new state."""
        self.state[:, which] = state
        self._spare[:] = self.state

    def move_frame(self, frame: LocalFrame) -> None:
        """Carry positions and velocities over to a frame with another origin."""
        state, origin = self.state, complex(*self.frame.to_local(frame.lat, frame.lon))
        turn = np.exp(1j * np.radians(self.frame.north_deg(frame.lat, frame.lon)))
        position = (state[EAST] + 1j * state[NORTH].astype(float) - origin) * turn
        velocity = (state[EAST_MPS] + 1j * state[NORTH_MPS]) * turn
        state[:KINEMATIC_ROWS] = position.real, position.imag, velocity.real, velocity.imag
        self.frame, self._sample = frame, None

    def normalise(self) -> float:
        """Refresh `weight`, and return the effective share of the particles."""
        self._sample = None
        return normalise(self.log_weight, self.weight) / self.count

    def resample(self, stops: bool = True, count: int | None = None, exponent: float = 1.0) -> None:
        """Resample systematically by `weight`, to another `count` if given.

        With an `exponent` below 1, copies go by that power of the weight and keep the rest of it, so that unlikely
        places are not left empty. Without `stops`, MOVING and STATIC must not vary by particle.
        """
        state, weight, log_weight = self.state, self.weight, self.log_weight
        if exponent < 1:
            normalise(exponent * log_weight, weight)
        if resized := (count := count or self.count) != self.count:
            self._allocate(count, len(state))
        first_row = MOVING if stops or resized else BASE_ROWS
        draw(state, weight, self._keys.random(), self.index, self._spare, first_row)
        self.state, self._spare = self._spare, self._spare.copy() if resized else state
        if exponent < 1:
            self.log_weight = (1 - exponent) * log_weight.take(self.index[:-1])
            self.normalise()
        else:
            self.log_weight.fill(0)
            self.weight.fill(1 / self.count)

    def summarise(self, log_weight: Column, median_near_m: float, seeks_mode: bool = False) -> Summary:
        """About the geometric median, which treats particles this near as a mean would. The cloud stays as it is.

        `seeks_mode` goes on from there to the place of least mean log distance, which a far tail does not pull on.
        """
        normalise(log_weight, self.scratch[0])
        near_m = min(median_near_m, _MEAN_M)
        return Summary(*summarise(self.state, self.scratch[0], near_m, seeks_mode, self.scratch[1]))


@borrowing_kernel
def normalise(log_weight: Column, weight: Column) -> f32:
    """Fill `weight`, summing to 1, and return the effective number of particles."""
    peak = peak_of(log_weight)
    total, squares = f32(0), f32(0)
    for i in range(len(weight)):
        value = exp(max(log_weight[i] - peak, f32(-30)))
        weight[i] = value
        total += value
        squares += value * value
    for i in range(len(weight)):
        weight[i] *= f32(1) / total
    return total * total / squares


@borrowing_kernel
def _take_sample(state: Column, weight: Column, sample: Column, sample_weight: Column) -> None:
    every, total = u32(len(weight) // len(sample_weight)), f32(0)
    for i in range(len(sample_weight)):
        for row in range(BASE_ROWS):  # unrolled
            sample[row, i] = state[row, u32(i) * every]
        sample_weight[i] = weight[u32(i) * every]
        total += sample_weight[i]
    for i in range(len(sample_weight)):
        sample_weight[i] /= total


@borrowing_kernel
def draw(state: Column, weight: Column, offset: float, index: Indices, drawn: Column, rest_from: int) -> None:
    """Fill `drawn` [row, count] with a systematic sample of the columns of `state`: its kinematic rows, and
    those from `rest_from` on.
    """
    count = drawn.shape[1]
    for slot in range(count):
        index[slot] = 0
    # Each particle marks its first slot, over the marks of those that got none. Fixed point keeps the sum quick.
    scale, reached, last = f32(count * 2.0**32), u64((1 - offset) * (2.0**32 - 1)), u64(count)
    for i in range(len(weight)):
        index[min(reached >> u64(32), last)] = i
        reached += u64(np.int64(weight[i] * scale))
    parent = u32(0)
    for slot in range(count):
        parent = max(parent, index[slot])
        index[slot] = parent
        for row in range(KINEMATIC_ROWS):  # unrolled
            drawn[row, slot] = state[row, parent]
    for row in range(rest_from, len(drawn)):
        source, target = state[row], drawn[row]
        for slot in range(count):
            target[slot] = source[index[slot]]


@borrowing_kernel
def summarise(state: Column, weight: Column, near_m: float, seeks_mode: bool, squared: Column) -> tuple[f32, ...]:
    """The fields of Summary, for weights that sum to 1."""
    east, north, east_mps, north_mps = state[EAST], state[NORTH], state[EAST_MPS], state[NORTH_MPS]
    moving, static = state[MOVING], state[STATIC]
    x = y = x_mps = y_mps = speed = static_share = f32(0)
    for i in range(len(weight)):
        x += weight[i] * east[i]
        y += weight[i] * north[i]
        x_mps += weight[i] * moving[i] * east_mps[i]
        y_mps += weight[i] * moving[i] * north_mps[i]
        speed += weight[i] * moving[i] * np.sqrt(east_mps[i] * east_mps[i] + north_mps[i] * north_mps[i])
        static_share += weight[i] * static[i]
    for step in range(_MEDIAN_STEPS + seeks_mode * _MODE_STEPS if near_m < _MEAN_M else 0):  # Weiszfeld's iteration
        pull_x = pull_y = pull = f32(0)
        for i in range(len(weight)):
            dx, dy = east[i] - x, north[i] - y
            away_m2 = dx * dx + dy * dy + f32(near_m * near_m)
            share = weight[i] / (np.sqrt(away_m2) if step < _MEDIAN_STEPS else away_m2)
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
    return x, y, x_mps, y_mps, xx, xy, yy, f32(radius), speed, static_share


@borrowing
def _quantile95(values: Column, weight: Column, mean: f32) -> f32:
    """Bisect on a log scale. By Markov's inequality the answer is at most 20 times the mean."""
    low, high = mean * f32(0.02), mean * f32(20)
    for _ in range(8):
        middle, above = np.sqrt(low * high), f32(0)
        for i in range(len(weight)):
            above += weight[i] * f32(values[i] > middle)
        low, high = (middle, high) if above > 0.05 else (low, middle)
    return np.sqrt(low * high)
