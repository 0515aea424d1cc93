"""Tracking a survey's own held-out passes, for the accuracy to expect and the radius that holds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellfix.maps.radio.learning import LEAST_SCANS, Study
from cellfix.maps.radio.map import Accuracy, RadioMap
from cellfix.maps.radio.paths import Points
from cellfix.maps.radio.scans import SCAN_S, Recording
from cellfix.maps.radio.validation import SAME_STREET_M, CrossValidation
from cellfix.maps.reports import Reports
from cellfix.site.frame import Floats
from cellfix.tracking import params
from cellfix.tracking.batch import Device, track_devices
from cellfix.tracking.radio_model import radio_model
from cellfix.tracking.rows import LAT, LON, RADIUS, TIME
from cellfix.workflows.held_out import cautious_share

_FOLDS = 6
_MOST_SCANS = 5000  # tracked in all
_SCANS_PER_TRIAL = 500
_GAP_STEPS = 20
_SETTLING_SHARE = 0.1  # of a trial, and at most:
_SETTLING_S = 30.0
_COVERED_WIDTHS = 1.5  # of the kernel: how near another pass must come for ground to count as surveyed


class Trial(NamedTuple):
    """Reports to track with a map that lacks them, and the survey's fresh positions meanwhile."""

    fold: int
    reports: Reports
    time_s: Floats
    place_m: Points
    covered: NDArray[np.bool_]  # by other passes


def with_accuracy(radio: RadioMap, study: Study, recordings: Sequence[Recording]) -> RadioMap:
    """The map, with what its held-out passes showed."""
    validation, routes = study.validation, len(radio.traffic) > 0
    trials = list(held_out_trials(study, recordings, _MOST_SCANS))
    outcomes: tuple[list[Floats], list[Floats]] = [], []
    for fold in sorted({trial.fold for trial in trials}):
        others = folds(study) != fold
        fold_map = study.map_of(validation.survey.only(others), routes)
        for smoothed, found in enumerate(outcomes):
            found += [trial_errors(fold_map, trial, bool(smoothed)) for trial in trials if trial.fold == fold]
    passes = _passes_per_street(validation) if validation.by_pass else 1.0
    live, smoothed_accuracy = (_accuracy(found, radio, passes) for found in outcomes)
    return replace(radio, live=live, smoothed=smoothed_accuracy, held_out_passes=len(outcomes[0]) * validation.by_pass)


def _passes_per_street(validation: CrossValidation) -> float:
    """How many passes cover a usual stretch, of those that are covered twice."""
    survey = validation.survey
    square = np.unique(np.round(survey.place_m / (2 * SAME_STREET_M)), return_inverse=True)[1]
    passes = np.bincount(np.unique(square.astype(np.int64) << 32 | survey.scans.in_pass) >> 32)
    # An earlier map's passes are not known, and may be many.
    return (
        math.inf if len(survey.earlier.place) else float(np.median(np.maximum(passes[square[validation.covered]], 2)))
    )


def folds(study: Study) -> NDArray[np.int32]:
    """Each scan's fold. With no ground covered twice, alternate blocks of scans stand in for passes."""
    group = np.unique(study.validation.group, return_inverse=True)[1]
    return (group % (_FOLDS if study.validation.by_pass else 2)).astype(np.int32)


def held_out_trials(study: Study, recordings: Sequence[Recording], most_scans: int) -> Iterator[Trial]:
    """Stretches of passes on ground that others cover, spread evenly over the survey."""
    validation, fold = study.validation, folds(study)
    scans, covered = validation.survey.scans, validation.covered
    if validation.by_pass:
        within_m = _COVERED_WIDTHS * study.scales.smoothing.across_m
        covered = validation.survey.covered(fold, within_m)
    stretches = [
        (each, rows)
        for each, whole in scans.by_pass()
        for run in _unbroken(scans.time_s, whole)
        for rows in np.array_split(run, -(-len(run) // _SCANS_PER_TRIAL))
        if covered[rows].sum() >= max(LEAST_SCANS, 0.3 * len(rows))
    ]
    share = most_scans / max(sum(len(rows) for _, rows in stretches), 1)
    for number, (each, rows) in enumerate(stretches):
        if np.ceil((number + 1) * share) == np.ceil(number * share):
            continue
        held_out, reports, path = fold[rows[0]], recordings[each.recording].reports, each.path
        time_s = scans.time_s[rows]
        reports = reports[slice(*np.searchsorted(reports.time_s, [time_s[0], time_s[-1] + SCAN_S]))]
        reports = reports[fold[rows][np.searchsorted(time_s, reports.time_s, "right") - 1] == held_out]
        settled_s = time_s[0] + min(_SETTLING_SHARE * (time_s[-1] - time_s[0]), _SETTLING_S)
        scan = rows[np.maximum(np.searchsorted(time_s, path.time_s, "right") - 1, 0)]
        scored = (path.time_s >= settled_s) & (path.time_s <= reports.time_s[-1]) & (fold[scan] == held_out)
        if scored.any():
            yield Trial(int(held_out), reports, path.time_s[scored], path.place_m[scored], covered[scan[scored]])


def _unbroken(time_s: Floats, rows: slice) -> list[NDArray[np.intp]]:
    """A large survey's sample has only some tiles, so a pass may leave it and come back."""
    step_s = np.diff(time_s[rows], prepend=time_s[rows.start])
    gap_s = _GAP_STEPS * np.quantile(step_s, 0.9) + 1
    return np.split(np.arange(rows.start, rows.stop), np.flatnonzero(step_s > gap_s))


def trial_errors(radio: RadioMap, trial: Trial, smoothed: bool, seed: int = 0) -> Floats:
    """[(error, the cloud's radius, whether covered), moment]."""
    (outcome,) = track_devices(radio_model(radio, smoothed), [Device(trial.reports, ())], smoothed, seed)
    if isinstance(outcome, str):
        return np.empty((3, 0))
    rows = outcome.rows[np.maximum(np.searchsorted(outcome.rows[:, TIME], trial.time_s + SCAN_S) - 1, 0)]
    east_m, north_m = radio.frame.to_local(rows[:, LAT], rows[:, LON])
    return np.stack([np.abs(east_m + 1j * north_m - trial.place_m), rows[:, RADIUS], trial.covered])


def _accuracy(found: list[Floats], radio: RadioMap, passes: float) -> Accuracy:
    """The scale and bias that give the smallest radii which hold, within limits that a few passes cannot move.

    The radius must hold where passes leave the others' ground too, since later journeys will do so as often.
    """
    error_m, cloud_m, covered = np.concatenate([np.empty((3, 0)), *found], axis=1)
    if covered.sum() < LEAST_SCANS:
        bias_m = max(params.UNCHECKED_BIAS_M, 2 * radio.smoothing.along_m)
        return Accuracy(
            radius_scale=params.RADIUS_SCALES[-1], bias_m=bias_m, lost_radius_m=2 * params.LOST_RADII * bias_m
        )
    median_m, p95_m = np.percentile(error_m[covered > 0], [50, 95]).tolist()
    choices, share, by_pass = [], cautious_share(len(found)), passes > 1
    # A pass differs from the mean of n others with a variance of 1 + 1/n, and each held-out one had one fewer.
    gain = math.sqrt(1 - passes**-2) if by_pass else 1.0
    for scale in (each for each in params.RADIUS_SCALES if by_pass or each >= params.UNCHECKED_RADIUS_SCALE):
        lacking_m = np.sqrt(np.maximum(error_m**2 - (scale * cloud_m) ** 2, 0))
        bias_m = min(float(np.quantile(lacking_m, share)), params.MOST_BIAS_MEDIANS * median_m)
        # Half of a pass's own scans say nothing of how far its positions are from another's.
        radius_m = np.hypot(
            scale * cloud_m, bias_m := max(bias_m, params.LEAST_BIAS_M) if by_pass else params.UNCHECKED_BIAS_M
        )
        # The pinball loss of the 95th percentile, in ratios so that a few lost moments do not decide.
        loss = np.mean(np.log(radius_m) + 20 * np.clip(np.log((error_m + 1e-9) / radius_m), 0, 1))
        choices.append((loss, gain * scale, gain * bias_m, params.LOST_RADII * float(np.median(radius_m))))
    return Accuracy(median_m, p95_m, *min(choices)[1:])
