"""Simulated walks through a city of which half was surveyed: by powers, by bearings, and by one map with both."""

import argparse
from dataclasses import replace

import numpy as np
import polars as pl

import cellfix
from cellfix.evaluation.scores import errors
from cellfix.maps.reports import ReportLog
from cellfix.simulation.city import CitySettings
from cellfix.simulation.powers import MacroSettings
from cellfix.simulation.radio import RadioSettings
from cellfix.simulation.scenario import simulate
from cellfix.simulation.synthetic import synthetic_surveys
from cellfix.simulation.walks import WalkSettings
from cellfix.tracking.fixes import FixLog

SURVEY_WALKS = 40


def compare(walks, seed):
    """Each way's errors, with whether the walker was on the surveyed side."""
    campaign = simulate(
        synthetic_surveys(3, np.random.default_rng(seed)),
        SURVEY_WALKS + walks,
        city=CitySettings(blocks=3, azimuth_error_deg=3),
        walk=WalkSettings(duration_s=400, duration_spread=0.2, stops_per_minute=0.2, rate_hz=2),
        radio=RadioSettings(blockage=0.2, persistence_m=3, wild_share=0.03, powers=True),
        macro=MacroSettings(),
        seed=seed,
    )
    city, devices = campaign.city, list(campaign.log.devices.items())
    west = {name: reports[reports.lon < city.frame.lon] for name, reports in devices[walks:]}
    both = cellfix.calibrate(ReportLog({name: each for name, each in west.items() if len(each)}), city.cells).beam_map
    log = ReportLog(dict(devices[:walks]))
    start, truth = (
        FixLog({name: fixes.devices[name] for name in log.devices}) for fixes in (campaign.start, campaign.truth)
    )
    surveyed = np.concatenate([each.lon < city.frame.lon for each in truth.devices.values()])
    ways = {"powers": (None, both), "bearings": (city.cells, replace(both, radio=None)), "both": (city.cells, both)}
    for way, site in ways.items():
        track = cellfix.track(log, *site, fixes=start, buildings=city.buildings())
        yield errors(track, truth).with_columns(way=pl.lit(way), surveyed=surveyed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--walks", type=int, default=8, help="in each city")
    parser.add_argument("--seeds", type=int, nargs="+", default=[21, 22, 23], help="one for each city")
    arguments = parser.parse_args()
    table = pl.concat([each for seed in arguments.seeds for each in compare(arguments.walks, seed)]).drop_nans(
        "error_m"
    )
    print(f"{table['surveyed'].mean():.0%} of the time is on the surveyed side. Median / 95th percentile, coverage:")
    for (way,), own in table.group_by("way", maintain_order=True):
        print(f"{way:10}", end="")
        for label, rows in (
            ("surveyed", own.filter("surveyed")),
            ("beyond", own.filter(~pl.col("surveyed"))),
            ("all", own),
        ):
            median_m, p95_m = np.percentile(rows["error_m"], [50, 95])
            print(
                f"{label} {median_m:.1f} / {p95_m:.1f} m, {(rows['error_m'] <= rows['radius95_m']).mean():.0%}",
                end="   ",
            )
        print()


if __name__ == "__main__":
    main()
