"""The tracker at size, on simulated walks with sticky beams.

python benchmarks/scale.py step     an update's time, among few cells and buildings and among 100,000 of each
python benchmarks/scale.py day      peak memory on a 24-hour log with 100,000 cells, smoothed
python benchmarks/scale.py stream   memory of `cellfix live` over 10 million reports
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import shapely
from measure import CELLFIX, measure

import cellfix
from cellfix.formats.plain import write_cells
from cellfix.formats.tracks import read_track
from cellfix.maps.protractor import map_from_surveys
from cellfix.simulation.city import CitySettings
from cellfix.simulation.radio import RadioSettings
from cellfix.simulation.scenario import simulate
from cellfix.simulation.synthetic import synthetic_surveys
from cellfix.simulation.walks import WalkSettings
from cellfix.site.buildings import Buildings
from cellfix.site.cells import Cells
from cellfix.workflows.simulate import write_scenario

MANY = 100_000
SURVEYS = synthetic_surveys(7, np.random.default_rng(0))
BEAM_MAP = map_from_surveys(SURVEYS[:4])


def walk(duration_s):
    radio = RadioSettings(blockage=0.2, persistence_m=2, wild_share=0.03)
    settings = WalkSettings(duration_s=duration_s, duration_spread=0, stops_per_minute=0.2)
    return simulate(SURVEYS[4:], 1, city=CitySettings(gnb_share=1), walk=settings, radio=radio)


def in_a_large_region(city):
    """The city's cells and buildings among others 3 to 40 km away, which reuse its PCIs."""
    random, cells = np.random.default_rng(0), city.cells
    away_m = np.sqrt(random.uniform(3e3**2, 40e3**2, MANY)) * np.exp(2j * np.pi * random.random(MANY))
    lat, lon = city.frame.to_geodetic(away_m.real, away_m.imag)
    others = random.integers(0, 1008, MANY), lat, lon, random.uniform(0, 360, MANY), np.full(MANY, -1)
    own = cells.pci, cells.lat, cells.lon, cells.azimuth_deg, cells.arfcn
    columns = (np.concatenate(pair)[:MANY] for pair in zip(own, others, strict=True))
    footprints = np.concatenate([city.buildings().footprints, shapely.box(lon, lat, lon + 3e-4, lat + 2e-4)])
    return Cells(*columns, ("",) * MANY, ("",) * MANY), Buildings(footprints[:MANY])


def step(_):
    scenario = walk(900)
    reports, gnss = scenario.log.devices["walk000"], scenario.gnss.devices["walk000"]
    stream = [cellfix.Position(*fix, 5) for fix in zip(gnss.time_s, gnss.lat, gnss.lon, strict=True)]
    stream += [
        cellfix.Beam(*report)
        for report in zip(reports.time_s.tolist(), reports.pci.tolist(), reports.ssb.tolist(), strict=True)
    ]
    stream.sort(key=lambda measurement: measurement.time_s)
    for cells, buildings in ((scenario.city.cells, scenario.city.buildings()), in_a_large_region(scenario.city)):
        tracker = cellfix.Tracker(cells, BEAM_MAP, buildings)
        for _ in range(2):  # the first round compiles, and builds the indexes
            tracker, took_ms = tracker.for_another_device(), []
            for measurement in stream:
                start_s = time.perf_counter()
                tracker.update(measurement)
                took_ms.append(1e3 * (time.perf_counter() - start_s))
        print(
            f"{len(cells):,} cells, {len(buildings.footprints):,} buildings: mean {np.mean(took_ms):.2f} ms, "
            f"99th percentile {np.percentile(took_ms, 99):.2f} ms, worst {max(took_ms):.0f} ms"
        )


def write_site(scenario, folder):
    write_scenario(scenario, folder)
    BEAM_MAP.save(folder / "city.map")
    return [
        "--cells",
        folder / "cells.csv",
        "--beam-map",
        folder / "city.map",
        "--buildings",
        folder / "buildings.geojson",
    ]


def day(folder):
    scenario = walk(86_400)
    site = write_site(scenario, folder)
    write_cells(in_a_large_region(scenario.city)[0], folder / "cells.csv")
    files = [folder / "beams.csv", "--fixes", folder / "fixes.csv", "-o", folder / "track.csv"]
    _, peak_mb = measure([*CELLFIX, "track", "--smooth", *files, *site])
    scores = cellfix.evaluate(read_track(folder / "track.csv"), scenario.truth)
    print(
        f"{len(scenario.log.devices['walk000']):,} reports: peak {peak_mb:.0f} MB; median error {scores.median_m:.1f} m"
    )


def stream(folder, total=10_000_000):
    """One device walks throughout, repeating each report at 50 Hz, while others come and go."""
    scenario = walk(1800)
    reports = scenario.log.devices["walk000"]
    time_s = (reports.time_s + np.arange(10)[:, None] / 50).ravel()
    order = np.argsort(time_s, kind="stable")
    rows = list(
        zip(
            time_s[order].tolist(),
            *(np.tile(each, 10)[order].tolist() for each in (reports.pci, reports.ssb)),
            strict=True,
        )
    )
    words = [*CELLFIX, "live", *write_site(scenario, folder)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as live:
        live.stdin.write("device,time,pci,ssb\n")
        for sent in range(total):
            lap, row = divmod(sent, len(rows))
            time_s, pci, ssb = rows[row]
            device = "walker" if sent % 5000 else f"visitor{sent}"
            live.stdin.write(f"{device},{time_s + 1801 * lap:.2f},{pci},{ssb}\n")
            if (sent + 1) % (total // 10) == 0:
                print(f"{sent + 1:,} reports: {psutil.Process(live.pid).memory_info().rss / 1e6:.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    jobs = {"step": step, "day": day, "stream": stream}
    parser.add_argument("job", choices=jobs)
    with tempfile.TemporaryDirectory() as folder:
        jobs[parser.parse_args().job](Path(folder))


if __name__ == "__main__":
    main()
