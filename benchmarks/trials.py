"""Simulated trials, with vehicles and faults, on which the tracker's parameters are fitted and its parts are valued.

They share only each city's four calibration gNBs with the fixed suites: two make the map, and two the beams.
"""

import argparse
from collections import Counter
from contextlib import contextmanager
from functools import cache, lru_cache
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

import cellfix
from cellfix.evaluation.scores import errors
from cellfix.maps.protractor import map_from_surveys
from cellfix.simulation.city import CitySettings
from cellfix.simulation.faults import Faults, with_faults
from cellfix.simulation.radio import RadioSettings
from cellfix.simulation.scenario import GnssSettings, simulate
from cellfix.simulation.walks import WalkSettings
from cellfix.tracking import params
from cellfix.tracking.sensors.beam_angle.tables import beam_tables
from cellfix.workflows.calibrate import load_surveys

SURVEYS = Path(__file__).resolve().parents[2] / "shared/data/ssb-survey"
UNSEEN_SEEDS = range(10**6, 2 * 10**6)  # fitting keeps below these
FIELD = {"blockage": 0.2, "persistence_m": 2.5, "wild_share": 0.03, "range_spread": 0.1}


class Trial(NamedTuple):
    faults: dict | None = None
    walk: dict | None = None
    radio: dict = FIELD
    city: dict | None = None
    gnss: dict | None = None
    beams: bool = True

    @property
    def has_gnss(self):
        return Faults(**self.faults or {}).gives_all_fixes


EXACT, STEADY = {"azimuth_error_deg": 0}, {"stops_per_minute": 0}
CLEAN = {
    "open": Trial(walk=STEADY, radio={}, city=EXACT | {"buildings": False}),
    "canyon": Trial(walk=STEADY, radio={}, city=EXACT),
    "field": Trial(),
    "serving": Trial(radio=FIELD | {"serving_only": True}),
    "gnss": Trial({"gnss": True}),
    "poor-gnss": Trial({"gnss": True}, gnss={"accuracy_m": 8, "drift_share": 0.85, "outlier_share": 0.1}),
    "gnss-alone": Trial({"gnss": True}, gnss={"outlier_share": 0.03}, beams=False),
    "bicycle": Trial(walk={"vehicle_mps": 4.5, "duration_s": 150}),
    "car": Trial(walk={"vehicle_mps": 10, "duration_s": 90, "acceleration_mps2": 3}),
    "bus": Trial(walk={"vehicle_mps": 7, "rides_from": 0.5, "rides_until": 0.8, "acceleration_mps2": 20}),
    "car-gnss": Trial({"gnss": True}, {"vehicle_mps": 10, "duration_s": 90}, gnss={"outlier_share": 0.03}),
    "car-gnss-alone": Trial({"gnss": True}, {"vehicle_mps": 15, "duration_s": 120}, beams=False),
}
FAULTY = {
    "wrong-start": Trial({"start_error_m": 60}),
    "frozen": Trial({"frozen_after_s": 70}),
    "reflected": Trial({"reflection_m": 35}),
    "pulled": Trial({"reflection_m": 50, "reflection_onset_s": 10}),
    "clock": Trial({"clock_late_s": -12}),
    "azimuths": Trial({"azimuth_error_deg": -16}),
    "stale": Trial({"swapped_share": 0.15, "moved_share": 0.15}),
    "off-air": Trial({"off_air_share": 0.25}),
    "cut": Trial({"cut_s": 50}),
    "gnss-cut": Trial({"cut_s": 50, "gnss": True}),
    "roof": Trial({"roof_m": 28}),
}
SPECIAL = {  # for parts that matter in no other trial
    "unsteady": Trial(walk=STEADY | {"pace_wobble": 0.2, "sway_m": 1}, radio={}, city=EXACT | {"buildings": False}),
    "poor-gnss-alone": Trial({"gnss": True}, gnss={"accuracy_m": 20}, beams=False),
}
TRIALS = CLEAN | FAULTY | SPECIAL


class Result(NamedTuple):
    error_m: np.ndarray
    radius_m: np.ndarray
    findings: Counter  # devices with each kind

    @classmethod
    def pooled(cls, results):
        error_m, radius_m, findings = zip(*results, strict=True)
        return cls(np.concatenate(error_m), np.concatenate(radius_m), sum(findings, Counter()))

    @property
    def loss(self):
        """Lower is better: the mean log error, the quantile loss of the log radius, and the share far outside it."""
        excess = np.log((self.error_m + 0.5) / (self.radius_m + 0.5))
        quantile_loss = np.maximum(0.95 * excess, -0.05 * excess).mean()
        return float(np.log(self.error_m + 0.5).mean() + 3 * quantile_loss + 3 * self.far_outside)

    @property
    def far_outside(self):
        return (self.error_m > np.maximum(2 * self.radius_m, 10)).mean()

    @property
    def brief(self):
        return f"{np.median(self.error_m):.2f} / {np.percentile(self.error_m, 95):.1f}"

    def __str__(self):
        error_m, radius_m = self.error_m, self.radius_m
        return (
            f"{np.median(error_m):.2f} / {np.percentile(error_m, 95):.1f} | {np.median(radius_m):.1f} | "
            f"{(error_m > radius_m).mean():.1%} | {self.far_outside:.1%}"
        )


def parameter(name):
    """By a name such as LOST_RADIUS_M or WALK.turn_rate."""
    return attrgetter(name)(params)


def set_parameter(name, value):
    outer, _, inner = name.partition(".")
    value = float(value) if isinstance(value, float) else value  # a NumPy one would have the kernels compiled again
    setattr(params, outer, parameter(outer)._replace(**{inner: value}) if inner else value)
    beam_tables.cache_clear()


@contextmanager
def parameters(values):
    """Other values for a while. Those that are compiled into a loop cannot be changed so."""
    usual = {name: parameter(name) for name in values}
    try:
        for name, value in values.items():
            set_parameter(name, value)
        yield
    finally:
        for name, value in usual.items():
            set_parameter(name, value)


@cache
def gnbs(number):
    """Two of Boston's or Charlotte's surveys to draw beams from, and a map of the other two."""
    surveys = load_surveys(sorted((SURVEYS / ("boston", "charlotte")[number % 2]).glob("g[1-4].csv")))
    surveys = surveys[::-1] if number > 1 else surveys
    return surveys[2:], map_from_surveys(surveys[:2])


@lru_cache(maxsize=64)
def inputs(name, seed):
    """Each seed is one journey in another city, at another pace, as steady or not, and with another radio range."""
    trial, (surveys, beam_map) = TRIALS[name], gnbs(seed % 4)
    random = np.random.default_rng(seed)
    spacing_m, pace_mps, range_m = random.uniform([80, 1.1, 105], [110, 1.6, 150]).tolist()
    wobble, sway_m = np.exp(random.uniform(*np.log([[0.03, 0.1], [0.2, 1]]))).tolist()
    city = {"azimuth_error_deg": 3, "skew_deg": 12 * (seed % 3), "spacing_m": spacing_m}
    walk = {"duration_s": 300, "duration_spread": 0.2, "stops_per_minute": 0.25, "pace_mps": pace_mps}
    walk |= {"pace_wobble": wobble, "sway_m": sway_m}
    scenario = simulate(
        surveys,
        1,
        city=CitySettings(**city | (trial.city or {})),
        walk=WalkSettings(**walk | (trial.walk or {})),
        radio=RadioSettings(range_m=range_m, **trial.radio),
        gnss=GnssSettings(**trial.gnss or {}),
        seed=seed,
    )
    return with_faults(scenario, Faults(**trial.faults or {}), seed), beam_map


def run_one(name, seed, /, **options):
    given, beam_map = inputs(name, seed)
    log = given.log if TRIALS[name].beams else ()
    track = cellfix.track(log, given.cells, beam_map, fixes=given.fixes, buildings=given.buildings, **options)
    table = errors(track, given.truth).drop_nulls("error_m").drop_nans("error_m")
    findings = Counter({finding.kind for found in track.findings.values() for finding in found})
    return Result(table["error_m"].to_numpy(), table["radius95_m"].to_numpy(), findings)


def run(name, seeds, **options):
    return Result.pooled([run_one(name, seed, **options) for seed in seeds])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", help="their names; all by default")
    parser.add_argument("--journeys", type=int, default=12)
    arguments = parser.parse_args()
    print("| Trial | Error (m) | Median radius (m) | Outside it | Far outside | Findings |\n" + "|---" * 6 + "|")
    for name in arguments.trials or TRIALS:
        result = run(name, UNSEEN_SEEDS[: arguments.journeys], smooth=name == "clock")
        findings = ", ".join(f"{count} {kind}" for kind, count in result.findings.items())
        print(f"| {name} | {result} | {findings} |", flush=True)


if __name__ == "__main__":
    main()
