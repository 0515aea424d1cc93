"""Noticing that the cloud is in the wrong place, and looking for the right one."""

from dataclasses import dataclass

import numpy as np

from cellfix.site.frame import Floats
from cellfix.tracking.belief import Belief
from cellfix.tracking.particles import EAST, NORTH

WARNS_ABOVE = 5.0
SEARCH_SPREAD_M = 20.0
_SEARCHES_ABOVE = 9.0


@dataclass(eq=False)
class Doubt:
    """A cumulative-sum test of the measurements against chance."""

    log_odds: float = 0.0
    distance_m: float = 0.0  # how far away the measurements that raised it put the device

    def add(self, log_odds: float, distance_m: float) -> None:
        """Take evidence that the cloud is wrong, or with negative odds that it is right."""
        self.log_odds = min(max(self.log_odds + log_odds, 0), 2 * _SEARCHES_ABOVE)
        if log_odds > 0:
            self.distance_m = max(self.distance_m, distance_m)
        elif self.log_odds == 0:
            self.distance_m = 0

    @property
    def warns(self) -> bool:
        return self.log_odds > WARNS_ABOVE

    @property
    def calls_for_search(self) -> bool:
        return self.log_odds > _SEARCHES_ABOVE


def search(belief: Belief, suggested_m: Floats) -> None:
    """Keep some of the cloud in case the alarm is false, spread some, and put the rest where it is suggested."""
    cloud, random = belief.cloud, belief.random
    spread = random.choice(cloud.count, (cloud.count - suggested_m.shape[1]) // 2)
    nearby_m = cloud.state[[EAST, NORTH]][:, spread] + random.normal(0, SEARCH_SPREAD_M, (2, len(spread)))
    belief.scatter(np.concatenate([suggested_m, nearby_m], axis=1))
