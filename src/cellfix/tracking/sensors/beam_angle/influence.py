"""Any one site may be listed in the wrong place, so however long it is heard, it cannot rule a path out alone.

A path's likelihood is about the larger of two: that with the site as listed, and the small chance that it is not times
what a well-placed path gets. So each particle sums a site's log likelihood, and is weighed by that sum down to a floor.
"""

from numpy import float32 as f32

from cellfix.compiled import borrowing_kernel
from cellfix.tracking import params
from cellfix.tracking.particles import STATIC, Particles
from cellfix.tracking.vector_math import Column, exp, log


class SiteInfluence:
    """Keeps those sums for a few sites. Where more are heard at once, they outvote a wrong one anyway."""

    def __init__(self, particles: Particles) -> None:
        rows = particles.add_rows(params.BOUNDED_SITES)
        self._free = list(range(rows.start, rows.stop))
        self._rows: dict[int, int] = {}  # by site
        self._heard_s: dict[int, float] = {}

    def hear(self, particles: Particles, key: int) -> None:
        """Bound this site's influence from now on, if there is a row that is free or whose site has gone."""
        if key not in self._rows:
            if not self._free:
                oldest = min(self._heard_s, key=self._heard_s.__getitem__)
                if particles.time_s - self._heard_s[oldest] < params.SITE_IS_GONE_AFTER_S:
                    return
                del self._heard_s[oldest]
                self._free.append(self._rows.pop(oldest))
            self._rows[key] = self._free.pop()
            particles.state[self._rows[key]] = 0
        self._heard_s[key] = particles.time_s

    def weigh(self, particles: Particles, key: int, gain: Column | None, static_log_odds: float = 0.0) -> None:
        """Weigh each particle by the log likelihood of its place. That the device stands still needs no place."""
        if gain is not None:
            arrays = particles.state, particles.log_weight, particles.weight, gain
            _weigh(*arrays, self._rows.get(key, -1), static_log_odds, params.SITE_INFLUENCE_LOG_ODDS)


@borrowing_kernel
def _weigh(
    state: Column,
    log_weight: Column,
    weight: Column,
    gain: Column,
    row: int,
    static_log_odds: float,
    most_log_odds: float,
) -> None:
    """The sums in `row` are taken against the mean likelihood of the particles that still fit the site."""
    static, if_static = state[STATIC], f32(static_log_odds)
    if row >= 0:
        summed, floor, fitting, likelihood = state[row], f32(-most_log_odds), f32(0), f32(0)
        for i in range(len(gain)):
            share = weight[i] * (f32(1) if summed[i] > floor else f32(1e-3))
            fitting += share
            likelihood += share * exp(max(gain[i], f32(-30)))
        usual = log(likelihood / fitting)
        for i in range(len(gain)):
            before = max(summed[i], floor)
            summed[i] += gain[i] - usual
            gain[i] = max(summed[i], floor) - before
    for i in range(len(gain)):
        log_weight[i] += gain[i] + if_static * static[i]
