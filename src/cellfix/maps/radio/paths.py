"""Where a survey's device was at any time, from positions that step, repeat, jitter and drop out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import Akima1DInterpolator, PchipInterpolator

from cellfix.site.frame import Floats

Points = NDArray[np.complexfloating]  # east + i·north, in metres

_TOP_SPEED_MPS = 100.0
_SHORTEST_OUTAGE_M = 60.0
_OUTAGE_STEPS = 2.5  # a step this many times the logger's long ones is an outage
_SMOOTHING_PER_JITTER = 2.0  # travel to smooth over, as a multiple of the positions' jitter
_LONGEST_SMOOTHING_S = 4.0
_MOST_NEIGHBOURS = 20


@dataclass(frozen=True, eq=False)
class Path:
    """An unbroken stretch of travel through fresh positions. The last one holds until `end_s`."""

    time_s: Floats
    place_m: Points
    end_s: float

    @cached_property
    def _along_m(self) -> Floats:
        return np.concatenate([[0], np.cumsum(np.abs(np.diff(self.place_m)) + 1e-6)])

    @property
    def length_m(self) -> float:
        return float(self._along_m[-1])

    @cached_property
    def _progress(self) -> PchipInterpolator:
        # Monotone, so that a stop between two far-apart positions neither overshoots nor reverses.
        return PchipInterpolator(self.time_s, self._along_m)

    @cached_property
    def _curve(self) -> Akima1DInterpolator:
        places_m = np.stack([self.place_m.real, self.place_m.imag], axis=-1)
        return Akima1DInterpolator(self._along_m, places_m, method="makima")

    def along_m(self, time_s: Floats) -> Floats:
        """The distance travelled by these times."""
        return np.asarray(self._progress(np.clip(time_s, self.time_s[0], self.time_s[-1])))

    def time_at(self, along_m: Floats) -> Floats:
        """When the device had come this far."""
        return np.interp(along_m, *self._timetable)

    @cached_property
    def _timetable(self) -> tuple[Floats, Floats]:
        fine_s = np.interp(np.arange(8 * len(self.time_s) - 7) / 8, np.arange(len(self.time_s)), self.time_s)
        return self.along_m(fine_s), fine_s

    def place_at(self, along_m: Floats) -> Points:
        return np.asarray(self._curve(np.clip(along_m, 0, self.length_m)) @ np.array([1, 1j]))

    def direction_at(self, along_m: Floats, over_m: float) -> Points:
        """The direction of travel, as a unit vector."""
        return np.exp(1j * np.angle(self.place_at(along_m + over_m / 2) - self.place_at(along_m - over_m / 2)))


def trace_paths(time_s: Floats, place_m: Points) -> Iterator[Path]:
    """The paths through positions in time order. Loggers repeat their last position, so only a change is news."""
    fresh = np.flatnonzero(np.abs(np.diff(place_m, prepend=np.inf)) > 0)
    fresh = fresh[np.diff(time_s[fresh], prepend=-np.inf) > 0]
    if len(fresh) < 3:  # a device that was put down
        if len(fresh):
            yield Path(np.array([time_s[0], time_s[-1] + 1]), place_m[fresh[[-1, -1]]], time_s[-1])
        return
    time_s, place_m = _without_spikes(time_s[fresh], place_m[fresh])
    step_m, step_s = np.abs(np.diff(place_m)), np.diff(time_s)
    outage_m = max(_SHORTEST_OUTAGE_M, _OUTAGE_STEPS * float(np.quantile(step_m, 0.8)))
    breaks = np.flatnonzero((step_m > outage_m) | _too_fast(step_m, step_s)) + 1
    for start, stop in pairwise([0, *breaks, len(time_s)]):
        if stop - start > 1:
            end_s = time_s[stop - 1] + min(float(np.median(step_s)), 1.0)
            yield Path(time_s[start:stop], _steadied(time_s[start:stop], place_m[start:stop]), end_s)


def _too_fast(step_m: Floats, step_s: Floats) -> NDArray[np.bool_]:
    return step_m > _TOP_SPEED_MPS * (step_s + 0.5)


def _without_spikes(time_s: Floats, place_m: Points) -> tuple[Floats, Points]:
    """A spike is a long way out and straight back, far faster than the travel around it."""
    step_m = np.abs(np.diff(place_m))
    usual_m = max(float(np.quantile(step_m, 0.7)), 3.0)
    out_and_back_m = np.minimum(step_m[:-1], step_m[1:])
    spike = out_and_back_m > 3 * np.maximum(np.abs(place_m[2:] - place_m[:-2]), usual_m)
    kept = np.concatenate([[True], ~spike, [True]])
    return time_s[kept], place_m[kept]


def _steadied(time_s: Floats, place_m: Points) -> Points:
    """Local linear regression, over as long as it takes the travel to outgrow the jitter."""
    if len(time_s) < 5:
        return place_m
    share = (time_s[1:-1] - time_s[:-2]) / (time_s[2:] - time_s[:-2])
    jitter_m = np.abs(place_m[1:-1] - place_m[:-2] - share * (place_m[2:] - place_m[:-2]))
    speed_mps = np.median(np.abs(place_m[4:] - place_m[:-4]) / (time_s[4:] - time_s[:-4]))
    width_s = np.clip(
        _SMOOTHING_PER_JITTER * np.quantile(jitter_m, 0.75) / (speed_mps + 1e-9), 1e-3, _LONGEST_SMOOTHING_S
    )
    reach = min(int(3 * width_s / np.median(np.diff(time_s))) + 1, _MOST_NEIGHBOURS)
    moments, sums_m = np.zeros((3, len(time_s))), np.zeros((2, len(time_s)), complex)
    for shift in range(-reach, reach + 1):
        other = np.arange(len(time_s)) + shift
        inside, other = (other >= 0) & (other < len(time_s)), np.clip(other, 0, len(time_s) - 1)
        lag = (time_s[other] - time_s) / width_s
        weighted = inside * np.exp(-0.5 * lag**2) * lag ** np.arange(3)[:, None]
        moments += weighted
        sums_m += weighted[:2] * (place_m[other] - place_m)
    spread = moments[2] + 1e-6
    return np.asarray(place_m + (spread * sums_m[0] - moments[1] * sums_m[1]) / (moments[0] * spread - moments[1] ** 2))
