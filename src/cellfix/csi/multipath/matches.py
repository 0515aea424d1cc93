"""Pairing what a sample holds with what the atlas foretells at a place."""

from typing import NamedTuple

import numpy as np

from cellfix.compiled import borrowing, kernel
from cellfix.csi.multipath import atlas as mapped
from cellfix.csi.multipath import links as heard
from cellfix.csi.multipath.atlas import Atlas
from cellfix.csi.multipath.links import Links

STRAIGHT, ECHO, COLUMN_STEP, ROW_STEP = range(4)  # a first path's length, an echo's, and the first path's phase steps
# A match's features, which never show how well it fits. Each is near 1 in size.
KIND, SHARE, SURPLUS, MISMATCH, ALIGNMENT, LAG, SPREAD, LOSS, OTHERS, SHAPE = 0, 4, 5, 6, 7, 8, 9, 10, 11, 17
FEATURES = SHAPE + heard.COLUMNS - heard.SHAPE
GATE_TAPS = 1.0


class Matches(NamedTuple):
    """Those of each guess, end to end. Lengths are in taps, and phase steps in half turns."""

    first: np.ndarray  # [guess + 1]
    station: np.ndarray
    kind: np.ndarray
    measured: np.ndarray
    source: np.ndarray  # [match, 3]: the station, or its image
    features: np.ndarray  # [match, feature]


@kernel
def match(links: Links, atlas: Atlas, has_steps: np.ndarray, sample_of: np.ndarray, guesses: np.ndarray) -> Matches:
    """`guesses` [guess, 4 + station] are position, clock, and each link's own delay."""
    stations = links.found.shape[1]
    room = len(guesses) * stations * (1 + 3 * atlas.echoes.shape[2])
    first, labels = np.zeros(len(guesses) + 1, np.int64), np.empty((2, room), np.int64)
    measured, source, features = np.empty(room), np.empty((room, 3)), np.empty((room, FEATURES), np.float32)
    row, surplus = 0, np.empty(stations)
    for number in range(len(guesses)):
        guess, sample, cell = guesses[number], sample_of[number], 0
        for axis in range(3):
            share = (guess[axis] - atlas.box[0, axis]) / max(atlas.box[1, axis] - atlas.box[0, axis], 1e-9)
            cell = cell * atlas.shape[axis] + int(min(max(share * atlas.shape[axis], 0), atlas.shape[axis] - 1))
        power = _sent_power(links, atlas, sample, cell, surplus)
        for station in range(stations):
            peaks, echoes, count = (
                links.peaks[sample, station],
                atlas.echoes[station, cell],
                links.found[sample, station],
            )
            for echo in range(atlas.held[station, cell] if count else 0):
                own, squared, made = echoes[echo], 1e-9, 0
                for axis in range(3):
                    squared += (guess[axis] - own[axis]) ** 2
                due = np.sqrt(squared) + own[mapped.LAG] + guess[3] + guess[4 + station]
                for option in range(count if echo else 3):
                    peak = peaks[option if echo else 0]
                    if echo:
                        if made == 3 or abs(peak[heard.DELAY] - due) > GATE_TAPS:
                            continue
                        kind, value = ECHO, peak[heard.DELAY] - own[mapped.LAG]
                    elif option == 0:
                        kind, value = STRAIGHT, links.first[sample, station]
                    elif has_steps[station, option - 1]:
                        step = heard.STEPS + 2 * (option - 1)
                        kind, value = ECHO + option, np.arctan2(peak[step + 1], peak[step]) / np.pi
                    else:
                        continue
                    labels[0, row], labels[1, row], measured[row] = station, kind, value
                    for axis in range(3):
                        source[row, axis] = own[axis]
                    _describe(kind, peak, own, echoes[0], guess[2], power, has_steps[station], features[row])
                    row, made = row + 1, made + 1
        first[number + 1] = row
    return Matches(first, labels[0, :row], labels[1, :row], measured[:row], source[:row], features[:row])


@borrowing
def _sent_power(links: Links, atlas: Atlas, sample: int, cell: int, surplus: np.ndarray) -> float:
    """The log of the device's power, which it may change at any time: from the first paths that lost the least."""
    highest = -1e9
    for station in range(len(surplus)):
        surplus[station] = -1e9
        if links.found[sample, station]:
            surplus[station] = (
                links.peaks[sample, station, 0, heard.POWER] - atlas.echoes[station, cell, 0, mapped.POWER]
            )
        highest = max(highest, surplus[station])
    total = weights = 0.0
    for each in surplus:
        weight = 1 / (1 + ((highest - each) / 2.5) ** 4)
        total, weights = total + weight * each, weights + weight
    return total / weights


@borrowing
def _describe(
    kind: int,
    peak: np.ndarray,
    echo: np.ndarray,
    line: np.ndarray,
    height: float,
    power: float,
    has_steps: np.ndarray,
    out: np.ndarray,
) -> None:
    for each in range(4):
        out[KIND + each] = kind == each
    surplus = min(max(peak[heard.POWER] - power - echo[mapped.POWER], -9.0), 9.0)
    out[SHARE], out[SURPLUS], out[MISMATCH] = 0.4 * peak[heard.SHARE] + 1, 0.4 * surplus, 0.4 * abs(surplus)
    alignment = coherence = 0.0
    for axis in range(2):
        own, due = peak[heard.STEPS + 2 * axis :], echo[mapped.STEPS + 2 * axis :]
        size = np.sqrt(own[0] ** 2 + own[1] ** 2)
        coherence += has_steps[axis] * (1 - size)
        if kind <= ECHO:  # it would tell a phase step how well it fits
            alignment += has_steps[axis] * np.sqrt(max(1 - own[0] * due[0] - own[1] * due[1], 0))
    out[ALIGNMENT], out[LAG], out[SPREAD] = 2 * alignment, 5 * echo[mapped.LAG], 5 * echo[mapped.SPREAD]
    out[LOSS], out[OTHERS] = 0.3 * echo[mapped.LOSS], 0.4 * (echo[mapped.POWER] - line[mapped.POWER])
    out[OTHERS + 1], out[OTHERS + 2] = 0.4 * echo[mapped.EXTENT], 2 * np.sqrt(max(coherence, 0))
    out[OTHERS + 3], out[OTHERS + 4] = has_steps[0] and has_steps[1], 0.2 * line[mapped.LOSS]
    out[OTHERS + 5] = 2 * min(abs(echo[2] - height) / (echo[mapped.LENGTH] + 1e-6), 1)
    for each in range(heard.COLUMNS - heard.SHAPE):
        out[SHAPE + each] = peak[heard.SHAPE + each]
