"""A radio map summed into squares, whichever way they were travelled."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from cellfix.maps.radio.layer import EAST, MEAN, NO_POWER, NORTH, WEIGHT, tallies_of
from cellfix.maps.radio.map import RadioMap
from cellfix.maps.radio.routes import TRAVEL_M
from cellfix.site.frame import Floats

MAX_SQUARES = 40_000
MAX_TALLIES = 1_500_000  # pairs of a square and a transmitter
_SAME_GROUND_SQUARES = 4  # passes this near to each other inform each other


class SurveyGrid(NamedTuple):
    spacing_m: float
    place_m: Floats  # [square, (east, north)]
    travel_m: Floats | None  # through each square; None if the map has no routes
    tallies: pl.DataFrame  # square, carrier, transmitter, power (dBm), and the share of scans that heard it
    scanned: pl.DataFrame  # square and carrier


def survey_grid(radio: RadioMap) -> SurveyGrid:
    """At the map's own spacing, doubled until the squares are within the limits."""
    rows, spacing_m = tallies_of(radio.local), radio.local.spacing_m
    place_m, weight = radio.local.place[:, [EAST, NORTH]].astype(float), rows.tally[:, WEIGHT]
    measured = weight * (rows.tally[:, MEAN] > NO_POWER)
    sums = pl.DataFrame(
        {"transmitter": rows.transmitter, "weight": weight, "measured": measured, "dbm": measured * rows.tally[:, MEAN]}
    )
    while True:
        square = square_numbers(place_m, spacing_m)
        if square.max() < MAX_SQUARES:
            sums_by_square = sums.with_columns(square=square[rows.place]).group_by("square", "transmitter").sum()
            if len(sums_by_square) <= MAX_TALLIES or square.max() < 4:
                break
        spacing_m *= 2
    carrier = radio.transmitters.carrier[sums_by_square["transmitter"].to_numpy()]
    tallies = sums_by_square.with_columns(carrier=carrier).select(
        "square",
        "carrier",
        "transmitter",
        power=(pl.col("dbm") / pl.col("measured")).fill_nan(None),
        share=pl.col("weight") / pl.col("weight").max().over("square", "carrier"),  # a carrier's row counts its scans
    )
    centre_m = np.stack([np.bincount(square, axis) for axis in place_m.T], axis=-1) / np.bincount(square)[:, None]
    travel_m = np.bincount(square, radio.traffic[:, TRAVEL_M]).astype(float) if len(radio.traffic) else None
    tallies, is_carrier = tallies.sort("square", "transmitter"), pl.col("transmitter") == pl.col("carrier")
    scanned = tallies.filter(is_carrier).select("square", "carrier")
    return SurveyGrid(spacing_m, centre_m, travel_m, tallies.filter(~is_carrier), scanned)


def square_numbers(place_m: Floats, spacing_m: float) -> NDArray[np.intp]:
    """From 0, and the same for places in one square."""
    east, north = np.floor(place_m / spacing_m).astype(np.int64).T
    return np.unique((east << 32) + north, return_inverse=True)[1]


def passes_and_stretches(grid: SurveyGrid, travel_m: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """How often each square's ground was passed; and for ground passed once, a number that it shares with its stretch.

    A pass is a diameter's length of travel within a circle round the square. Other ground has the number -1.
    """
    radius_m, tree = _SAME_GROUND_SQUARES * grid.spacing_m, KDTree(grid.place_m)
    pairs = tree.sparse_distance_matrix(tree, radius_m, output_type="ndarray")
    near = csr_array((np.ones(len(pairs)), (pairs["i"], pairs["j"])))
    passes = np.maximum(np.round(near @ travel_m / (2 * radius_m)), 1)
    once, stretch = np.flatnonzero(passes == 1), np.full(len(passes), -1)
    stretch[once] = connected_components(near[once][:, once], directed=False)[1]
    return passes, stretch
