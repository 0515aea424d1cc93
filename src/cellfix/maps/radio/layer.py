"""A survey tallied by place: how often each transmitter was heard there, and how strongly."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy.typing import NDArray

from cellfix.compiled import inlined, kernel
from cellfix.maps.radio.paths import Points
from cellfix.maps.radio.scans import Numbers

Table = NDArray[np.float32]
Keys = NDArray[np.int64]

EAST, NORTH, TO_EAST, TO_NORTH = range(4)  # columns of `place`: a position, and a unit vector of travel
WEIGHT, MEAN, VARIANCE = range(3)  # columns of `tally`
NO_POWER = -999.0  # compiled loops assume that there is no NaN
SQUARES_PER_BLOCK = 8  # along each side
_ROW = 1 << 26  # blocks in a row, which is more than go round the Earth


class Layer(NamedTuple):
    """Places, each the travel through one grid square in one of four directions, sorted by block of squares.

    The tallies of place n are the rows from `start[n]` to `start[n + 1]`, by transmitter. A pass through a place has
    the weight 1, however long it stayed.
    """

    spacing_m: float
    block: Keys
    place: Table
    start: Keys
    transmitter: Numbers
    tally: Table  # the mean power is in dBm, and NO_POWER if none was logged


class Tallies(NamedTuple):
    """Rows of a layer before they are merged."""

    place: Numbers
    transmitter: Numbers
    tally: Table

    def take(self, rows: NDArray | slice) -> Tallies:
        return Tallies(self.place[rows], self.transmitter[rows], self.tally[rows])


def join_tallies(parts: list[Tallies]) -> Tallies:
    return Tallies(*map(np.concatenate, zip(*parts, strict=True)))


@inlined
def block_at(east_m: float, north_m: float, spacing_m: float) -> int:
    side_m = SQUARES_PER_BLOCK * spacing_m
    return (int(np.floor(north_m / side_m)) + _ROW // 2) * _ROW + int(np.floor(east_m / side_m)) + _ROW // 2


@inlined
def places_in_row(block: Keys, centre: int, row: int) -> range:
    """The places of three blocks side by side: those `row` rows north of `centre` and its neighbours."""
    middle = centre + row * _ROW
    return range(first_from(block, middle - 1), first_from(block, middle + 2))


@inlined
def first_from(values: NDArray, least: int) -> int:
    """`np.searchsorted`, in a form that is quick to compile and to inline."""
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[middle] < least else (low, middle)
    return low


@kernel
def blocks_of(place: Table, spacing_m: float) -> Keys:
    block = np.empty(len(place), np.int64)
    for n in range(len(place)):
        block[n] = block_at(np.float64(place[n, EAST]), np.float64(place[n, NORTH]), spacing_m)
    return block


def quadrant(direction: Points) -> NDArray[np.float64]:
    """From 0 to 3. The edges lie off the compass's axes, which streets tend to follow."""
    return np.floor(np.angle(direction) * (2 / np.pi) + 4.3) % 4


def group_places(
    place_m: Points, direction: Points, weight: NDArray, spacing_m: float, *apart: NDArray
) -> tuple[Table, Numbers]:
    """The places that these points make, in a layer's order, and each point's place. `apart` keys part them further."""
    group = _groups(_square_and_quadrant(place_m, direction, spacing_m), *apart)
    columns = (place_m.real, place_m.imag, direction.real, direction.imag)
    place = (
        np.stack([np.bincount(group, weight * each) for each in columns], axis=-1) / np.bincount(group, weight)[:, None]
    )
    place[:, TO_EAST:] /= np.hypot(place[:, TO_EAST], place[:, TO_NORTH])[:, None]
    order = np.argsort(blocks_of(place.astype(f32), spacing_m), kind="stable")
    return place[order].astype(f32), np.argsort(order).astype(np.int32)[group]


def _square_and_quadrant(place_m: Points, direction: Points, spacing_m: float) -> Keys:
    key = quadrant(direction).astype(np.int64)
    for axis_m in (place_m.imag, place_m.real):
        key *= _ROW
        key += np.floor(axis_m / spacing_m).astype(np.int64)
    return key


def _groups(*keys: NDArray) -> Numbers:
    """Numbers the distinct rows of these keys."""
    order, first = np.lexsort(keys), np.zeros(len(keys[0]), bool)
    for key in keys:
        first[1:] |= np.diff(key[order]) != 0
    group = np.empty(len(order), np.int32)
    group[order] = np.cumsum(first, dtype=np.int32)
    return group


def merge_tallies(rows: Tallies) -> Tallies:
    """One row for each place and transmitter, in that order."""
    key = rows.place.astype(np.int64) << 32 | rows.transmitter
    order = np.argsort(key, kind="stable")
    starts = np.flatnonzero(np.diff(key[order], prepend=-1))
    weight, mean_dbm, variance = rows.tally[order].T.astype(float)
    measured = weight * (mean_dbm > NO_POWER)
    total, known, first, second = (
        np.add.reduceat(each, starts)
        for each in (weight, measured, measured * mean_dbm, measured * (mean_dbm**2 + variance))
    )
    first, second = first / (known + 1e-30), second / (known + 1e-30)
    tally = np.stack([total, np.where(known > 0, first, NO_POWER), np.maximum(second - first**2, 0)], axis=-1)
    return Tallies(rows.place[order[starts]], rows.transmitter[order[starts]], tally.astype(f32))


def make_layer(spacing_m: float, place: Table, merged: Tallies) -> Layer:
    start = np.searchsorted(merged.place, np.arange(len(place) + 1, dtype=np.int32))
    for column in merged.tally.T:
        column[:] = np.minimum(column, 6e4).astype(np.float16)  # as it will be stored
    return Layer(float(spacing_m), blocks_of(place, spacing_m), place, start, merged.transmitter, merged.tally)


def tallies_of(layer: Layer) -> Tallies:
    place = np.repeat(np.arange(len(layer.place), dtype=np.int32), np.diff(layer.start))
    return Tallies(place, layer.transmitter, layer.tally)


def points_of(place: Table) -> tuple[Points, Points]:
    """Positions and directions."""
    return place[:, EAST] + 1j * place[:, NORTH].astype(float), place[:, TO_EAST] + 1j * place[:, TO_NORTH].astype(
        float
    )
