"""Reading a radio map where the particles are. Each spot is smoothed once, and then remembered."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import inlined, kernel
from cellfix.maps.radio.field import Smoothing, smooth_at
from cellfix.maps.radio.layer import Keys, Layer, Table
from cellfix.maps.radio.map import RadioMap
from cellfix.maps.radio.scans import Numbers
from cellfix.tracking.motion.route_graph import Placing, nearest_node, pose_of, turned
from cellfix.tracking.particles import EAST, EAST_MPS, NORTH, NORTH_MPS
from cellfix.tracking.vector_math import Column

# A spot's key is its node, or a negative number for a square of the regional layer.
_SQUARES = 1 << 24  # in a row of that grid
_SLOTS = 1 << 17
_ROWS = 1 << 20
_KEY, _FIRST, _END, _READING, _SPOT = range(5)  # columns of the hash table


class Spots(NamedTuple):
    """The distinct spots of some particles. The first `squares` are regional, and the rest local."""

    of_particle: Numbers
    span: Numbers  # [spot, (first, end)]: its rows in the reader's `heard` and `tally`
    square: Numbers  # the regional spot that each lies in
    squares: int


class MapReader:
    """Holds the smoothed tallies of the spots read lately. What it gives is good until its next `read`."""

    def __init__(self, radio: RadioMap) -> None:
        self.radio, self._sums = radio, np.zeros((len(radio.transmitters), 4), f32)
        self._forget(_ROWS + len(self._sums), _SLOTS)

    def _forget(self, rows: int, slots: int) -> None:
        self.heard, self.tally = np.empty(rows, np.int32), np.empty((rows, 4), f32)
        self._table, self._used = np.zeros((slots, 5), np.int64), np.zeros(3, np.int64)

    def locate(self, state: Column, nodes: Column, frame: Placing, time_sign: float) -> Keys:
        """Each particle's key: its node, or else a node beside it, or else its square."""
        local, keys = self.radio.local, nodes.astype(np.int64)
        scales = local.spacing_m, self.radio.smoothing.across_m, self.radio.regional.spacing_m, time_sign
        _locate(state, keys, local.block, local.place, frame, scales)
        return keys

    def read(self, keys: Keys) -> Spots:
        radio, growth = self.radio, 1
        layers = radio.local, radio.regional, radio.smoothing, radio.regional_smoothing
        spots = np.empty(len(keys), np.int32), np.empty((2 * len(keys), 2), np.int32), np.empty(2 * len(keys), np.int32)
        while True:
            squares, count = _read(keys, *layers, self._table, self._used, self._sums, self.heard, self.tally, *spots)
            if count >= 0:
                return Spots(spots[0], spots[1][:count], spots[2], squares)
            self._forget(growth * len(self.heard), growth * len(self._table))
            growth = 2  # if emptying it was not enough


@inlined
def _square(east_m: float, north_m: float, side_m: float) -> int:
    row, column = int(np.floor(north_m / side_m)), int(np.floor(east_m / side_m))
    return -((row + _SQUARES // 2) * _SQUARES + column + _SQUARES // 2)


@kernel
def _locate(state: Column, keys: Keys, block: Keys, place: Table, frame: Placing, scales: tuple[float, ...]) -> None:
    spacing_m, within_m, side_m, time_sign = scales
    for i in range(len(keys)):
        if keys[i] < 0:
            x, y = turned(state[EAST, i], state[NORTH, i], frame[2], frame[3])
            to_east, to_north = turned(state[EAST_MPS, i], state[NORTH_MPS, i], frame[2], frame[3])
            scale = time_sign / np.sqrt(to_east**2 + to_north**2 + 1e-12)
            pose = (x + frame[0], y + frame[1], scale * to_east, scale * to_north)
            node = nearest_node(block, place, spacing_m, within_m, pose)
            keys[i] = node if node >= 0 else _square(pose[0], pose[1], side_m)


@inlined
def _slot_of(table: Keys, key: int) -> int:
    slot = ((key * 2654435761 + (key >> 24) * 40503) >> 4) & (len(table) - 1)
    while table[slot, _READING] and table[slot, _KEY] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def _read(
    keys: Keys,
    local: Layer,
    regional: Layer,
    smoothing: Smoothing,
    regional_smoothing: Smoothing,
    table: Keys,
    used: Keys,
    sums: Table,
    heard: Numbers,
    tally: Table,
    of_particle: Numbers,
    span: Numbers,
    square: Numbers,
) -> tuple[int, int]:
    """The counts of squares and of all spots, or -1 when full. `used` counts the rows, the slots and the readings."""
    used[2] += 1
    count, squares, side_m, place = 0, 0, regional.spacing_m, local.place
    for nodes in range(2):
        squares = count
        for i in range(len(keys)):
            key = keys[i] & ~1 if keys[i] >= 0 else keys[i]  # the survey's way through a place stands for both
            pose = pose_of(place, max(key, 0))
            if nodes and key < 0:
                continue
            if not nodes and key >= 0:
                key = _square(pose[0], pose[1], side_m)
            slot = _slot_of(table, key)
            if not table[slot, _READING]:
                first = used[0]
                if first + len(sums) > len(heard) or 2 * used[1] > len(table):
                    return -1, -1
                if key < 0:
                    row, column = -key // _SQUARES - _SQUARES // 2, -key % _SQUARES - _SQUARES // 2
                    pose = ((column + 0.5) * side_m, (row + 0.5) * side_m, 1.0, 0.0)
                layer, widths = (regional, regional_smoothing) if key < 0 else (local, smoothing)
                used[0] += smooth_at(layer, widths, pose, heard, np.int64(-1), sums, heard[first:], tally[first:])
                used[1] += 1
                table[slot, _KEY], table[slot, _FIRST], table[slot, _END] = key, first, used[0]
            if table[slot, _READING] != used[2]:
                table[slot, _READING], table[slot, _SPOT] = used[2], count
                span[count, 0], span[count, 1] = table[slot, _FIRST], table[slot, _END]
                square[count] = of_particle[i] if nodes else count
                count += 1
            of_particle[i] = table[slot, _SPOT]
    return squares, count
