"""The cells that suit a sample best, from which its fit starts."""

from typing import NamedTuple

import numpy as np

from cellfix.compiled import borrowing, kernel
from cellfix.csi.multipath import atlas as mapped
from cellfix.csi.multipath import links as heard
from cellfix.csi.multipath.atlas import Atlas
from cellfix.csi.multipath.links import Links

_LINKS, _REFERENCES = 10, 5  # the strongest links are searched, and the very strongest may each set the clock
_BINS_PER_TAP, _BINS = 8, 640
_APART_TAPS = 0.5


class Grid(NamedTuple):
    """An atlas, laid out for the search."""

    centres: np.ndarray  # [cell, 3]
    length: np.ndarray  # [station, cell]
    steps: np.ndarray  # [station, 4, cell]
    echo_length: np.ndarray  # [cell, station, echo]
    echo_weight: np.ndarray  # [cell, station, echo]


def lay_out(atlas: Atlas) -> Grid:
    line, echoes = atlas.echoes[:, :, 0], atlas.echoes[:, :, 1:].swapaxes(0, 1)
    power = np.exp(atlas.echoes[..., mapped.POWER]) * (np.arange(atlas.echoes.shape[2]) < atlas.held[..., None])
    share = (power / (power.sum(axis=2, keepdims=True) + 1e-30))[:, :, 1:].swapaxes(0, 1)
    parts = (
        line[..., mapped.LENGTH],
        line[..., mapped.STEPS : mapped.LOSS].swapaxes(1, 2),
        echoes[..., mapped.LENGTH] + echoes[..., mapped.LAG],
        share / (share + 0.02),
    )
    return Grid(atlas.centres, *(np.ascontiguousarray(each, np.float32) for each in parts))


def search(links: Links, grid: Grid, slack: float, trust: float, shortlist: int, starts: int) -> np.ndarray:
    """[sample, start, (x, y, z, clock)].

    `slack` is the doubt in a first path's delay and `trust` is in its bearing. The best `shortlist` cells by those
    are then judged by their echoes too.
    """
    strength = np.where(links.found > 0, links.peaks[:, :, 0, heard.POWER] + links.peaks[:, :, 0, heard.SHARE], -np.inf)
    order, used = (-strength).argsort(axis=1), (links.found > 0).sum(axis=1).clip(max=_LINKS)
    score, clock = np.zeros((2, len(order), len(grid.centres)), np.float32)
    _by_first_paths(links, grid, order, used, slack, trust, score, clock, np.empty_like(score[0]))
    chosen = np.argpartition(-score, min(shortlist, score.shape[1]) - 1, axis=1)[:, :shortlist].copy()
    merit, best = np.log(np.take_along_axis(score, chosen, axis=1) + 1e-37), np.zeros((len(order), starts), np.int64)
    _by_echoes(links, grid, order, used, slack, clock, chosen, merit, best, np.empty((_LINKS, _BINS), np.float32))
    return np.dstack([grid.centres[best], np.take_along_axis(clock, best, axis=1)])


@kernel
def _by_first_paths(
    links: Links,
    grid: Grid,
    order: np.ndarray,
    counts: np.ndarray,
    slack: float,
    trust: float,
    scores: np.ndarray,
    clocks: np.ndarray,
    trial: np.ndarray,
) -> None:
    for sample in range(len(order)):
        used, first, score, clock = order[sample, : counts[sample]], links.first[sample], scores[sample], clocks[sample]
        for reference in used[:_REFERENCES]:
            _agreement(first, used, reference, grid.length, np.float32(1 / slack), trial)
            own, start = grid.length[reference], np.float32(first[reference])
            for cell in range(len(score)):
                clock[cell] = start - own[cell] if trial[cell] > score[cell] else clock[cell]
                score[cell] = max(score[cell], trial[cell])
        for station in used:
            _bearing(links.peaks[sample, station, 0], grid.steps[station], np.float32(trust), score)


@kernel
def _by_echoes(
    links: Links,
    grid: Grid,
    order: np.ndarray,
    counts: np.ndarray,
    slack: float,
    clock: np.ndarray,
    chosen: np.ndarray,
    merits: np.ndarray,
    best: np.ndarray,
    presence: np.ndarray,
) -> None:
    for sample in range(len(order)):
        first, cells, merit = links.first[sample], chosen[sample], merits[sample]
        for slot in range(counts[sample]):
            station = order[sample, slot]
            _presence(links.peaks[sample, station], links.found[sample, station], first[station], presence[slot])
            for number in range(len(cells)):
                # Echoes are timed from the link's own first path if that is the straight line, which no cable changes.
                cell, total = cells[number], 0.0
                late = first[station] - clock[sample, cell] - grid.length[station, cell]
                origin = grid.length[station, cell] + (0.0 if abs(late) < 2 * slack else late)
                for echo in range(grid.echo_length.shape[2]):
                    place = int((grid.echo_length[cell, station, echo] - origin + 1) * _BINS_PER_TAP + 0.5)
                    total += grid.echo_weight[cell, station, echo] * presence[slot, min(max(place, 0), _BINS - 1)]
                merit[number] += total
        for start in range(best.shape[1]):
            top = 0
            for number in range(len(cells)):
                top = number if merit[number] > merit[top] else top
            best[sample, start] = cells[top]
            for number in range(len(cells)):
                apart = 0.0
                for axis in range(3):
                    apart += (grid.centres[cells[number], axis] - grid.centres[cells[top], axis]) ** 2
                merit[number] -= 1e3 * (apart < _APART_TAPS**2)


@borrowing
def _agreement(
    first: np.ndarray, used: np.ndarray, reference: int, length: np.ndarray, sharpness: float, out: np.ndarray
) -> None:
    """How well each cell explains the other first paths, if the reference's is straight. None can be early."""
    one, blocked, impossible, own = np.float32(1), np.float32(0.06), np.float32(0.002), length[reference]
    for cell in range(len(out)):
        out[cell] = 1e6
    for station in used:
        gap, other = np.float32(first[station] - first[reference]), length[station]
        for cell in range(len(out)):
            late = (gap - other[cell] + own[cell]) * sharpness
            fall = one + np.float32(0.25) * late * late
            out[cell] *= one / (fall * fall) + (blocked / (one + np.float32(0.1) * late) if late > 0 else impossible)


@borrowing
def _bearing(peak: np.ndarray, steps: np.ndarray, trust: float, score: np.ndarray) -> None:
    for axis in range(2):
        real, imaginary = peak[heard.STEPS + 2 * axis], peak[heard.STEPS + 2 * axis + 1]
        size, cosine, sine = np.float32(np.sqrt(real**2 + imaginary**2)), steps[2 * axis], steps[2 * axis + 1]
        for cell in range(len(score)):
            misfit = np.float32(1) + trust * (size - real * cosine[cell] - imaginary * sine[cell])
            score[cell] *= np.float32(0.1) + np.float32(0.9) / (misfit * misfit)


@borrowing
def _presence(peaks: np.ndarray, count: int, first: float, out: np.ndarray) -> None:
    """The log likelihood ratio of an echo at each delay, from a tap before the first path."""
    for place in range(_BINS):
        out[place] = -0.5
    for peak in range(count):
        centre, share = (peaks[peak, heard.DELAY] - first + 1) * _BINS_PER_TAP, np.exp(peaks[peak, heard.SHARE])
        for place in range(max(int(centre) - 4, 1), min(int(centre) + 6, _BINS - 1)):
            height = 1.8 * share / (share + 0.005) * (1 - ((place - centre) / 4) ** 2)
            out[place] = max(out[place], height - 0.5)
