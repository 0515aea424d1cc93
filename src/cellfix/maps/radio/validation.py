"""Predicting each pass of a survey from the others, which gives the map its scales."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from numpy.typing import NDArray

from cellfix.compiled import kernel
from cellfix.maps.radio.fading import Fading, learn_fading
from cellfix.maps.radio.field import CHANCE, MEAN_DBM, VARIANCE_DB2, Scan, Smoothing, expect, smooth_at, unsurveyed
from cellfix.maps.radio.layer import NO_POWER, Layer, Table
from cellfix.maps.radio.scans import Numbers
from cellfix.maps.radio.survey import Survey
from cellfix.maps.radio.tally import REGIONAL_SPACING, regional_layer
from cellfix.site.frame import Floats

_SPACINGS_M = 0.125 * 2 ** (np.arange(-1, 19) / 2)
_WIDTH_SPACINGS = 2.8  # the kernel's width along the way
# The kernel that predicts powers best blurs their edges, and edges are what place a device.
_PEAK = 8.0
_ACROSS = (0.5, 1.0, 1.5, 2.5)  # the kernel's width across the way, as a multiple of that along it
_OPPOSED_WEIGHTS = (0.03, 0.15, 0.5, 1.0)
_LAGS = (-4.0, -2.8, -2.0, -1.0, 0.0, 1.0, 2.0, 2.8, 4.0)  # in spacings
_LEAST_GAINS = (1e-3, 1e-3, 5e-3, 1e-2)  # in log likelihood per report; a one-way survey says nothing of the last two
_MOST_PREDICTED = 1200  # scans
SAME_STREET_M = 15.0
_LEAST_OVERLAP = 0.15  # of the travel, unless it is this long:
_AMPLE_OVERLAP_M = 1000.0
_BLOCK_SCANS = 3  # of a carrier, which are held out together where no ground was covered twice
_LEAST_UNCHECKED_SPACING_M = 2.5  # one pass cannot show that its positions are better than ordinary GNSS
_UNCHECKED_NOISE = 1.25  # nor how much the next pass will differ


class Scales(NamedTuple):
    """What a survey shows of itself."""

    spacing_m: float
    smoothing: Smoothing
    regional_smoothing: Smoothing
    fading: Fading


class Prediction(NamedTuple):
    """What the other groups expect of held-out scans."""

    local: Table  # [report, column of an expectation]
    regional: Table
    silence: Floats  # by scan


def _regional_smoothing(spacing_m: float, noise_db: float) -> Smoothing:
    width_m = 1.5 * REGIONAL_SPACING * spacing_m
    return Smoothing(width_m, width_m, 1.0, 0.0, noise_db, peak=0.0)


class CrossValidation:
    """Holds out whole passes; or, if they barely overlap, a few scans at a time."""

    def __init__(self, survey: Survey) -> None:
        scans, self.survey = survey.scans, survey
        same_pass = np.diff(scans.in_pass, prepend=-1) == 0
        self._travel_m = np.diff(scans.along_m, prepend=0) * same_pass
        self._travel_m = np.clip(self._travel_m, 0, np.quantile(self._travel_m, 0.95))
        self.covered = survey.covered(scans.in_pass, SAME_STREET_M)
        overlap_m = self._travel_m[self.covered].sum()
        self.by_pass = bool(overlap_m > min(_LEAST_OVERLAP * self._travel_m.sum(), _AMPLE_OVERLAP_M))
        self.group = scans.in_pass
        if not self.by_pass:
            commonest = scans.carrier == np.bincount(scans.carrier).argmax()
            self.group, self.covered = np.cumsum(commonest, dtype=np.int32) // _BLOCK_SCANS, np.ones(len(scans), bool)
        self._layers = cache(self._make_layers)

    def _make_layers(self, spacing_m: float) -> tuple[Layer, Numbers, Layer, Numbers, NDArray]:
        local, group = self.survey.by_group(self.group, spacing_m)
        regional, parent = regional_layer(local, group)
        regional_group = np.empty(len(regional.place), np.int32)
        regional_group[parent] = group
        place_m, direction = self.survey.place_m, self.survey.scans.directions(2 * spacing_m)
        poses = np.stack([place_m.real, place_m.imag, direction.real, direction.imag], axis=-1)
        return local, group, regional, regional_group, poses

    def predict(
        self, chosen: NDArray[np.bool_], spacing_m: float, smoothing: Smoothing, regional_db: float
    ) -> Prediction:
        local, group, regional, regional_group, poses = self._layers(spacing_m)
        scans, family = self.survey.scans[chosen], self.survey.transmitters.family
        weakest_dbm = np.nan_to_num(np.fmin.reduceat(scans.rsrp_dbm, scans.start[:-1]), nan=NO_POWER)
        heard = (
            poses[chosen],
            self.group[chosen],
            scans.start,
            scans.transmitter,
            scans.carrier.astype(int),
            weakest_dbm,
            family,
        )
        near, wide, silence = (
            unsurveyed(len(scans.transmitter)),
            unsurveyed(len(scans.transmitter)),
            np.empty(len(scans)),
        )
        each, rows = np.arange(len(family) + 1, dtype=np.int32), len(family)
        scratch = each, np.zeros((rows, 4), f32), np.empty(rows, np.int32), np.empty((rows, 4), f32)
        _predict(
            regional, regional_group, _regional_smoothing(spacing_m, regional_db), *heard, *scratch, near, wide, silence
        )
        _predict(local, group, smoothing, *heard, *scratch, wide, near, silence)
        return Prediction(near, wide, silence)

    def choose_scales(self, spacing_m: float | None = None) -> Scales:
        """The scales that best predict held-out scans, by coordinate descent. An earlier map fixes the spacing."""
        # Evenly by distance, so that a long stop does not decide.
        reached = np.cumsum((self._travel_m + 0.1 * self._travel_m.mean() + 1e-9) * self.covered)
        chosen = (np.diff(np.floor(reached / reached[-1] * _MOST_PREDICTED), prepend=-1) > 0) & self.covered
        rsrp_dbm, noises_db = self.survey.scans[chosen].rsrp_dbm, [3.0, 4.0]
        spacings_m = _SPACINGS_M[self.by_pass | (_SPACINGS_M >= _LEAST_UNCHECKED_SPACING_M)]
        if spacing_m:
            spacings_m = spacing_m * np.array([0.7, 1, 1.4])

        def shaped(choice: tuple[int, ...]) -> tuple[float, Smoothing]:
            spacing, across = float(spacings_m[choice[0]]), _ACROSS[choice[1]]
            along_m = _WIDTH_SPACINGS * spacing / max(across / 1.5, 1)
            opposed = _OPPOSED_WEIGHTS[choice[2]], _LAGS[choice[3]] * spacing
            return spacing_m or spacing, Smoothing(along_m, along_m * across, *opposed, noises_db[0], peak=0.0)

        @cache
        def predicted(choice: tuple[int, ...]) -> Prediction:
            return self.predict(chosen, *shaped(choice), noises_db[1])

        def misfit(choice: tuple[int, ...]) -> float:
            local, _, silence = predicted(choice)
            # Student's t with five degrees of freedom.
            squared, variance = (rsrp_dbm - local[:, MEAN_DBM]) ** 2, local[:, VARIANCE_DB2]
            powers = np.nansum(0.5 * np.log(variance) + 3 * np.log1p(squared / (3 * variance)))
            return float(powers - np.log(local[:, CHANCE] + 1e-3).sum() - silence.sum()) / len(local)

        step_m = spacing_m or float(np.median(self._travel_m[self._travel_m >= self._travel_m.mean()])) + 1e-9
        choice: tuple[int, ...] = (int(np.abs(np.log(spacings_m / step_m)).argmin()), 1, 2, _LAGS.index(0))
        sizes = len(spacings_m), len(_ACROSS), len(_OPPOSED_WEIGHTS), len(_LAGS)
        for _ in range(2):
            noises_db[:] = (_rescaled_db(noises_db[n], rsrp_dbm, predicted(choice)[n]) for n in range(2))
            predicted.cache_clear()
            for axis, step in ((axis, step) for axis in range(len(choice)) for step in (1, -1)):
                while 0 <= choice[axis] + step < sizes[axis]:
                    other = (*choice[:axis], choice[axis] + step, *choice[axis + 1 :])
                    if misfit(other) > misfit(choice) - _LEAST_GAINS[axis]:
                        break
                    choice = other
        noises_db[:] = (_rescaled_db(noises_db[n], rsrp_dbm, predicted(choice)[n]) for n in range(2))
        spacing, smoothing = shaped(choice)
        return self._scales(spacing, smoothing, noises_db[1])

    def _scales(self, spacing_m: float, smoothing: Smoothing, regional_db: float) -> Scales:
        scans = self.survey.scans
        # Runs of scans, since the fading is in how one follows another.
        chosen = self.covered & (
            np.arange(len(scans)) // 100 % (int(self.covered.sum()) // (8 * _MOST_PREDICTED) + 1) == 0
        )
        chosen = chosen if chosen.any() else self.covered
        expected = self.predict(chosen, spacing_m, smoothing, regional_db).local
        fading = learn_fading(scans, scans[chosen], self.survey.transmitters, expected, spacing_m)
        if not self.by_pass:
            smoothing = smoothing._replace(noise_db=_UNCHECKED_NOISE * smoothing.noise_db)
        return Scales(spacing_m, smoothing._replace(peak=_PEAK), _regional_smoothing(spacing_m, regional_db), fading)


def _rescaled_db(noise_db: float, rsrp_dbm: Table, expected: NDArray) -> float:
    """The noise at which the powers' errors are as large as expected."""
    squared = (rsrp_dbm - expected[:, MEAN_DBM]) ** 2 / expected[:, VARIANCE_DB2]
    squared = squared[~np.isnan(squared)]
    return max(noise_db * float(np.minimum(squared, 9).mean()) ** 0.5, 0.5) if len(squared) > 10 else noise_db


@kernel
def _predict(
    layer: Layer,
    group: Numbers,
    smoothing: Smoothing,
    poses: Floats,
    hidden: Numbers,
    start: np.ndarray,
    transmitter: Numbers,
    carrier: np.ndarray,
    weakest_dbm: Table,
    family: Numbers,
    each: Numbers,
    sums: Table,
    heard: Numbers,
    tally: Table,
    wider: Table,
    expected: Table,
    silence: Floats,
) -> None:
    for n in range(len(poses)):
        first, end, pose = start[n], start[n + 1], (poses[n, 0], poses[n, 1], poses[n, 2], poses[n, 3])
        count = smooth_at(layer, smoothing, pose, group, np.int64(hidden[n]), sums, heard, tally)
        scan = Scan(each, transmitter[first:end], carrier[n], np.float64(weakest_dbm[n]))
        silence[n] = expect(
            heard[:count], tally, smoothing.noise_db, scan, family, wider[first:end], expected[first:end]
        )[0]
