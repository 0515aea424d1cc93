"""What a layer expects of a scan at any place: kernel regression over the survey, shrunk toward a wider expectation."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import inlined, kernel
from cellfix.maps.radio.layer import (
    EAST,
    MEAN,
    NO_POWER,
    NORTH,
    SQUARES_PER_BLOCK,
    TO_EAST,
    TO_NORTH,
    VARIANCE,
    WEIGHT,
    Layer,
    Table,
    block_at,
    first_from,
    places_in_row,
)
from cellfix.maps.radio.scans import Numbers

Pose = tuple[float, float, float, float]  # a position, and a unit vector of travel

CHANCE, MEAN_DBM, VARIANCE_DB2 = range(3)  # columns of an expectation: of being heard, and of the power if so
UNSURVEYED = (0.03, -100.0, 20.0**2)  # what is expected of any transmitter where nothing is known
HEARD, MEASURED, SMOOTH_DBM, SQUARES_DB2 = range(4)  # columns of smoothed tallies
PRIOR_SCANS = 0.4  # the wider expectation's worth against the chance that the survey shows
_PRIOR_POWERS = 8.0  # the survey-wide noise's worth against the spread at one place
_SUREST = 0.95  # any transmitter may be missed
_MOST_PER_SILENT_CELL = 4.0  # in log likelihood: a cell's beams fall silent together
_NEGLIGIBLE = 0.01


class Smoothing(NamedTuple):
    """A place counts exp(−√((along / along_m)² + (across / across_m)²)), and less if it was passed the other way.

    Its powers count that weight w times (1 + peak · w²) / √(1 + peak).
    """

    along_m: float
    across_m: float
    opposed_weight: float
    lag_m: float  # how far ahead the same signals lie when the street is travelled the other way
    noise_db: float  # of a power about its mean at one place
    peak: float


class Scan(NamedTuple):
    """One carrier's reports. Report n is from one of `candidates[start[n] : start[n + 1]]`."""

    start: Numbers
    candidates: Numbers
    carrier: int  # the row of the carrier whose other transmitters were silent, or -1
    weakest_dbm: float  # a transmitter expected below this may have been left out; NO_POWER if none was logged


@inlined
def closeness(place: Table, other: int, pose: Pose, smoothing: Smoothing) -> float:
    """The kernel's weight for a place, seen from a pose."""
    east_m, north_m = place[other, EAST] - pose[0], place[other, NORTH] - pose[1]
    opposed = 0.5 - 0.5 * (pose[2] * place[other, TO_EAST] + pose[3] * place[other, TO_NORTH])
    along = (east_m * pose[2] + north_m * pose[3] - opposed * smoothing.lag_m) / smoothing.along_m
    across = (east_m * pose[3] - north_m * pose[2]) / smoothing.across_m
    return np.exp(-np.sqrt(along * along + across * across)) * (1 - opposed * (1 - smoothing.opposed_weight))


@kernel
def smooth_at(
    layer: Layer, smoothing: Smoothing, pose: Pose, group: Numbers, hidden: int, sums: Table, heard: Numbers, out: Table
) -> int:
    """List the transmitters `heard` around a pose, in order, with their smoothed tallies. Returns how many.

    Places whose `group` is `hidden` are left out. `sums` [transmitter, column] is scratch space, all zero.
    """
    block, place, start, transmitter, tally = layer.block, layer.place, layer.start, layer.transmitter, layer.tally
    count, centre = 0, block_at(pose[0], pose[1], layer.spacing_m)
    for row in range(-1, 2):
        for other in places_in_row(block, centre, row):
            away_m2 = (place[other, EAST] - pose[0]) ** 2 + (place[other, NORTH] - pose[1]) ** 2
            if away_m2 > (SQUARES_PER_BLOCK * layer.spacing_m) ** 2 or (hidden >= 0 and group[other] == hidden):
                continue
            near = f32(closeness(place, other, pose, smoothing) + 1e-6)
            peaked = f32((1 + smoothing.peak * near * near) / np.sqrt(1 + smoothing.peak))
            for entry in range(start[other], start[other + 1]):
                at, weight = transmitter[entry], near * tally[entry, WEIGHT]
                if sums[at, HEARD] == 0:
                    heard[count] = at
                    count += 1
                sums[at, HEARD] += weight + f32(1e-20)
                if tally[entry, MEAN] > NO_POWER:
                    above_db, weight = tally[entry, MEAN] - f32(UNSURVEYED[MEAN_DBM]), peaked * weight
                    sums[at, MEASURED] += weight
                    sums[at, SMOOTH_DBM] += weight * above_db
                    sums[at, SQUARES_DB2] += weight * (above_db * above_db + tally[entry, VARIANCE])
    _sort(heard, count)
    for n in range(count):
        at = heard[n]
        above_db = sums[at, SMOOTH_DBM] / (sums[at, MEASURED] + f32(1e-20))
        out[n, HEARD], out[n, MEASURED] = sums[at, HEARD], sums[at, MEASURED]
        out[n, SMOOTH_DBM] = above_db + f32(UNSURVEYED[MEAN_DBM])
        out[n, SQUARES_DB2] = max(sums[at, SQUARES_DB2] - above_db * sums[at, SMOOTH_DBM], f32(0))
        for column in range(4):
            sums[at, column] = 0
    return count


@inlined
def _sort(values: Numbers, count: int) -> None:
    """Shell's sort. Numba's own takes seconds to compile."""
    gap = count
    while gap > 1:
        gap = gap // 3 + (gap < 3)
        for end in range(gap, count):
            at, value = end, values[end]
            while at >= gap and values[at - gap] > value:
                values[at] = values[at - gap]
                at -= gap
            values[at] = value


@inlined
def _row_of(heard: Numbers, transmitter: int) -> int:
    row = first_from(heard, transmitter)
    return row if row < len(heard) and heard[row] == transmitter else -1


@kernel
def expect(
    heard: Numbers, tally: Table, noise_db: float, scan: Scan, family: Numbers, wider: Table, expected: Table
) -> tuple[float, float]:
    """Fill `expected` [report, column] from what `smooth_at` gave and the `wider` expectation.

    `family` is [transmitter, (carrier, cell)]. Returns the log likelihood of the silence of the carrier's other
    transmitters, and the weight of survey here.
    """
    start, candidates, noise = scan.start, scan.candidates, noise_db**2
    own = _row_of(heard, scan.carrier)
    scans = surveyed = tally[own, HEARD] if own >= 0 else f32(0)
    for report in range(len(expected)):
        best, best_score, chance, scanned = -1, 0.0, 0.0, scans
        for n in range(start[report], start[report + 1]):
            carrier, row = family[candidates[n], 0], _row_of(heard, candidates[n])
            counted = own if carrier == scan.carrier else _row_of(heard, carrier)
            if counted >= 0:
                scanned = max(scanned, tally[counted, HEARD])
            if row >= 0:
                share = tally[row, HEARD] / (tally[counted, HEARD] + PRIOR_SCANS)
                chance += share
                # A report that names less than the map does is of the strongest transmitter that it could mean.
                score = (tally[row, SMOOTH_DBM] + 200) * share / (share + 0.05)
                if score > best_score:
                    best, best_score = row, score
        surveyed = max(surveyed, scanned)
        weight, mean_dbm, squares = 0.0, 0.0, 0.0
        if best >= 0:
            weight, mean_dbm, squares = tally[best, MEASURED], tally[best, SMOOTH_DBM], tally[best, SQUARES_DB2]
        doubt = 1 / (weight / noise + 1 / max(wider[report, VARIANCE_DB2] - noise, noise))
        expected[report, CHANCE] = min(chance + wider[report, CHANCE] * PRIOR_SCANS / (scanned + PRIOR_SCANS), 1.0)
        expected[report, MEAN_DBM] = wider[report, MEAN_DBM] + doubt * weight / noise * (
            mean_dbm - wider[report, MEAN_DBM]
        )
        expected[report, VARIANCE_DB2] = doubt + (squares + _PRIOR_POWERS * noise) / (weight + _PRIOR_POWERS)
    silence, cell_silent, row = 0.0, 1.0, own + 1
    while own >= 0 and row < len(heard) and family[heard[row], 0] == scan.carrier:
        chance = _SUREST * tally[row, HEARD] / (scans + PRIOR_SCANS)
        if chance > _NEGLIGIBLE:
            reported = False
            for n in range(len(candidates)):
                reported |= candidates[n] == heard[row]
            if not reported:
                below_db = scan.weakest_dbm - tally[row, SMOOTH_DBM] if tally[row, MEASURED] > 0 else -99.0
                cell_silent *= 1 - chance / (1 + np.exp(min(max(1.7 * below_db / noise_db, -30.0), 30.0)))
        row += 1
        if cell_silent < 1 and (row == len(heard) or family[heard[row], 1] != family[heard[row - 1], 1]):
            loss = -np.log(cell_silent + 1e-30)
            silence, cell_silent = silence - loss / (1 + loss / _MOST_PER_SILENT_CELL), 1.0
    return silence, float(surveyed)


def unsurveyed(count: int) -> Table:
    """The widest expectation, for this many reports."""
    return np.tile(np.array(UNSURVEYED, f32), (count, 1))
