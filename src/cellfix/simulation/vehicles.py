"""The speed of a traveller who rides for part of the way."""

import numpy as np

from cellfix.site.frame import Floats


def ride(
    time_s: Floats, walking_mps: Floats, riding_mps: Floats, between: tuple[float, float], acceleration_mps2: float
) -> Floats:
    """The riding speed between two shares of the time, and the walking one otherwise, within an acceleration."""
    share = time_s / time_s[-1]
    wanted_mps = np.where((between[0] <= share) & (share <= between[1]), riding_mps, walking_mps)
    gained_mps = acceleration_mps2 * time_s
    after_slow = np.minimum.accumulate(wanted_mps - gained_mps) + gained_mps
    before_slow = np.minimum.accumulate((wanted_mps + gained_mps)[::-1])[::-1] - gained_mps
    return np.minimum(after_slow, before_slow)
