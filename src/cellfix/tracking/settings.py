"""The filter's settings. Algorithm 1 of mm-NOLOC is one preset, and the default method another."""

from dataclasses import dataclass, replace

from cellfix.errors import InputError
from cellfix.tracking.motion import DRIVE, WALK, Motion

_STRIDE_M = 0.9  # the travel over which a smoother gathers reports


@dataclass(frozen=True)
class Settings:
    """`as_published` takes every report as independent, uses the first fix alone and knows no buildings or routes."""

    motion: Motion
    particles: int = 12288
    resample_below: float = 0.5  # effective share of the particles
    as_published: bool = False
    drift_scale: float = 2.0  # times the variance of a receiver's drift, which has heavier tails than its model
    stride_s: float = 0.0  # reports this soon after a step are gathered, and weighed without another

    @property
    def knot_s(self) -> float:
        """The time between smoothed estimates."""
        return 4 * (self.motion.step_s or 0.2)

    def for_smoothing(self) -> "Settings":
        """A product of two clouds needs both their tails, and would count a receiver's drift twice."""
        if self.as_published:
            return self
        particles, stride_s = self.particles * 5 // 2, _STRIDE_M / self.motion.pace_mps
        return replace(self, particles=particles, drift_scale=2 * self.drift_scale, stride_s=stride_s)


def algorithm_1(motion: Motion, noise_mps: float, wander_m: float, particles: int = 5000) -> Settings:
    """Constant velocity with Gaussian noise, resampled at every step."""
    steady = Motion(motion.pace_mps, motion.pace_spread, motion.top_speed_mps, noise_mps, noise_mps, wander_m, step_s=0)
    return Settings(steady, particles, resample_below=2, as_published=True)


PRESETS = {
    ("default", "walk"): Settings(WALK),
    ("default", "drive"): Settings(DRIVE),
    ("mm-noloc", "walk"): algorithm_1(WALK, noise_mps=0.2, wander_m=1.5),
    ("mm-noloc", "drive"): algorithm_1(DRIVE, noise_mps=2.0, wander_m=1.5),
}


def check_seed(seed: int) -> int:
    """The seed, if it is one."""
    if seed < 0:
        raise InputError(f"a seed must be 0 or more, not {seed}")
    return int(seed)


def preset(method: str, motion: str) -> Settings:
    """The settings behind `--method` and `--motion`."""
    if (method, motion) not in PRESETS:
        raise InputError(f"method {method!r} with motion {motion!r}: choose default or mm-noloc, and walk or drive")
    return PRESETS[method, motion]
