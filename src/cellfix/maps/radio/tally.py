"""From scans to layers."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy import float32 as f32

from cellfix.maps.radio.layer import (
    NO_POWER,
    SQUARES_PER_BLOCK,
    WEIGHT,
    Layer,
    Tallies,
    group_places,
    join_tallies,
    make_layer,
    merge_tallies,
    points_of,
    tallies_of,
)
from cellfix.maps.radio.scans import Numbers, Scans

RunJobs = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]]], Iterable[Any]]
REGIONAL_SPACING = SQUARES_PER_BLOCK  # the regional layer's squares, in those of the local one
_SCANS_PER_TILE = 20_000


def in_turn(function: Callable[..., Any], jobs: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
    return (function(*job) for job in jobs)


def tally_scans(scans: Scans, place: Numbers, run: RunJobs = in_turn) -> Tallies:
    """The merged tallies of scans whose places are given. Each tile of neighbouring places is one job."""
    run_of_carrier = np.unique(scans.in_pass.astype(np.int64) << 32 | scans.carrier, return_inverse=True)[1]
    visit = run_of_carrier << 32 | place
    _, in_visit, scans_in_visit = np.unique(visit, return_inverse=True, return_counts=True)
    weight, order = (1 / scans_in_visit).astype(f32)[in_visit], np.argsort(place, kind="stable")
    edges = np.unique([*np.searchsorted(place[order], place[order[::_SCANS_PER_TILE]]), len(order)])

    def tile(chosen: np.ndarray) -> tuple[Tallies]:
        sizes = np.diff(scans.start)[chosen]
        rows = np.arange(sizes.sum()) + np.repeat(scans.start[chosen] - np.cumsum(sizes) + sizes, sizes)
        scan = np.concatenate([chosen, np.repeat(chosen, sizes)])
        rsrp_dbm = np.concatenate(
            [np.full(len(chosen), NO_POWER, f32), np.nan_to_num(scans.rsrp_dbm[rows], nan=NO_POWER)]
        )
        tally = np.stack([weight[scan], rsrp_dbm, np.zeros(len(scan), f32)], axis=-1)
        return (Tallies(place[scan], np.concatenate([scans.carrier[chosen], scans.transmitter[rows]]), tally),)

    return join_tallies(list(run(merge_tallies, (tile(order[start:stop]) for start, stop in pairwise(edges)))))


def regroup(rows: Tallies, place: Numbers, weight: float = 1.0) -> Tallies:
    """The tallies with each old place moved to a new one, merged a part at a time to bound the memory."""
    moved = place[rows.place]
    order = np.argsort(moved, kind="stable").astype(np.int32)
    moved = moved[order]
    edges = np.unique([*np.searchsorted(moved, moved[:: 10 * _SCANS_PER_TILE]), len(order)])
    parts = (rows.take(order[start:stop])._replace(place=moved[start:stop]) for start, stop in pairwise(edges))
    merged = join_tallies([merge_tallies(part) for part in parts])
    merged.tally[:, WEIGHT] *= weight
    return merged


def regional_layer(local: Layer, *apart: Numbers) -> tuple[Layer, Numbers]:
    """The same survey in much larger squares, and each local place's place there."""
    spacing_m, place_m = REGIONAL_SPACING * local.spacing_m, points_of(local.place)[0]
    ones = np.ones(len(place_m))
    place, parent = group_places(place_m, ones.astype(complex), ones, spacing_m, *apart)
    return make_layer(spacing_m, place, regroup(tallies_of(local), parent, 1 / REGIONAL_SPACING)), parent
