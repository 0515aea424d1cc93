"""Do the measurements still agree with the model? The radius and the status."""

import math
from dataclasses import dataclass

from cellfix.tracking import params
from cellfix.tracking.model import Scales
from cellfix.tracking.parts import Evidence


@dataclass(eq=False)
class IntegrityMonitor:
    """A cumulative-sum test of the measurements against chance."""

    log_odds: float = 0.0  # for the cloud's being in the wrong place
    distance_m: float = 0.0  # how far away the measurements that raised them put the device
    _challenged_at: float = 0.0

    def add(self, evidence: Evidence) -> None:
        self.log_odds = min(max(self.log_odds + evidence.lost_log_odds, 0), 2 * params.SEARCH_LOG_ODDS)
        if evidence.lost_log_odds > 0:
            self.distance_m = max(self.distance_m, evidence.lost_distance_m)
        elif self.log_odds == 0:
            self.distance_m = 0

    @property
    def calls_for_search(self) -> bool:
        return self.log_odds > params.SEARCH_LOG_ODDS

    def challenge(self) -> float:
        """The weight to give new particles, if the odds have risen enough since the last were tried; or else 0."""
        if self.log_odds < self._challenged_at:
            self._challenged_at = self.log_odds
        if self.log_odds < self._challenged_at + params.CHALLENGE_LOG_ODDS:
            return 0.0
        self._challenged_at = self.log_odds
        return 1 / (1 + math.exp(params.EVEN_LOG_ODDS - self.log_odds))

    def assess(self, radius_m: float, silent_s: float, scales: Scales) -> tuple[float, str]:
        """The radius to state, given the cloud's, and the status."""
        if self.log_odds > params.ALERT_LOG_ODDS:
            return max(radius_m, self.distance_m), "lost"
        if (doubt := self.log_odds - params.WIDENS_ABOVE_LOG_ODDS) > 0:
            radius_m = math.hypot(radius_m, min(params.WIDENING_M * doubt, self.distance_m))
        if radius_m > scales.lost_radius_m or silent_s > scales.gives_up_after_s:
            return radius_m, "lost"
        return radius_m, "coasting" if silent_s > scales.coasts_after_s else "tracking"


def radius_factor(correlation: float) -> float:
    """Tempering allows for errors that go together, so a cloud is too wide where they do not."""
    return params.INDEPENDENT_RADIUS ** (1 - correlation) if correlation >= 0 else 1.0
