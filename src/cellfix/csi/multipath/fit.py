"""The position, clock and link delays that suit a guess's matches best, by expectation maximisation."""

from typing import NamedTuple

import numpy as np

from cellfix.compiled import borrowing, kernel
from cellfix.csi.multipath.matches import ECHO, STRAIGHT, Matches

FREEDOM = 4.0  # of Student's t, which every error follows
_PEAK_DENSITY = 0.375


class Verdicts(NamedTuple):
    """What is expected of each match's error, before it is seen."""

    bias: np.ndarray
    sigma: np.ndarray
    chance: np.ndarray  # that the match is right


class Fit(NamedTuple):
    state: np.ndarray  # [guess, 4 + station]: position, clock, and each link's own delay
    covariance: np.ndarray  # [guess, 4, 4]
    score: np.ndarray  # [guess]: the log likelihood ratio against matches made by chance
    link_weight: np.ndarray  # [guess, station]: the precision that holds each link's delay to zero
    residual: np.ndarray  # [match], less its bias
    weight: np.ndarray  # [match]: its precision, times the chance that it is right
    slope: np.ndarray  # [match, 4]
    variance: np.ndarray  # [match]: of its prediction


@borrowing
def background(kind: int, residual: float) -> float:
    """The density of a wrong match's error. A blocked first path is late, and hardly ever early."""
    if kind != STRAIGHT:
        return 0.5
    return 0.7 / (1 + 0.7 * residual) ** 2 if residual > 0 else 0.01 + 0.69 / (1 + 400 * residual * residual) ** 2


@kernel
def fit(
    matches: Matches,
    verdicts: Verdicts,
    axes: np.ndarray,
    guesses: np.ndarray,
    prior: np.ndarray,
    jitter: float,
    blurs: np.ndarray,
) -> Fit:
    """`prior` [guess, (mean, precision), 3] is of the position. Each step widens the errors by its entry of `blurs`."""
    count, stations, rows = len(guesses), guesses.shape[1] - 4, len(matches.kind)
    out = Fit(
        guesses.copy(),
        np.empty((count, 4, 4)),
        np.empty(count),
        np.empty((count, stations)),
        np.empty(rows),
        np.empty(rows),
        np.empty((rows, 4)),
        np.empty(rows),
    )
    # Each link's sums of weight × (slope, 1, residual), through which its own delay is eliminated.
    pull, sums, move = np.empty(4), np.empty((stations, 6)), np.empty(4)
    for number in range(count):
        state, system = out.state[number], out.covariance[number]
        begin, end = matches.first[number], matches.first[number + 1]
        for step in range(len(blurs)):
            last, score = step == len(blurs) - 1, 0.0
            system[:], pull[:], sums[:] = 0, 0, 0
            for row in range(begin, end):
                station, kind, slope = matches.station[row], matches.kind[row], out.slope[row]
                residual = (
                    matches.measured[row] - verdicts.bias[row] - _predict(matches, row, axes[station], state, slope)
                )
                residual -= 2 * round(residual / 2) * (kind > ECHO)
                variance = verdicts.sigma[row] ** 2 + blurs[step] ** 2 * (1 if kind <= ECHO else 0.05)
                fall = 1 / (1 + residual * residual / (FREEDOM * variance))
                right = verdicts.chance[row] * _PEAK_DENSITY * fall * fall * np.sqrt(fall / variance)
                either = right + (1 - verdicts.chance[row]) * background(kind, residual + verdicts.bias[row])
                weight = right / either * fall * (FREEDOM + 1) / (FREEDOM * variance)
                out.residual[row], out.weight[row] = residual, weight
                if last:
                    score += np.log(2 * either)
                for one in range(4):
                    pull[one] += weight * slope[one] * residual
                    sums[station, one] += weight * slope[one] * slope[3]
                    for other in range(4):
                        system[one, other] += weight * slope[one] * slope[other]
                sums[station, 4] += weight * slope[3]
                sums[station, 5] += weight * slope[3] * residual
            for station in range(stations):
                stretch = 1 + state[4 + station] ** 2 / (FREEDOM * jitter**2)
                out.link_weight[number, station] = weight = (FREEDOM + 1) / (FREEDOM * jitter**2 * stretch)
                sums[station, 4] += weight
                sums[station, 5] -= weight * state[4 + station]
                score -= (FREEDOM + 1) / 2 * np.log(stretch) if last else 0
                for one in range(4):
                    pull[one] -= sums[station, one] * sums[station, 5] / sums[station, 4]
                    for other in range(4):
                        system[one, other] -= sums[station, one] * sums[station, other] / sums[station, 4]
            system[3, 3] += 1e-3
            for axis in range(3):
                gap = prior[number, 0, axis] - state[axis]
                system[axis, axis] += prior[number, 1, axis]
                pull[axis] += prior[number, 1, axis] * gap
                score -= 0.5 * prior[number, 1, axis] * gap * gap
            _invert(system)
            out.score[number] = score
            if last:
                break
            size = 1e-12
            for one in range(4):
                move[one] = 0
                for other in range(4):
                    move[one] += system[one, other] * pull[other]
                size += move[one] ** 2
            for one in range(4):
                move[one] *= min(1, 0.7 / np.sqrt(size))  # the matches hold only near the guess
                state[one] += move[one]
            for station in range(stations):
                change = sums[station, 5]
                for one in range(4):
                    change -= sums[station, one] * move[one]
                state[4 + station] += change / sums[station, 4]
        for row in range(begin, end):
            own, slope = sums[matches.station[row]], out.slope[row]
            out.variance[row] = slope[3] / own[4]
            for one in range(4):
                move[one] = slope[one] - slope[3] * own[one] / own[4]
            for one in range(4):
                for other in range(4):
                    out.variance[row] += move[one] * system[one, other] * move[other]
    return out


@borrowing
def _predict(matches: Matches, row: int, axes: np.ndarray, state: np.ndarray, slope: np.ndarray) -> float:
    """A match's value in this state, and its slope by position and clock."""
    kind, squared = matches.kind[row], 1e-9
    for axis in range(3):
        slope[axis] = state[axis] - matches.source[row, axis]
        squared += slope[axis] ** 2
    length = np.sqrt(squared)
    for axis in range(3):
        slope[axis] *= 1 / length
    slope[3] = kind <= ECHO
    if kind <= ECHO:
        return length + state[3] + state[4 + matches.station[row]]
    along, step = axes[kind - ECHO - 1], 0.0
    for axis in range(3):
        step += along[axis] * slope[axis]
    for axis in range(3):
        slope[axis] = (along[axis] - step * slope[axis]) / length
    return step


@borrowing
def _invert(matrix: np.ndarray) -> None:
    """In place, by Gauss-Jordan. It is positive definite, so it needs no pivoting."""
    for pivot in range(4):
        scale, matrix[pivot, pivot] = 1 / matrix[pivot, pivot], 1
        for column in range(4):
            matrix[pivot, column] *= scale
        for row in range(4):
            if row != pivot:
                factor, matrix[row, pivot] = matrix[row, pivot], 0
                for column in range(4):
                    matrix[row, column] -= factor * matrix[pivot, column]
