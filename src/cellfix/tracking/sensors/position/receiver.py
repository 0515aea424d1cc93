"""The likelihood of a position fix, whose error may drift slowly, be an outlier, or be in a spell of faults."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import borrowing_kernel
from cellfix.site.frame import Floats
from cellfix.tracking import params
from cellfix.tracking.particles import EAST, EAST_MPS, MOVING, NORTH, NORTH_MPS, Particles
from cellfix.tracking.sensors.position.error_model import ErrorEstimator, ErrorModel
from cellfix.tracking.vector_math import Column, exp, log, normal_pair, uniform


class FaultModel(NamedTuple):
    """A faulty receiver's fixes follow a track of their own, which each particle may take to be so or not."""

    starts: float = 0.0  # the chance, since the last fix
    ends: float = 1.0
    goes_on: float = 1.0  # the likelihood of a fix that carries on from the last, over a sound receiver's
    continuous: bool = False  # whether this one does


SOUND = FaultModel()


@dataclass(eq=False)
class Receiver:
    """One receiver. Its error, in units of the stated one, is white noise plus a drift that each particle estimates."""

    row: int = -1  # of the drift in the state, followed by 1 where the receiver is taken to be faulty
    time_s: float = -math.inf
    started_cloud: bool = False
    drift_variance: float = 1.0  # the particles' remaining doubt about the drift, as a share of all of it
    errors: ErrorEstimator = field(default_factory=ErrorEstimator)

    def fault_row(self, particles: Particles) -> int:
        if self.row < 0:
            self.row = particles.add_rows(3).start
        return self.row + 2

    def weigh(
        self,
        particles: Particles,
        time_s: float,
        place_m: Floats,
        covariance_m2: Floats,
        model: ErrorModel,
        fault: FaultModel = SOUND,
    ) -> tuple[float, float]:
        """Weigh and nudge the particles. Returns the chances that the fix is an inlier and that it is faulty."""
        (white, drift_s), spread = model, particles.predicted
        root = np.linalg.cholesky(covariance_m2 + 1e-4 * np.eye(2))
        whiten = np.linalg.inv(root)
        if self.row < 0:
            self.fault_row(particles)
            if self.started_cloud and time_s - self.time_s < params.FIX_START_MEMORY_S:
                # The cloud was drawn around this receiver's last fix, at the origin, so each particle implies a drift.
                began_m = (
                    particles.state[: NORTH + 1]
                    - (time_s - self.time_s) * particles.state[MOVING] * particles.state[EAST_MPS : NORTH_MPS + 1]
                )
                particles.state[self.row : self.row + 2], self.drift_variance = (white - 1) * whiten @ began_m, white
        kept = math.exp(-(time_s - self.time_s) / drift_s)
        self.time_s = time_s
        self.drift_variance = 1 - kept**2 * (1 - self.drift_variance)
        drift = (1 - white) * self.drift_variance

        # Whiten by the stated covariance, then turn so that the kernel's covariance is diagonal too.
        cloud_m2 = np.array([[spread.east_m2, spread.cross_m2], [spread.cross_m2, spread.north_m2]])
        width, turn = np.linalg.eigh(params.FIX_KERNEL_WIDTH**2 * whiten @ cloud_m2 @ whiten.T)
        # A bad fix falls about the device, wherever in the cloud that is.
        area_m2 = root[0, 0] * root[1, 1]
        least_m2 = 25 * area_m2 + (spread.east_m2 + spread.north_m2) / 2
        outlier_density = params.FIX_OUTLIER_SHARE * area_m2 / (params.FIX_OUTLIER_SPREAD_M**2 + least_m2)
        fault_density = area_m2 / (params.FAULT_SPREAD_M**2 + least_m2)
        inlier, faulty = _weigh(
            particles.state,
            particles.state[self.row : self.row + 3],
            particles.log_weight,
            particles.weight,
            particles.scratch,
            tuple(np.concatenate([place_m, np.maximum(width, 0), *whiten, *turn.T, *(root @ turn)], dtype=f32)),
            (kept, drift, white, outlier_density, fault_density, params.FAULT_FIT),
            (*fault[:3], float(fault.continuous)),
            particles.key(),
        )
        self.drift_variance *= 1 - inlier * drift / (drift + white + float(width.mean()))
        return inlier, faulty


@borrowing_kernel
def _weigh(
    state: Column,
    own: Column,
    log_weight: Column,
    weight: Column,
    scratch: Column,
    geometry: tuple[f32, ...],
    scalars: tuple[float, ...],
    fault: tuple[float, ...],
    key: int,
) -> tuple[f32, f32]:
    """A Kalman update of each particle's position and drift, along the two axes in which they are independent."""
    x, y, width_a, width_b, w00, w01, w10, w11, t00, t01, t10, t11, r00, r01, r10, r11 = geometry
    kept, drift, white, outlier = f32(scalars[0]), f32(scalars[1]), f32(scalars[2]), f32(scalars[3])
    total_a, total_b = width_a + drift + white, width_b + drift + white
    peak = f32(1 - params.FIX_OUTLIER_SHARE - params.FIX_WIDE_SHARE) / np.sqrt(total_a * total_b)
    gain_a, gain_b = width_a / total_a, width_b / total_b
    noise_a, noise_b = np.sqrt(width_a * (f32(1) - gain_a)) * gain_a, np.sqrt(width_b * (f32(1) - gain_b)) * gain_b
    steps, trust, fit = scratch, scratch[2], scratch[3]
    faulty, starts, ends = own[2], f32(fault[0]), f32(fault[1])
    for i in range(len(weight)):
        dx, dy = x - state[EAST, i], y - state[NORTH, i]
        u, v = w00 * dx + w01 * dy - kept * own[0, i], w10 * dx + w11 * dy - kept * own[1, i]
        steps[0, i], steps[1, i] = t00 * u + t01 * v, t10 * u + t11 * v
    sound_fit, sound = f32(0), f32(1e-20)
    for i in range(len(weight)):
        miss = steps[0, i] * steps[0, i] / total_a + steps[1, i] * steps[1, i] / total_b
        near = peak * exp(f32(-0.5) * miss)
        wide = peak * f32(params.FIX_WIDE_SHARE / 9) * exp(f32(-0.5 / 9) * miss)
        fit[i], trust[i] = near + wide, (near + wide / f32(9)) / (near + wide + outlier)
        sound_fit += weight[i] * (f32(1) - faulty[i]) * fit[i]
        sound += weight[i] * (f32(1) - faulty[i])
    # Fixes that carry on are as likely for a faulty receiver as for a sound one, so other sensors must decide.
    anywhere = f32(scalars[4])
    if_faulty = f32(fault[2]) * max(sound_fit / sound, f32(scalars[5]) * peak) if fault[3] else anywhere
    coincidence = if_faulty / anywhere
    inlier, faulty_share, either = f32(0), f32(0), f32(1e-30)
    for i in range(len(weight)):
        to_sound = ends * coincidence if faulty[i] > 0 else f32(1) - starts
        as_sound = to_sound * (fit[i] + (f32(0) if faulty[i] > 0 else outlier))
        as_faulty = (f32(1) - ends if faulty[i] > 0 else starts) * if_faulty
        log_weight[i] += log(as_sound + as_faulty + f32(1e-30))
        inlier += weight[i] * to_sound * fit[i]
        faulty_share += weight[i] * as_faulty
        either += weight[i] * (as_sound + as_faulty)
        faulty[i] = f32(uniform(key, 2 * len(weight) + i) * (as_sound + as_faulty) < as_faulty)
        trust[i] *= f32(1) - faulty[i]
    for i in range(len(weight)):
        a, b = trust[i] * steps[0, i] * drift / total_a, trust[i] * steps[1, i] * drift / total_b
        own[0, i] = kept * own[0, i] + t00 * a + t10 * b
        own[1, i] = kept * own[1, i] + t01 * a + t11 * b
    for i in range(len(weight)):
        first, second = normal_pair(key, 2 * i)
        a, b = trust[i] * (gain_a * steps[0, i] + noise_a * first), trust[i] * (gain_b * steps[1, i] + noise_b * second)
        state[EAST, i] += r00 * a + r01 * b
        state[NORTH, i] += r10 * a + r11 * b
    return inlier / either, faulty_share / either
