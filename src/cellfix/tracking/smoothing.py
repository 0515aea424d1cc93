"""Two-filter smoothing: the same filter runs backward in time, and the two clouds are multiplied."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import add
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import borrowing_kernel
from cellfix.site.frame import LocalFrame
from cellfix.tracking import params
from cellfix.tracking.filter import Estimate, Filter
from cellfix.tracking.integrity import radius_factor
from cellfix.tracking.model import Scales
from cellfix.tracking.particles import (
    BASE_ROWS,
    EAST,
    EAST_MPS,
    MOVING,
    NORTH,
    NORTH_MPS,
    Summary,
    draw,
    normalise,
    summarise,
)
from cellfix.tracking.parts import Places
from cellfix.tracking.vector_math import Column, stack_zeros, total

_SAMPLE = 512
_BOTH = 2 * _SAMPLE


class Knot(NamedTuple):
    """A filter's estimate at one time, with an evenly weighted sample of its particles."""

    estimate: Estimate
    sample: Column
    radius_factor: float
    bias_m: float


def take_knot(tracker: Filter, estimate: Estimate) -> Knot:
    """The filter as it stands, carried forward to the time of its estimate."""
    particles, sample = tracker.particles, np.empty((BASE_ROWS, _SAMPLE), f32)
    assert particles is not None
    log_weight = tracker.log_weight(particles)
    for part in tracker.model.parts if particles.time_sign < 0 else ():
        if (log_prior := part.log_prior(particles)) is not None:
            log_weight = log_weight - log_prior
    normalise(log_weight, particles.scratch[0])
    draw(particles.state, particles.scratch[0], 0.5, particles.index, sample, MOVING)
    _carry_on(sample, min(estimate.time_s - particles.time_s, 1.0))
    hints = tracker.hints(particles)
    return Knot(estimate, sample, radius_factor(hints.correlation) * hints.smoothed_widening, hints.unchecked_bias_m)


def smooth(forward: Filter, knots: Sequence[Knot]) -> Iterator[Estimate]:
    """Smoothed estimates at the knots, last first. `forward` made and recorded them, and has seen nothing later."""
    last, scales = knots[-1].estimate, forward.model.scales
    backward = Filter(forward.model.reversed(), forward.seed + 1, time_sign=-1.0)
    # A start much wider than the forward cloud tells the product next to nothing twice.
    least_m, most_m = scales.backward_start_m
    spread_m = min(max(least_m, params.BACKWARD_START_RADII * last.summary.radius95_m), most_m)
    frame, random = LocalFrame(*last.frame.place(last.summary.east_m, last.summary.north_m)), backward.next_random()
    backward.start(-last.time_s, Places(frame, random.normal(0, spread_m, (2, scales.particles))), random)
    yield last
    replays = sorted(forward.replays or (), key=lambda replay: replay.time_s)
    for knot in knots[-2::-1]:
        while replays and replays[-1].time_s > knot.estimate.time_s:
            replay = replays.pop()
            backward.absorb(replay._replace(time_s=-replay.time_s))
        later = backward.estimate(-knot.estimate.time_s)
        yield _combine(knot, take_knot(backward, later), scales) if later else knot.estimate


def _combine(earlier: Knot, later: Knot, scales: Scales) -> Estimate:
    first, second = earlier.estimate, later.estimate
    if (first.status == "lost") != (second.status == "lost"):
        sure, lost = (second, first) if first.status == "lost" else (first, second)
        if lost.summary.radius95_m > params.ONE_SIDED_RADII * sure.summary.radius95_m:
            sign = 1 if sure is first else -1
            summary = sure.summary._replace(
                east_mps=sign * sure.summary.east_mps, north_mps=sign * sure.summary.north_mps
            )
            return Estimate(first.time_s, sure.frame, summary, sure.status)
    narrower_m = min(first.summary.radius95_m, second.summary.radius95_m)
    if first.status == second.status == "lost" and narrower_m > scales.backward_start_m[1]:
        return first

    speed_mps = min(first.summary.speed_mps, second.summary.speed_mps)
    width_mps = max(scales.product_velocity_width_mps, params.PRODUCT_VELOCITY_WIDTH * speed_mps)
    both, (weight, scratch) = np.concatenate([earlier.sample, later.sample], axis=1), np.empty((2, _BOTH), f32)
    whiten = _whitening(first.summary, second.summary, scales.product_least_width_m)
    _overlap(both, _origin_m(first.frame, second.frame), whiten, 1 / width_mps, weight)
    near_m = min(scales.median_near_m, scales.lost_radius_m)
    summary = Summary(*summarise(both, weight, near_m, scales.seeks_mode, scratch))
    radius_m = scales.smoothed_radius * earlier.radius_factor * summary.radius95_m
    radius_m = math.hypot(radius_m, min(earlier.bias_m, later.bias_m))
    status = "tracking" if "tracking" in (first.status, second.status) else "coasting"
    status = "lost" if radius_m > scales.lost_radius_m else status
    return Estimate(first.time_s, first.frame, summary.after(0, radius_m), status)


@lru_cache(maxsize=4)
def _origin_m(frame: LocalFrame, other: LocalFrame) -> tuple[float, ...]:
    return tuple(map(float, frame.to_local(other.lat, other.lon)))


def _inverse(east: float, cross: float, north: float, added: float = 0.0) -> tuple[float, float, float]:
    """Of a symmetric 2×2 matrix, after adding to its diagonal."""
    determinant = (east + added) * (north + added) - cross * cross
    return (north + added) / determinant, -cross / determinant, (east + added) / determinant


def _whitening(first: Summary, second: Summary, least_m: float) -> tuple[float, float, float]:
    """The upper triangle of the matrix that makes the product's kernel round, and of unit width."""
    precisions = [
        _inverse(cloud.east_m2, cloud.cross_m2, cloud.north_m2, 0.01 + 1e-4 * cloud.radius95_m**2)
        for cloud in (first, second)
    ]
    joint_m2 = _inverse(*map(add, *precisions, strict=True))
    east, cross, north = (2 * params.PRODUCT_KERNEL_WIDTH**2 * each for each in joint_m2)
    east, cross, north = _inverse(east, cross, north, least_m**2)
    return east**0.5, cross / east**0.5, max(north - cross * cross / east, 0) ** 0.5


@borrowing_kernel
def _carry_on(sample: Column, ahead_s: float) -> None:
    """Also gives the stopped particles no velocity."""
    for axis in range(2):
        for i in range(_SAMPLE):
            sample[EAST_MPS + axis, i] *= sample[MOVING, i]
            sample[EAST + axis, i] += f32(ahead_s) * sample[EAST_MPS + axis, i]


@borrowing_kernel
def _overlap(
    both: Column, origin_m: tuple[float, ...], whiten: tuple[float, float, float], per_mps: float, weight: Column
) -> None:
    """Weigh each half's particles by the other half's density there. Heavy tails bridge clouds that barely meet.

    The second half is the backward filter's, and is first brought to the frame and the direction of the other.
    """
    for axis in range(2):
        for j in range(_SAMPLE, _BOTH):
            both[EAST + axis, j] += origin_m[axis]
            both[EAST_MPS + axis, j] = -both[EAST_MPS + axis, j]
    x, y, x_mps, y_mps = stack_zeros(_BOTH), stack_zeros(_BOTH), stack_zeros(_BOTH), stack_zeros(_BOTH)
    for i in range(_BOTH):
        x[i], y[i] = whiten[0] * both[EAST, i] + whiten[1] * both[NORTH, i], whiten[2] * both[NORTH, i]
        x_mps[i], y_mps[i] = per_mps * both[EAST_MPS, i], per_mps * both[NORTH_MPS, i]
    density = stack_zeros(_BOTH)
    for i in range(_SAMPLE):
        own, own_x, own_y, own_x_mps, own_y_mps = f32(0), x[i], y[i], x_mps[i], y_mps[i]
        for j in range(_SAMPLE, _BOTH):
            dx, dy, dx_mps, dy_mps = x[j] - own_x, y[j] - own_y, x_mps[j] - own_x_mps, y_mps[j] - own_y_mps
            apart = min(f32(1) + (dx * dx + dy * dy) * f32(1 / 6), f32(1e3))
            unlike = f32(1) + (dx_mps * dx_mps + dy_mps * dy_mps) * f32(1 / 4)
            unlike *= unlike
            pair = (f32(1) + f32(params.PRODUCT_ANY_VELOCITY) * unlike) / (apart * apart * apart * unlike)
            own += pair
            density[j] += pair
        density[i] = own
    whole = total(density)
    for i in range(_BOTH):
        weight[i] = density[i] / whole
