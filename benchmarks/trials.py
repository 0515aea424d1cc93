"""Simulated trials, with vehicles and faults, on which the tracker's parameters are fitted and its parts are valued.

They share only each city's four calibration gNBs with the fixed suites: two make the map, and two the beams.
"""

from collections import Counter
from contextlib import contextmanager
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

import cellfix
from cellfix.evaluation.scores import errors
from cellfix.maps.protractor import map_from_surveys
from cellfix.maps.reports import ReportLog
from cellfix.simulation.city import CitySettings
from cellfix.simulation.faults import Faults, with_faults
from cellfix.simulation.radio import RadioSettings
from cellfix.simulation.scenario import GnssSettings, simulate
from cellfix.simulation.walks import WalkSettings
from cellfix.tracking import params
from cellfix.tracking.fixes import FixLog
from cellfix.tracking.sensors.beam_angle.tables import beam_tables
from cellfix.workflows.calibrate import load_surveys

SURVEYS = Path(__file__).resolve().parents[2] / "shared/data/ssb-survey"
FIELD = {"blockage": 0.2, "persistence_m": 2.5, "wild_share": 0.03, "range_spread": 0.1}


class Trial(NamedTuple):
    faults: dict | None = None
    walk: dict | None = None
    radio: dict = FIELD
    city: dict | None = None
    gnss: dict | None = None
    beams: bool = True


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
    "cut": Trial({"cut_s": 50}),
    "gnss-cut": Trial({"cut_s": 50, "gnss": True}),
    "roof": Trial({"roof_m": 28}),
}
TRIALS = CLEAN | FAULTY


class Result(NamedTuple):
    error_m: np.ndarray
    radius_m: np.ndarray
    findings: Counter  # devices with each kind
    devices: int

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
        error_m = self.error_m
        return f"{np.median(error_m):.2f} / {np.percentile(error_m, 95):.1f}, {(error_m <= self.radius_m).mean():.0%}"

    def __str__(self):
        error_m, radius_m = self.error_m, self.radius_m
        return (
            f"{np.median(error_m):.2f} / {np.percentile(error_m, 95):.1f} m, radius {np.median(radius_m):.1f} m, "
            f"outside {(error_m > radius_m).mean():.1%}, far {self.far_outside:.1%}"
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
def inputs(name, seed, walks):
    """Each seed is another city, with Boston's beams or Charlotte's."""
    trial = TRIALS[name]
    surveys = load_surveys(sorted((SURVEYS / ("boston", "charlotte")[seed % 2]).glob("g[1-4].csv")))
    surveys = surveys[::-1] if seed % 4 > 1 else surveys
    city = {"azimuth_error_deg": 3, "skew_deg": 12 * (seed % 3), "spacing_m": 85 + 7 * (seed % 4)}
    scenario = simulate(
        surveys[2:],
        walks,
        city=CitySettings(**city | (trial.city or {})),
        walk=WalkSettings(**{"duration_s": 300, "duration_spread": 0.2, "stops_per_minute": 0.25} | (trial.walk or {})),
        radio=RadioSettings(**trial.radio),
        gnss=GnssSettings(**trial.gnss or {}),
        seed=seed,
    )
    return with_faults(scenario, Faults(**trial.faults or {}), seed), map_from_surveys(surveys[:2])


def run(name, seeds=range(4), walks=3, only=None, **options):
    """Track a trial's devices one by one, so that changed parameters apply in this process."""
    tables, findings = [], Counter()
    for seed in seeds:
        given, beam_map = inputs(name, seed, walks)
        devices = list(given.log.devices.items())
        for device, reports in devices if only is None else [devices[only % len(devices)]]:
            log = ReportLog({device: reports}) if TRIALS[name].beams else ()
            fixes, truth = (FixLog({device: each.devices[device]}) for each in (given.fixes, given.truth))
            track = cellfix.track(log, given.cells, beam_map, fixes=fixes, buildings=given.buildings, **options)
            tables.append(errors(track, truth).drop_nulls("error_m").drop_nans("error_m"))
            findings.update({finding.kind for finding in track.findings.get(device, ())})
    columns = (np.concatenate([table[column] for table in tables]) for column in ("error_m", "radius95_m"))
    return Result(*columns, findings, len(tables))
