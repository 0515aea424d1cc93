"""Simulated trials, with vehicles and faults, on which the tracker's parameters are fitted and its parts are valued.

They share nothing with the fixed suites but the four calibration gNBs of each city: two make the map, and two the beams.
"""

from collections import Counter
from functools import cache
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
from cellfix.tracking.fixes import FixLog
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
    "gnss-alone": Trial({"gnss": True}, gnss={"outlier_share": 0.03}, beams=False),
    "bicycle": Trial(walk={"vehicle_mps": 4.5, "duration_s": 150}),
    "car": Trial(walk={"vehicle_mps": 10, "duration_s": 90, "acceleration_mps2": 3}),
    "bus": Trial(walk={"vehicle_mps": 7, "rides_from": 0.5, "rides_until": 0.8, "acceleration_mps2": 20}),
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
    "roof": Trial({"roof_m": 24}),
}
TRIALS = CLEAN | FAULTY


class Result(NamedTuple):
    error_m: np.ndarray
    radius_m: np.ndarray
    findings: Counter  # devices with each kind
    devices: int

    @property
    def loss(self):
        """Lower is better: the mean log error, and the quantile loss of the log radius as its 95th percentile."""
        excess = np.log((self.error_m + 0.5) / (self.radius_m + 0.5))
        return float(np.log(self.error_m + 0.5).mean() + 3 * np.maximum(0.95 * excess, -0.05 * excess).mean())

    def __str__(self):
        error_m, radius_m = self.error_m, self.radius_m
        return (
            f"{np.median(error_m):.2f} / {np.percentile(error_m, 95):.1f} m, radius {np.median(radius_m):.1f} m, "
            f"outside {(error_m > radius_m).mean():.1%}, far {(error_m > np.maximum(2 * radius_m, 10)).mean():.1%}"
        )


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


def run(name, seeds=range(4), walks=3, **options):
    """Track a trial's devices one by one, so that changed parameters apply in this process."""
    tables, findings = [], Counter()
    for seed in seeds:
        given, beam_map = inputs(name, seed, walks)
        for device, reports in given.log.devices.items():
            log = ReportLog({device: reports}) if TRIALS[name].beams else ()
            fixes, truth = (FixLog({device: each.devices[device]}) for each in (given.fixes, given.truth))
            track = cellfix.track(log, given.cells, beam_map, fixes=fixes, buildings=given.buildings, **options)
            tables.append(errors(track, truth).drop_nulls("error_m").drop_nans("error_m"))
            findings.update({finding.kind for finding in track.findings.get(device, ())})
    columns = (np.concatenate([table[column] for table in tables]) for column in ("error_m", "radius95_m"))
    return Result(*columns, findings, len(tables))
