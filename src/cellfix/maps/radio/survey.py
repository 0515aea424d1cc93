"""All that a map is made from: new scans, and perhaps the tallies of an earlier map."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy.typing import NDArray
from scipy.spatial import KDTree

from cellfix.maps.radio.layer import Layer, Table, Tallies, group_places, join_tallies, make_layer, points_of, quadrant
from cellfix.maps.radio.paths import Points
from cellfix.maps.radio.routes import TRAVEL_M, steps_along, traffic_by_place
from cellfix.maps.radio.scans import Numbers, Scans
from cellfix.maps.radio.tally import RunJobs, in_turn, regroup, tally_scans
from cellfix.maps.radio.transmitters import Transmitters

EARLIER_GROUP = 2**31 - 1  # of an earlier map's places, which are never held out
_TILE_M = 1500.0
_SAMPLE_SCANS, _SAMPLE_REPORTS = 60_000, 400_000


class Earlier(NamedTuple):
    """An earlier map's local layer, with the present numbers of its transmitters."""

    place: Table
    tallies: Tallies
    traffic: Table  # empty with no routes

    def within(self, kept: NDArray[np.bool_]) -> Earlier:
        rows = self.tallies.take(kept[self.tallies.place])
        renumbered = rows._replace(place=(np.cumsum(kept, dtype=np.int32) - 1)[rows.place])
        return Earlier(self.place[kept], renumbered, self.traffic[kept] if len(self.traffic) else self.traffic)


NOTHING_EARLIER = Earlier(
    np.empty((0, 4), f32),
    Tallies(np.empty(0, np.int32), np.empty(0, np.int32), np.empty((0, 3), f32)),
    np.empty((0, 4), f32),
)


@dataclass(frozen=True, eq=False)
class Survey:
    scans: Scans
    transmitters: Transmitters
    earlier: Earlier = NOTHING_EARLIER

    @cached_property
    def place_m(self) -> Points:
        """Of each scan."""
        return self.scans.places_m()

    def only(self, chosen: NDArray[np.bool_]) -> Survey:
        return replace(self, scans=self.scans[chosen])

    def sample(self) -> Survey:
        """The tiles that most passes cross, as many as can be cross-validated in seconds."""
        scans = self.scans
        if len(scans) <= _SAMPLE_SCANS and len(scans.transmitter) <= _SAMPLE_REPORTS and not len(self.earlier.place):
            return self
        tiles, tile = np.unique(np.round(self.place_m / _TILE_M), return_inverse=True)
        passes = np.bincount(np.unique(tile.astype(np.int64) << 32 | scans.in_pass) >> 32)
        # Whole tiles first, and of the last one its first passes.
        order = np.argsort(np.argsort(np.argsort(-passes, kind="stable"))[tile], kind="stable")
        chosen = np.zeros(len(scans), bool)
        chosen[order[np.cumsum(np.diff(scans.start)[order]) <= _SAMPLE_REPORTS][:_SAMPLE_SCANS]] = True
        earlier = self.earlier.within(
            np.isin(np.round(points_of(self.earlier.place)[0] / _TILE_M), tiles[tile[chosen]])
        )
        return Survey(scans[chosen], self.transmitters, earlier)

    def covered(self, group: Numbers, within_m: float) -> NDArray[np.bool_]:
        """Which scans lie this near to a pass of another group, or to the earlier map."""
        steps, place_m = [steps_along([each], within_m / 2).place_m for each in self.scans.travelled()], self.place_m
        groups = [group[rows.start] for _, rows in self.scans.by_pass()]
        owner = np.repeat([*groups, -1], [*map(len, steps), len(self.earlier.place)])
        others_m, found = np.concatenate([*steps, points_of(self.earlier.place)[0]]), np.zeros(len(place_m), bool)
        # Two groups differ in some bit of their numbers, so a search for each bit and value meets every other group.
        for bit in range(int(group.max()).bit_length() + 1):
            for value in (0, 1):
                asking, tree = (group >> bit & 1 == value) & ~found, others_m[owner >> bit & 1 != value]
                distance_m = KDTree(_pairs(tree)).query(_pairs(place_m[asking]), distance_upper_bound=within_m)[0]
                found[asking] = distance_m < within_m
        return found

    def by_group(self, group: Numbers, spacing_m: float) -> tuple[Layer, Numbers]:
        """A layer in which no two groups of scans share a place, and each place's group."""
        group = np.concatenate([group, np.full(len(self.earlier.place), EARLIER_GROUP)])
        place_m, direction = self._points(spacing_m)
        places, place = group_places(place_m, direction, np.ones(len(group)), spacing_m, group)
        groups = np.empty(len(places), np.int32)
        groups[place] = group
        return make_layer(spacing_m, places, self._tallies(place, in_turn)), groups

    def tallied(self, spacing_m: float, routes: bool, run: RunJobs = in_turn) -> tuple[Layer, Table]:
        """The local layer and its traffic. With no `routes`, a place keeps the line of its street but not the way."""
        places, place, traffic = self._places(spacing_m, routes)
        return make_layer(spacing_m, places, self._tallies(place, run)), traffic

    def _places(self, spacing_m: float, routes: bool) -> tuple[Table, Numbers, Table]:
        """The places, those of the scans and of the earlier map, and the traffic."""
        steps, count, earlier = steps_along(self.scans.travelled(), spacing_m), len(self.scans), self.earlier
        place_m, direction = (
            np.concatenate(each, dtype=np.complex64) for each in zip(self._points(spacing_m), steps[:2], strict=True)
        )
        traffic = np.concatenate(
            [earlier.traffic if len(earlier.traffic) else np.zeros((len(earlier.place), 4), f32), steps.traffic]
        )
        del steps
        weight = np.concatenate([np.zeros(count), traffic[:, TRAVEL_M]]) + 1e-4 * spacing_m
        if not routes:
            direction = np.where(quadrant(direction) < 2, direction, -direction)
        places, place = group_places(place_m, direction, weight, spacing_m)
        traffic = traffic_by_place(traffic, place[count:], len(places)) if routes else traffic[:0]
        return places, place[: count + len(earlier.place)].copy(), traffic

    def _points(self, spacing_m: float) -> tuple[Points, Points]:
        place_m, direction = points_of(self.earlier.place)
        return np.concatenate([self.place_m, place_m]), np.concatenate(
            [self.scans.directions(2 * spacing_m), direction]
        )

    def _tallies(self, place: Numbers, run: RunJobs) -> Tallies:
        new = tally_scans(self.scans, place[: len(self.scans)], run) if len(self.scans) else NOTHING_EARLIER.tallies
        if not len(self.earlier.place):
            return new
        old = self.earlier.tallies
        both = join_tallies([new, old._replace(place=place[len(self.scans) :][old.place])])
        return regroup(both, np.arange(place.max() + 1, dtype=np.int32))


def _pairs(place_m: Points) -> NDArray[np.float64]:
    return np.stack([place_m.real, place_m.imag], axis=-1)
