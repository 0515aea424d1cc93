"""Where to start, or start again, from beams alone when their PCIs are used at several sites."""

from dataclasses import dataclass, field

import numpy as np

from cellfix.site.frame import bearing_and_distance
from cellfix.tracking import params
from cellfix.tracking.measurements import Beam
from cellfix.tracking.world import World

_SAME_SITE_M = 30.0
_MOST_PCIS = 8


@dataclass(eq=False)
class SiteResolver:
    """Looks for the one place that has all the PCIs heard lately."""

    world: World
    _heard_s: dict[tuple[int, int], float] = field(default_factory=dict)
    _answers: dict[tuple[int, int], tuple[int, int] | None] = field(default_factory=dict)

    def find(self, beam: Beam) -> tuple[int, int] | None:
        """The row of the beam's cell and how many other PCIs bear it out, or None while that is ambiguous."""
        key = (beam.pci, beam.arfcn)
        if beam.time_s - self._heard_s.pop(key, -np.inf) > params.NEIGHBOUR_MEMORY_S:
            recent = [item for item in self._heard_s.items() if beam.time_s - item[1] <= params.NEIGHBOUR_MEMORY_S]
            self._heard_s, self._answers = dict(recent[-_MOST_PCIS:]), {}
        if key not in self._answers:
            self._answers[key] = self._settle(key)
        self._heard_s[key] = beam.time_s
        return self._answers[key]

    def _settle(self, key: tuple[int, int]) -> tuple[int, int] | None:
        cells, rows = self.world.cells, self.world.candidates(*key)[0]
        assert cells is not None

        def distances_m(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return bearing_and_distance(
                cells.lat[first, None], cells.lon[first, None], cells.lat[second], cells.lon[second]
            )[1]

        votes = np.zeros(len(rows), int)
        for other in self._heard_s:
            if other[0] != key[0]:
                votes += (distances_m(rows, self.world.candidates(*other)[0]) < params.NEIGHBOUR_SITES_M).any(1)
        best = rows[votes == votes.max()]
        return (int(best[0]), int(votes.max())) if distances_m(best[:1], best).max() < _SAME_SITE_M else None
