"""The likelihood of a position fix, whose error may drift slowly and may be an outlier."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import kernel
from cellfix.site.frame import Floats
from cellfix.tracking import params
from cellfix.tracking.particles import EAST, EAST_MPS, MOVING, NORTH, NORTH_MPS, Particles
from cellfix.tracking.sensors.position.error_model import ErrorEstimator, ErrorModel
from cellfix.tracking.vector_math import Column, exp, log, normal_pair


@dataclass(eq=False)
class Receiver:
    """One receiver. Its error, in units of the stated one, is white noise plus a drift that each particle estimates."""

    row: int = -1  # of the drift in the state
    time_s: float = -math.inf
    started_cloud: bool = False
    drift_variance: float = 1.0  # the particles' remaining doubt about the drift, as a share of all of it
    errors: ErrorEstimator = field(default_factory=ErrorEstimator)

    def weigh(
        self,
        particles: Particles,
        time_s: float,
        place_m: Floats,
        covariance_m2: Floats,
        model: ErrorModel,
    ) -> float:
        """Weigh and nudge the particles. Returns the chance that the fix is an inlier."""
        (white, drift_s), spread = model, particles.predicted
        root = np.linalg.cholesky(covariance_m2 + 1e-4 * np.eye(2))
        whiten = np.linalg.inv(root)
        if self.row < 0:
            self.row = particles.add_rows(2).start
            if self.started_cloud and time_s - self.time_s < params.FIX_START_MEMORY_S:
                # The cloud was drawn around this receiver's last fix, at the origin, so each particle implies a drift.
                began_m = (
                    particles.state[: NORTH + 1]
                    - (time_s - self.time_s) * particles.state[MOVING] * particles.state[EAST_MPS : NORTH_MPS + 1]
                )
                particles.state[self.row :], self.drift_variance = (white - 1) * whiten @ began_m, white
        kept = math.exp(-(time_s - self.time_s) / drift_s)
        self.time_s = time_s
        self.drift_variance = 1 - kept**2 * (1 - self.drift_variance)
        drift = (1 - white) * self.drift_variance

        # Whiten by the stated covariance, then turn so that the kernel's covariance is diagonal too.
        cloud_m2 = np.array([[spread.east_m2, spread.cross_m2], [spread.cross_m2, spread.north_m2]])
        width, turn = np.linalg.eigh(params.FIX_KERNEL_WIDTH**2 * whiten @ cloud_m2 @ whiten.T)
        outlier_density = (
            params.FIX_OUTLIER_SHARE * np.linalg.det(root) / (params.FIX_OUTLIER_SPREAD_M**2 + 25 * np.linalg.det(root))
        )
        inlier = _weigh(
            particles.state,
            particles.state[self.row : self.row + 2],
            particles.log_weight,
            particles.weight,
            np.array([place_m, np.maximum(width, 0), *whiten, *turn.T, *(root @ turn)], f32),
            (kept, drift, white, outlier_density),
            particles.key(),
        )
        self.drift_variance *= 1 - inlier * drift / (drift + white + float(width.mean()))
        return inlier


@kernel
def _weigh(
    state: Column,
    drifts: Column,
    log_weight: Column,
    weight: Column,
    geometry: Column,
    scalars: tuple[float, float, float, float],
    key: int,
) -> f32:
    """A Kalman update of each particle's position and drift, along the two axes in which they are independent."""
    x, y, width_a, width_b, w00, w01, w10, w11, t00, t01, t10, t11, r00, r01, r10, r11 = geometry.ravel()
    kept, drift, white, outlier = f32(scalars[0]), f32(scalars[1]), f32(scalars[2]), f32(scalars[3])
    total_a, total_b = width_a + drift + white, width_b + drift + white
    peak = f32(1 - params.FIX_OUTLIER_SHARE - params.FIX_WIDE_SHARE) / np.sqrt(total_a * total_b)
    gain_a, gain_b = width_a / total_a, width_b / total_b
    noise_a, noise_b = np.sqrt(width_a * (f32(1) - gain_a)) * gain_a, np.sqrt(width_b * (f32(1) - gain_b)) * gain_b
    steps = np.empty((2, len(weight)), f32)
    inlier, either = f32(0), f32(1e-30)
    for i in range(len(weight)):
        dx, dy = x - state[EAST, i], y - state[NORTH, i]
        u, v = w00 * dx + w01 * dy - kept * drifts[0, i], w10 * dx + w11 * dy - kept * drifts[1, i]
        steps[0, i], steps[1, i] = t00 * u + t01 * v, t10 * u + t11 * v
    trust = np.empty(len(weight), f32)
    for i in range(len(weight)):
        miss = steps[0, i] * steps[0, i] / total_a + steps[1, i] * steps[1, i] / total_b
        near = peak * exp(f32(-0.5) * miss)
        wide = peak * f32(params.FIX_WIDE_SHARE / 9) * exp(f32(-0.5 / 9) * miss)
        trust[i] = (near + wide / f32(9)) / (near + wide + outlier)
        log_weight[i] += log(near + wide + outlier)
        inlier += weight[i] * (near + wide)
        either += weight[i] * (near + wide + outlier)
    for i in range(len(weight)):
        a, b = trust[i] * steps[0, i] * drift / total_a, trust[i] * steps[1, i] * drift / total_b
        drifts[0, i] = kept * drifts[0, i] + t00 * a + t10 * b
        drifts[1, i] = kept * drifts[1, i] + t01 * a + t11 * b
    for i in range(len(weight)):
        first, second = normal_pair(key, 2 * i)
        a, b = trust[i] * (gain_a * steps[0, i] + noise_a * first), trust[i] * (gain_b * steps[1, i] + noise_b * second)
        state[EAST, i] += r00 * a + r01 * b
        state[NORTH, i] += r10 * a + r11 * b
    return inlier / either
