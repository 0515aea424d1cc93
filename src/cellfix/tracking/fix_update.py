"""The likelihood of a position fix, whose error may drift slowly and may be an outlier."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy import float32 as f32

from cellfix.site.frame import Floats
from cellfix.tracking.fix_error import ErrorJudge, ErrorModel
from cellfix.tracking.particles import EAST, EAST_MPS, MOVING, NORTH, NORTH_MPS, Cloud, Summary
from cellfix.tracking.vector_math import Column, exp, kernel, log, normal_pair

_START_MEMORY_S = 2.5
_OUTLIER_SHARE = 0.05
_OUTLIER_SPREAD_M = 80.0
_WIDE_SHARE = 0.05  # of fixes whose error is three times the stated one
_KERNEL_WIDTH = 0.15  # each particle stands for a Gaussian of this share of the cloud's spread


@dataclass(eq=False)
class FixSource:
    """One receiver. Its error, in units of the stated one, is white noise plus a drift that each particle estimates."""

    row: int = -1  # of the drift in the cloud's state
    time_s: float = -math.inf
    started_cloud: bool = False
    drift_variance: float = 1.0  # the particles' remaining doubt about the drift, as a share of all of it
    errors: ErrorJudge = field(default_factory=ErrorJudge)

    def weigh(
        self,
        cloud: Cloud,
        spread: Summary,
        time_s: float,
        place_m: Floats,
        covariance_m2: Floats,
        model: ErrorModel,
        key: int,
    ) -> float:
        """Weigh and nudge the particles. Returns the chance that the fix is sound."""
        white, drift_s = model
        root = np.linalg.cholesky(covariance_m2 + 1e-4 * np.eye(2))
        whiten = np.linalg.inv(root)
        if self.row < 0:
            self.row = cloud.add_rows(2)
            if self.started_cloud and time_s - self.time_s < _START_MEMORY_S:
                # The cloud was drawn around this receiver's last fix, at the origin, so each particle implies a drift.
                began_m = (
                    cloud.state[: NORTH + 1]
                    - (time_s - self.time_s) * cloud.state[MOVING] * cloud.state[EAST_MPS : NORTH_MPS + 1]
                )
                cloud.state[self.row :], self.drift_variance = (white - 1) * whiten @ began_m, white
        kept = math.exp(-(time_s - self.time_s) / drift_s)
        self.time_s = time_s
        self.drift_variance = 1 - kept**2 * (1 - self.drift_variance)
        drift = (1 - white) * self.drift_variance

        # Whiten by the stated covariance, then turn so that the kernel's covariance is diagonal too.
        cloud_m2 = np.array([[spread.east_m2, spread.cross_m2], [spread.cross_m2, spread.north_m2]])
        width, turn = np.linalg.eigh(_KERNEL_WIDTH**2 * whiten @ cloud_m2 @ whiten.T)
        outlier_density = _OUTLIER_SHARE * np.linalg.det(root) / (_OUTLIER_SPREAD_M**2 + 25 * np.linalg.det(root))
        sound = _weigh(
            cloud.state,
            cloud.state[self.row : self.row + 2],
            cloud.log_weight,
            cloud.weight,
            np.array([place_m, np.maximum(width, 0), *whiten, *turn.T, *(root @ turn)], f32),
            (kept, drift, white, outlier_density),
            key,
        )
        self.drift_variance *= 1 - sound * drift / (drift + white + float(width.mean()))
        return sound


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
    peak = f32(1 - _OUTLIER_SHARE - _WIDE_SHARE) / np.sqrt(total_a * total_b)
    gain_a, gain_b = width_a / total_a, width_b / total_b
    noise_a, noise_b = np.sqrt(width_a * (f32(1) - gain_a)) * gain_a, np.sqrt(width_b * (f32(1) - gain_b)) * gain_b
    steps = np.empty((2, len(weight)), f32)
    sound, either = f32(0), f32(1e-30)
    for i in range(len(weight)):
        dx, dy = x - state[EAST, i], y - state[NORTH, i]
        u, v = w00 * dx + w01 * dy - kept * drifts[0, i], w10 * dx + w11 * dy - kept * drifts[1, i]
        steps[0, i], steps[1, i] = t00 * u + t01 * v, t10 * u + t11 * v
    trust = np.empty(len(weight), f32)
    for i in range(len(weight)):
        miss = steps[0, i] * steps[0, i] / total_a + steps[1, i] * steps[1, i] / total_b
        near = peak * exp(f32(-0.5) * miss)
        wide = peak * f32(_WIDE_SHARE / 9) * exp(f32(-0.5 / 9) * miss)
        trust[i] = (near + wide / f32(9)) / (near + wide + outlier)
        log_weight[i] += log(near + wide + outlier)
        sound += weight[i] * (near + wide)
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
    return sound / either
