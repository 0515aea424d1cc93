"""How a receiver's error behaves in time, judged from its fixes alone."""

import math
from collections import deque
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from cellfix.site.frame import Floats
from cellfix.tracking import params

_METRES_PER_DEGREE = 111_200.0
_CHI2_MEDIAN = 2 * math.log(2)

Point = tuple[float, float, float]  # time, latitude and longitude


class ErrorModel(NamedTuple):
    """The stated variance is white noise plus a drift, which forgets itself over `drift_s`."""

    white_share: float
    drift_s: float

    def widened(self, covariance_m2: Floats, drift_scale: float) -> tuple[Floats, ErrorModel]:
        """The covariance and its model, with the drift's variance scaled."""
        total = self.white_share + drift_scale * (1 - self.white_share)
        return total * covariance_m2, ErrorModel(self.white_share / total, self.drift_s)


@dataclass(eq=False)
class ErrorEstimator:
    """Sees how far fixes lie off the line between their neighbours: the next ones, and those some seconds away."""

    recent: deque[Point] = field(default_factory=lambda: deque(maxlen=128))
    jitter: deque[float] = field(default_factory=lambda: deque([0.7] * 3, maxlen=100))
    sway: deque[float] = field(default_factory=lambda: deque([0.0] * 10, maxlen=200))

    def estimate(self, fix: Point, variance_m2: float, along_mps: float) -> ErrorModel:
        """Note a fix. `along_mps` is the motion's own noise, which bends the line too."""
        recent = self.recent
        recent.append(fix)
        if len(recent) > 2 and fix[0] - recent[-3][0] < params.DRIFT_LONGEST_SPAN_S:
            self.jitter.append(_off_line_m2(recent[-3], recent[-2], fix) / variance_m2)
        steps = range(2, (len(recent) + 1) // 2)
        back = next((back for back in steps if fix[0] - recent[-1 - back][0] >= params.DRIFT_LAG_S - 0.01), 0)
        steady = along_mps**2 * params.DRIFT_LAG_S**3 < 0.3 * variance_m2
        if back and steady and fix[0] - recent[-1 - 2 * back][0] < params.DRIFT_LONGEST_SPAN_S:
            self.sway.append(_off_line_m2(recent[-1 - 2 * back], recent[-1 - back], fix) / variance_m2)
        white = min(max(median(self.jitter) / _CHI2_MEDIAN, params.WHITE_SHARE[0]), params.WHITE_SHARE[1])
        # A drift that keeps the share ρ over the lag adds 1 − 4ρ/3 + ρ²/3 of its variance.
        added = min(max(median(self.sway) / _CHI2_MEDIAN - white, 1e-3) / (1 - white), 0.9)
        drift_s = -params.DRIFT_LAG_S / math.log(2 - math.sqrt(1 + 3 * added))
        return ErrorModel(white, min(max(drift_s, params.DRIFT_S[0]), params.DRIFT_S[1]))


def _off_line_m2(before: Point, middle: Point, after: Point) -> float:
    """Scaled so that white noise gives its own variance on each axis."""
    share = (middle[0] - before[0]) / (after[0] - before[0])
    north_deg, east_deg = (middle[axis] - before[axis] - share * (after[axis] - before[axis]) for axis in (1, 2))
    off_m2 = _METRES_PER_DEGREE**2 * (north_deg**2 + (east_deg * math.cos(math.radians(middle[1]))) ** 2)
    return off_m2 / (1 + share**2 + (1 - share) ** 2)
