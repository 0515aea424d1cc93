"""The measured surveys' passes, also with faults, tracked on maps of the other passes. No test log is read."""

import argparse
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
from suites import SHARED
from trials import Result, parameters

import cellfix
from cellfix.maps.radio.learning import study_survey
from cellfix.workflows.radio_accuracy import folds, held_out_trials, trial_errors, with_accuracy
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


FAULTS = [("rome-scanner", fault) for fault in (weaker, renumbered)] + [(name, backward) for name in ROME]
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
    whole = with_accuracy(study.map_of(study.survey, routes=True), study, recordings)
    return study, list(held_out_trials(study, recordings, most_scans=30_000)), whole


@cache
def map_without(name, fold):
    """With the whole survey's radius, so that its coverage is a test only under a fault."""
    study, _, whole = studied(name)
    radio = study.map_of(study.validation.survey.only(folds(study) != fold), routes=True)
    return replace(radio, live=whole.live, smoothed=whole.smoothed)


def run_trial(name, trial, seed=0, smoothed=False):
    survey, fault = TRIALS[name]
    error_m, radius_m, _ = trial_errors(
        map_without(survey, trial.fold), fault(trial) if fault else trial, smoothed, seed
    )
    return Result(error_m, radius_m, Counter())


def loss(random):
    """Draw a stretch, the longer the likelier, and give the function that scores it: its mean log error."""
    name = random.choice(list(TRIALS), p=np.array(WEIGHTS) / sum(WEIGHTS))
    study, trials, _ = studied(TRIALS[name][0])
    moments = np.array([len(each.time_s) for each in trials])
    trial, seed = trials[random.choice(len(trials), p=moments / moments.sum())], int(random.integers(1000))
    return lambda: float(np.log(run_trial(name, trial, seed).error_m + study.scales.spacing_m / 2).mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", help="their names; all by default")
    parser.add_argument("--set", nargs="+", default=[], help="other values, as in OPPOSITE_LANE_M=0")
    arguments = parser.parse_args()
    values = {name: float(value) for name, value in (word.split("=") for word in arguments.set)}
    print("| Trial | Rows | Error (m) | Median radius (m) | Outside it | Far outside | 80th percentile (m) |")
    print("|---" * 7 + "|")
    for name, smoothed in product(arguments.trials or TRIALS, (False, True)):
        held_out = studied(TRIALS[name][0])[1]
        with parameters(values):
            result = Result.pooled([run_trial(name, each, 0, smoothed) for each in held_out])
        rows, p80_m = "smoothed" if smoothed else "live", np.percentile(result.error_m, 80)
        print(f"| {name} | {rows} | {result} | {p80_m:.1f} |", flush=True)


if __name__ == "__main__":
    main()
