"""Velocities for new particles."""

import numpy as np

from cellfix.site.frame import Floats
from cellfix.tracking import params


def draw_speeds(dynamics: params.Dynamics, count: int, random: np.random.Generator) -> Floats:
    """Mostly about the usual pace."""
    speed_mps = dynamics.pace_mps * np.exp(dynamics.pace_spread * random.normal(size=count))
    fast = random.random(count) < params.FAST_SHARE
    return np.where(fast, random.uniform(0, dynamics.top_speed_mps, count), speed_mps)
