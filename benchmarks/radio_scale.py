"""Calibrate simulated cities of up to 10 million reports over 1,000 km of street, and time tracking on the maps."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from measure import CELLFIX, measure
from suites import SHARED

import cellfix
from cellfix.maps.reports import RATS
from cellfix.simulation.city import CitySettings, make_city
from cellfix.simulation.powers import MacroNetwork, MacroSettings

STREET_KM_PER_MILLION = 100
BLOCKS, SPEED_MPS, REPORTED = 17, 10.0, 12  # the simulator's most blocks, so they grow with the city
START_S = 1_800_000_000


def write_city(folder, millions):
    """Every street is driven both ways, as often as it takes; the log is one more drive."""
    random = np.random.default_rng(0)
    spacing_m = 1e3 * STREET_KM_PER_MILLION * millions / (2 * BLOCKS * (BLOCKS + 1))
    city = make_city(CitySettings(blocks=BLOCKS, spacing_m=spacing_m), 3, random)
    network = MacroNetwork.draw(city, MacroSettings(spacing_m=500, beams=4, reported=REPORTED, rate_hz=10), random)
    streets = [(axis, across_m) for axis in (0, 1) for across_m in city.streets_m[1 - axis]]
    length_m = sum(np.ptp(city.streets_m[axis]) for axis, _ in streets)
    step_m = 4 * length_m * REPORTED / (1e6 * millions)

    def drive(number, axis, across_m, way):
        along_m = np.arange(*city.streets_m[axis, [0, -1]], step_m)[::way] + random.uniform(0, step_m)
        grid_m = np.stack([along_m, np.full_like(along_m, across_m + way * 2 + random.normal())], axis=-1)
        time_s = START_S + 1e4 * number + np.arange(len(along_m)) * step_m / SPEED_MPS / random.uniform(0.8, 1.2)
        reports = network.scan(time_s, grid_m[:, :: 1 - 2 * axis], random)
        names = "pci", "ssb", "arfcn", "rsrp_dbm", "lat", "lon"
        return pl.DataFrame(
            {"device": "car", "time": reports.time_s} | {name: getattr(reports, name) for name in names}
        )

    passes = [(*street, way) for street in streets for way in (1, -1, 1, -1)]
    count = 0
    with (folder / "survey.csv").open("wb") as file:
        for number, each in enumerate(passes):
            table = drive(number, *each)
            table.with_columns(pl.col("lat", "lon").round(7)).write_csv(file, include_header=not number)
            count += len(table)
    drive(0, *streets[BLOCKS // 2], 1).head(1500 * REPORTED).write_csv(folder / "log.csv")
    return count, length_m / 1e3


def tracking_times(map_path, log_path):
    """Seconds to load the map and give a first position; and the milliseconds that each scan then takes."""
    start_s = time.process_time()
    tracker = cellfix.Tracker(beam_map=(beam_map := cellfix.BeamMap.load(map_path)))
    load_s = time.process_time() - start_s
    log = cellfix.read_log(log_path)
    reports, start_s = next(iter(log.devices.values())), time.process_time()
    columns = reports.time_s, reports.pci, reports.ssb, reports.arfcn, reports.rsrp_dbm, reports.rat
    for *values, rat in zip(*(column.tolist() for column in columns), strict=True):
        if tracker.update(cellfix.Beam(*values, RATS[rat])):
            break
    first_s, start_s = time.process_time() - start_s, time.process_time()
    cellfix.track(log, beam_map=beam_map)
    scans = sum((np.diff(each.time_s, prepend=0) > 0.015).sum() for each in log.devices.values())
    scan_ms = 1e3 * (time.process_time() - start_s) / scans
    return f"load {load_s:.2f} s, first position {first_s:.2f} s, {scan_ms:.2f} ms a scan"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millions", type=float, nargs="*", default=[2.5, 10], help="of reports")
    arguments, rome = parser.parse_args(), SHARED / "bench/surveyed/rome-scanner"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cellfix.calibrate(rome / "survey.csv.gz").beam_map.save(folder / "rome.map")
        tracking_times(folder / "rome.map", rome / "log.csv.gz")  # compiles
        print("Rome:", tracking_times(folder / "rome.map", rome / "log.csv.gz"), flush=True)
        for millions in arguments.millions:
            count, street_km = write_city(folder, millions)
            before_s = sum(os.times()[2:4])
            wall_s, peak_mb = measure([*CELLFIX, "calibrate", folder / "survey.csv", "-o", folder / "city.map"])
            print(
                f"{count:,} reports over {street_km:,.0f} km: calibrate {wall_s:.0f} s",
                f"({sum(os.times()[2:4]) - before_s:.0f} s of CPU) and {peak_mb:,.0f} MB;",
                f"map {(folder / 'city.map').stat().st_size / 1e6:.0f} MB;",
                tracking_times(folder / "city.map", folder / "log.csv"),
                flush=True,
            )


if __name__ == "__main__":
    main()
