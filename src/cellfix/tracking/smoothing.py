"""Two-filter smoothing: the same filter runs backward in time, and the two clouds are multiplied."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import kernel
from cellfix.site.frame import LocalFrame
from cellfix.tracking import params
from cellfix.tracking.filter import Estimate, Filter
from cellfix.tracking.integrity import radius_factor
from cellfix.tracking.model import Scales
from cellfix.tracking.particles import (
    BASE_ROWS,
    EAST_MPS,
    KINEMATIC_ROWS,
    MOVING,
    NORTH,
    NORTH_MPS,
    Summary,
    draw,
    normalise,
    summarise,
)
from cellfix.tracking.parts import Places
from cellfix.tracking.vector_math import Column

_SAMPLE = 512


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
    sample[EAST_MPS : NORTH_MPS + 1] *= sample[MOVING]
    sample[: NORTH + 1] += min(estimate.time_s - particles.time_s, 1) * sample[EAST_MPS : NORTH_MPS + 1]
    hints = tracker.hints(particles)
    return Knot(estimate, sample, radius_factor(hints.correlation), hints.unchecked_bias_m)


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
    later.sample[EAST_MPS : NORTH_MPS + 1] *= -1
    later.sample[: NORTH + 1] += np.array(first.frame.to_local(second.frame.lat, second.frame.lon), f32)[:, None]

    both = np.concatenate([earlier.sample, later.sample], axis=1)
    precision = sum(np.linalg.inv(_covariance(side.summary)) for side in (first, second))
    kernel_m2 = params.PRODUCT_KERNEL_WIDTH**2 * 2 * np.linalg.inv(precision)
    whiten = np.linalg.cholesky(np.linalg.inv(kernel_m2 + scales.product_least_width_m**2 * np.eye(2))).T
    speed_mps = min(first.summary.speed_mps, second.summary.speed_mps)
    width_mps = max(scales.product_velocity_width_mps, params.PRODUCT_VELOCITY_WIDTH * speed_mps)
    velocity = both[EAST_MPS:KINEMATIC_ROWS] / width_mps
    weight = _overlap(np.concatenate([whiten @ both[: NORTH + 1], velocity]).astype(f32))
    summary = Summary(*summarise(both, weight, min(scales.median_near_m, scales.lost_radius_m), np.empty_like(weight)))
    radius_m = scales.smoothed_radius * earlier.radius_factor * summary.radius95_m
    radius_m = math.hypot(radius_m, min(earlier.bias_m, later.bias_m))
    status = "tracking" if "tracking" in (first.status, second.status) else "coasting"
    status = "lost" if radius_m > scales.lost_radius_m else status
    return Estimate(first.time_s, first.frame, summary._replace(radius95_m=radius_m), status)


def _covariance(cloud: Summary) -> np.ndarray:
    return np.array([[cloud.east_m2, cloud.cross_m2], [cloud.cross_m2, cloud.north_m2]]) + (
        0.01 + 1e-4 * cloud.radius95_m**2
    ) * np.eye(2)


@kernel
def _overlap(scaled: Column) -> Column:
    """Weigh each half's particles by the other half's density there. Heavy tails bridge clouds that barely meet."""
    weight = np.zeros(2 * _SAMPLE, f32)
    x, y, x_mps, y_mps = scaled[0, _SAMPLE:], scaled[1, _SAMPLE:], scaled[2, _SAMPLE:], scaled[3, _SAMPLE:]
    other = np.zeros(_SAMPLE, f32)
    for i in range(_SAMPLE):
        total, own_x, own_y, own_x_mps, own_y_mps = f32(0), scaled[0, i], scaled[1, i], scaled[2, i], scaled[3, i]
        for j in range(_SAMPLE):
            apart = f32(1) + ((x[j] - own_x) * (x[j] - own_x) + (y[j] - own_y) * (y[j] - own_y)) * f32(1 / 6)
            unlike = f32(1) + (
                (x_mps[j] - own_x_mps) * (x_mps[j] - own_x_mps) + (y_mps[j] - own_y_mps) * (y_mps[j] - own_y_mps)
            ) * f32(1 / 4)
            near = f32(1) / (apart * apart * apart) + f32(1e-9)
            pair = near * (f32(1) / (unlike * unlike) + f32(params.PRODUCT_ANY_VELOCITY))
            total += pair
            other[j] += pair
        weight[i] = total
    total = f32(0)
    for j in range(_SAMPLE):
        weight[_SAMPLE + j] = other[j]
        total += other[j]
    for i in range(2 * _SAMPLE):
        weight[i] /= f32(2) * total
    return weight
