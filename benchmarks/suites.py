"""Track the fixed suites in ../shared/bench with the command, and score them with their referee."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
VARIANTS = {
    "live": [],
    "smooth": ["--smooth"],
    "live-no-buildings": [],
    "smooth-no-buildings": ["--smooth"],
    "mm-noloc": ["--method", "mm-noloc"],
}


def cellfix(*arguments):
    start_s = time.perf_counter()
    subprocess.run([sys.executable, "-m", "cellfix", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start_s


def run_suite(suite, variants, folder):
    beam_map, track, buildings = folder / "suite.map", folder / "track.csv", suite / "buildings.geojson"
    options = ["--cells", suite / "cells.csv", "--fixes", suite / "fixes.csv", "--beam-map", beam_map, "-o", track]
    if (suite / "survey.csv").exists():
        cellfix("calibrate", suite / "survey.csv", "--cells", suite / "cells.csv", "-o", beam_map)
        options += ["--motion", "drive"]
    else:
        city = SHARED / "data/ssb-survey" / suite.name.partition("-")[0]
        cellfix("calibrate", *sorted(city.glob("g[1-4].csv")), "-o", beam_map)
    for variant in variants:
        if "no-buildings" in variant and not buildings.exists():
            continue
        extra = ["--buildings", buildings] if buildings.exists() and variant in ("live", "smooth") else []
        seconds = cellfix("track", suite / "beams.csv.gz", *options, *extra, *VARIANTS[variant])
        referee = [sys.executable, SHARED / "bench/referee.py", "track", suite, track]
        referee += ["--variant", "smooth" if "smooth" in variant else "live"]
        line = subprocess.run(referee, capture_output=True, text=True, check=False).stdout
        figures = dict(re.findall(r"(\w+)=(\S+)", line))
        verdict = line.partition("|")[2].strip() if variant in ("live", "smooth") else ""
        cells = [figures[name] for name in ("median_m", "p95_m", "coverage", "radius_over_p95")]
        print("|", " | ".join([suite.name, variant, *cells, f"{seconds:.1f}", verdict]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help="names of suites; all by default")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    arguments = parser.parse_args()
    print(
        "| Suite | Variant | Median (m) | 95th (m) | Coverage | Radius ÷ 95th | Time (s) | Targets |\n"
        + "|---" * 8
        + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for suite in (*sorted(SHARED.glob("bench/walks/*")), *sorted(SHARED.glob("bench/drives/*"))):
            if suite.name in arguments.suites or not arguments.suites:
                run_suite(suite, arguments.variants, Path(folder))


if __name__ == "__main__":
    main()
