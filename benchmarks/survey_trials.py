"""The measured surveys' passes, also with faults, tracked on maps of the other passes. No test log is read."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
from suites import SHARED
from trials import Result

import cellfix
from cellfix.maps.radio.learning import study_survey
from cellfix.workflows.radio_accuracy import folds, held_out_trials, trial_errors
from cellfix.workflows.recordings import place_devices

ROME = ("rome-scanner", "rome-strongest", "rome-phone")
SURVEYS = (*ROME, "sweep-1", "sweep-6", "cork-phone")


def backward(trial):
    reports, ends_s = trial.reports[::-1], trial.reports.time_s[[0, -1]].sum()
    return trial._replace(reports=replace(reports, time_s=ends_s - reports.time_s), time_s=ends_s - trial.time_s)


def weaker(trial):
    reports = trial.reports[~(trial.reports.rsrp_dbm < np.nanquantile(trial.reports.rsrp_dbm, 0.3))]
    return trial._replace(reports=replace(reports, rsrp_dbm=reports.rsrp_dbm - 6))


def renumbered(trial):
    pci, number = np.unique(trial.reports.pci, return_inverse=True)
    pci[::4] = np.roll(pci[::4], 1)
    return trial._replace(reports=replace(trial.reports, pci=pci[number]))


FAULTS = [("rome-scanner", fault) for fault in (backward, weaker, renumbered)]
TRIALS = {name: (name, None) for name in SURVEYS} | {
    f"{name}, {fault.__name__}": (name, fault) for name, fault in FAULTS
}
WEIGHTS = [
    3 if name == "cork-phone" else 0.5 if fault else 1 for name, fault in TRIALS.values()
]  # Cork has most ground


@cache
def studied(name):
    log = cellfix.read_log(SHARED / "bench/surveyed" / name / "survey.csv.gz")
    recordings = place_devices([(name, log)], [], Counter())
    study = study_survey(recordings, None, name, Counter())
    return study, list(held_out_trials(study, recordings, most_scans=30_000))


@cache
def map_without(name, fold):
    study = studied(name)[0]
    return study.map_of(study.validation.survey.only(folds(study) != fold), routes=True)


def run_trial(name, trial, seed=0, smoothed=False):
    survey, fault = TRIALS[name]
    error_m, radius_m, _ = trial_errors(
        map_without(survey, trial.fold), fault(trial) if fault else trial, smoothed, seed
    )
    return Result(error_m, radius_m, Counter())


def loss(random):
    """Draw a stretch, the longer the likelier, and give the function that scores it: its mean log error."""
    name = random.choice(list(TRIALS), p=np.array(WEIGHTS) / sum(WEIGHTS))
    study, trials = studied(TRIALS[name][0])
    moments = np.array([len(each.time_s) for each in trials])
    trial, seed = trials[random.choice(len(trials), p=moments / moments.sum())], int(random.integers(1000))
    return lambda: float(np.log(run_trial(name, trial, seed).error_m + study.scales.spacing_m / 2).mean())


if __name__ == "__main__":
    for name, (survey, _) in TRIALS.items():
        for smoothed in (False, True):
            error_m = np.concatenate([run_trial(name, each, 0, smoothed).error_m for each in studied(survey)[1]])
            median_m, p80_m, p95_m = np.percentile(error_m, [50, 80, 95])
            print(
                f"{name:26}{'smoothed' if smoothed else 'live':9}{median_m:.2f} / {p80_m:.1f} / {p95_m:.1f} m",
                flush=True,
            )
