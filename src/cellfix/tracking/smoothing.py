"""Two-filter smoothing: the same filter runs backward in time, and the two clouds are multiplied."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from cellfix.tracking.filter import LOST_RADIUS_M, Estimate, Filter
from cellfix.tracking.measurements import Measurement
from cellfix.tracking.particles import (
    BASE_ROWS,
    EAST_MPS,
    KINEMATIC_ROWS,
    MOVING,
    NORTH,
    NORTH_MPS,
    ROUTE,
    Summary,
    draw,
    normalise,
    summarise,
)
from cellfix.tracking.persistence import Verdict
from cellfix.tracking.vector_math import Column, kernel

_SAMPLE = 512
_KERNEL_WIDTH = 0.5  # as a share of the clouds' joint spread
_VELOCITY_WIDTH = 0.04  # as a share of the usual pace
_UNBLUR = 0.86  # the kernel widens the product by about as much
_UNBLUR_ON_ROUTES = 0.94  # both filters lean on learned routes, which narrows it again
_START_SPREAD_M = 6.0

Judged = tuple[Measurement, Verdict | None]


class Knot(NamedTuple):
    """A filter's estimate at one time, with an evenly weighted sample of its particles."""

    estimate: Estimate
    sample: Column
    radius_scale: float
    taken: Sequence[Judged]  # since the knot before


def take_knot(tracker: Filter, estimate: Estimate, taken: Sequence[Judged] = (), without_routes: bool = False) -> Knot:
    """The filter as it stands, carried forward to the time of its estimate."""
    assert tracker.belief is not None
    cloud, sample = tracker.belief.cloud, np.empty((BASE_ROWS, _SAMPLE), f32)
    normalise(cloud.log_weight - cloud.state[ROUTE] if without_routes else cloud.log_weight, cloud.scratch[0])
    draw(cloud.state, cloud.scratch[0], 0.5, cloud.index, sample)
    sample[EAST_MPS : NORTH_MPS + 1] *= sample[MOVING]
    sample[: NORTH + 1] += min(estimate.time_s - tracker.time_s, 1) * sample[EAST_MPS : NORTH_MPS + 1]
    return Knot(estimate, sample, tracker.radius_scale, taken)


def smooth(forward: Filter, knots: Sequence[Knot], seed: int) -> Iterator[Estimate]:
    """Smoothed estimates at the knots, last first. `forward` made them, and has seen nothing later."""
    last = knots[-1].estimate
    backward = Filter(forward.world, forward.settings, seed, time_sign=-1.0)
    backward.hearing = forward.hearing.learned()
    # A start much wider than the forward cloud tells the product next to nothing twice.
    spread_m = min(max(_START_SPREAD_M, 1.5 * last.summary.radius95_m), 300)
    lat, lon = last.frame.place(last.summary.east_m, last.summary.north_m)
    backward.start_at(-last.time_s, lat, lon, spread_m**2 * np.eye(2))
    yield last
    for after, knot in pairwise(reversed(knots)):
        for measurement, verdict in reversed(after.taken):
            backward.absorb(measurement._replace(time_s=-measurement.time_s), verdict)
        later = backward.estimate(-knot.estimate.time_s)
        assert later is not None
        yield _combine(knot, take_knot(backward, later, without_routes=True), forward)


def _combine(earlier: Knot, later: Knot, forward: Filter) -> Estimate:
    first, second = earlier.estimate, later.estimate
    if (first.status == "lost") != (second.status == "lost"):
        sure, lost = (second, first) if first.status == "lost" else (first, second)
        if lost.summary.radius95_m > 4 * sure.summary.radius95_m:
            sign = 1 if sure is first else -1
            summary = sure.summary._replace(
                east_mps=sign * sure.summary.east_mps, north_mps=sign * sure.summary.north_mps
            )
            return Estimate(first.time_s, sure.frame, summary, sure.status)
    if first.status == second.status == "lost" and min(first.summary.radius95_m, second.summary.radius95_m) > 300:
        return first
    later.sample[EAST_MPS : NORTH_MPS + 1] *= -1
    later.sample[: NORTH + 1] += np.array(first.frame.to_local(second.frame.lat, second.frame.lon), f32)[:, None]

    both = np.concatenate([earlier.sample, later.sample], axis=1)
    precision = sum(np.linalg.inv(_covariance(side.summary)) for side in (first, second))
    whiten = np.linalg.cholesky(np.linalg.inv(_KERNEL_WIDTH**2 * 2 * np.linalg.inv(precision) + 0.05 * np.eye(2))).T
    width_mps = _VELOCITY_WIDTH * forward.settings.motion.pace_mps
    scaled = np.concatenate([whiten @ both[: NORTH + 1], both[EAST_MPS:KINEMATIC_ROWS] / width_mps]).astype(f32)
    weight = _overlap(scaled)
    summary = Summary(*summarise(both, weight, True, np.empty_like(weight)))
    on_routes = forward.belief is not None and len(forward.belief.around.ground.route) > 0
    radius_m = (_UNBLUR_ON_ROUTES if on_routes else _UNBLUR) * earlier.radius_scale * summary.radius95_m
    status = (
        "lost"
        if radius_m > LOST_RADIUS_M
        else "tracking"
        if "tracking" in (first.status, second.status)
        else "coasting"
    )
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
            pair = near * (f32(1) / (unlike * unlike) + f32(0.01))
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
