"""Joining a robot's poses to CSI by time, when the two clocks differ."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cellfix.csi.multipath.arrivals import tap_m
from cellfix.csi.prints import Prints
from cellfix.site.frame import Floats
from cellfix.site.stations import Site

_LONGEST_GAP_S, _GAP_STEPS = 2.0, 3  # a position is interpolated over this, or over so many of the log's usual steps
_STEP_S, _MOST_TRIALS = 0.4, 6000
_LEAST_CONTRAST = 0.25  # by which the best offset must beat a typical one, in log error
_RIVAL_SHARE = 0.8  # of that contrast, at which another offset is as good
_APART_S = 3.0
_FEWEST_KNOWN = 0.25  # of a trial's comparisons

Misfit = Callable[[Floats], Floats]  # positions [trial, sample, 3], NaN where unknown, to each trial's cost


class Poses(NamedTuple):
    """One device's, in time order."""

    time_s: Floats
    position_m: Floats

    def at(self, time_s: Floats) -> Floats:
        """[..., 3], NaN outside the log and in its gaps."""
        edges_s = np.concatenate([[-np.inf], self.time_s, [np.inf]])
        after = np.searchsorted(edges_s, time_s + 1e-6)
        longest_s = max(_LONGEST_GAP_S, _GAP_STEPS * np.median(np.diff(self.time_s)))
        known = (np.diff(edges_s)[after - 1] <= longest_s) | (time_s - edges_s[after - 1] <= 1e-6)
        between_m = np.stack([np.interp(time_s, self.time_s, axis_m) for axis_m in self.position_m.T], axis=-1)
        return np.where(known[..., None], between_m, np.nan)


def clock_offset_s(site: Site, prints: Prints, time_s: Floats, poses: Poses) -> float | None:
    """What to add to the samples' times to put them on the poses' clock; None if the CSI does not show it."""
    for misfit in (_by_delays(site, prints), _by_likeness(prints, time_s)):
        if misfit and (offset_s := _clear_minimum(misfit, time_s, poses)) is not None:
            return offset_s
    return None


def _mean_log(squares: Floats) -> Floats:
    known = np.isfinite(squares).reshape(len(squares), -1)
    total = np.where(known, 0.5 * np.log1p(squares).reshape(known.shape), 0).sum(axis=1)
    return np.where(known.sum(axis=1) >= _FEWEST_KNOWN * known.shape[1], total / known.sum(axis=1).clip(1), np.inf)


def _by_delays(site: Site, prints: Prints) -> Misfit | None:
    """At the right offset, two links' delays differ as their distances do, but for a constant."""
    if len(placed := np.flatnonzero(np.isfinite(site.station_positions_m[:, 0]))[:8]) < 2:
        return None
    first, stations_m = (
        np.where(prints.heard, prints.delay[..., 0], np.nan)[:, placed],
        site.station_positions_m[placed],
    )

    def misfit(position_m: Floats) -> Floats:
        excess = first - np.sqrt(((position_m[:, :, None] - stations_m) ** 2).sum(axis=3)) / tap_m(site)
        gaps = excess - np.roll(excess, 1, axis=2)
        middle = np.take_along_axis(np.sort(gaps, axis=1), np.isfinite(gaps).sum(axis=1, keepdims=True) // 2, axis=1)
        return _mean_log(((gaps - middle) / 0.15) ** 2)

    return misfit


def _by_likeness(prints: Prints, time_s: Floats) -> Misfit:
    """At the right offset, samples that look alike on separate passes are in one place."""
    values = np.hstack(
        [
            (group / (group.std(axis=0).mean() * group.shape[2] ** 0.5 + 1e-9)).reshape(len(time_s), -1)
            for group in prints
        ]
    )
    values -= values.mean(axis=0)
    distance = (values**2).sum(axis=1) - 2 * values @ values.T + (values**2).sum(axis=1)[:, None]
    distance[np.abs(time_s[:, None] - time_s) < 3 * _APART_S] = np.inf
    own = np.argsort(distance.min(axis=1))[: len(time_s) // 3]
    twin = distance[own].argmin(axis=1)

    def misfit(position_m: Floats) -> Floats:
        return _mean_log(((position_m[:, own] - position_m[:, twin]) ** 2).sum(axis=2) / 0.1**2)

    return misfit


def _clear_minimum(misfit: Misfit, time_s: Floats, poses: Poses) -> float | None:
    def costs(offsets_s: Floats) -> Floats:
        parts_s = np.array_split(offsets_s, -(-len(offsets_s) // 100))
        return np.concatenate([misfit(poses.at(time_s + part_s[:, None])) for part_s in parts_s])

    low_s, high_s = poses.time_s[0] - time_s.max(), poses.time_s[-1] - time_s.min()
    step_s = max(_STEP_S, (high_s - low_s) / _MOST_TRIALS)
    cost = costs(offsets_s := np.arange(low_s, high_s + step_s, step_s))
    if not np.isfinite(cost).any():
        return None
    contrast = (typical := np.median(cost[np.isfinite(cost)])) - cost.min()
    good = np.flatnonzero(typical - cost >= _RIVAL_SHARE * contrast)
    if contrast < _LEAST_CONTRAST:
        return None
    # A route driven in laps fits once a lap. Then the clocks are taken to be close, if a good offset allows it.
    runs = np.split(good, np.flatnonzero(np.diff(good) * step_s > max(_APART_S, step_s)) + 1)
    bests_s = np.array([offsets_s[run[cost[run].argmin()]] for run in runs])
    best_s = bests_s[np.abs(bests_s).argmin()]
    if len(runs) > 1 and abs(best_s) > np.diff(bests_s).min() / 4:
        return None
    while step_s > 0.02:
        offsets_s, step_s = best_s + np.linspace(-step_s, step_s, 17), step_s / 8
        best_s = offsets_s[costs(offsets_s).argmin()]
    return float(best_s)
