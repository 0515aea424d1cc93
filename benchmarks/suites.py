"""Track the fixed suites in ../shared/bench with the command, and score them with their referee."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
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
    """The CPU seconds that the command took, and what it printed."""
    start_s = sum(os.times()[2:4])
    words = [sys.executable, "-m", "cellfix", *map(str, arguments)]
    said = subprocess.run(words, check=True, capture_output=True, text=True).stdout
    return sum(os.times()[2:4]) - start_s, said


def run_suite(suite, variants, seed, folder):
    beam_map, track, buildings = folder / "suite.map", folder / "track.csv", suite / "buildings.geojson"
    options = ["--cells", suite / "cells.csv", "--fixes", suite / "fixes.csv", "--beam-map", beam_map, "-o", track]
    faulty = suite.parent.name == "faults"
    if (suite / "survey.csv").exists():
        cellfix("calibrate", suite / "survey.csv", "--cells", suite / "cells.csv", "-o", beam_map)
    else:
        city = SHARED / "data/ssb-survey" / ("boston" if faulty else suite.name.partition("-")[0])
        cellfix("calibrate", *sorted(city.glob("g[1-4].csv")), "-o", beam_map)
    for variant in ["smooth" if suite.name == "clock-slip" else "live"] if faulty else variants:
        if "no-buildings" in variant and not buildings.exists():
            continue
        extra = ["--buildings", buildings] if buildings.exists() and variant in ("live", "smooth") else []
        log = suite / ("log.csv.gz" if faulty else "beams.csv.gz")
        seconds, said = cellfix("track", log, *options, *extra, "--seed", seed, *VARIANTS[variant])
        referee = [sys.executable, SHARED / "bench/referee.py", "safety" if faulty else "track", suite, track]
        referee += ["--variant", "smooth" if "smooth" in variant else "live"]
        figures, _, verdict = subprocess.run(referee, capture_output=True, text=True, check=False).stdout.partition("|")
        with_findings = len(set(re.findall(r"^found: (\S+):", said, re.MULTILINE)))
        cells = [" ".join(figures.split()[2:]), str(with_findings), f"{seconds:.1f}"]
        verdict = verdict.strip() if variant in ("live", "smooth") else ""
        print("|", " | ".join([suite.name, variant, *cells, verdict]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help="names of suites; all by default")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("| Suite | Variant | Figures | Devices with findings | CPU (s) | Targets |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for suite in [
            sheet.parent
            for kind in ("walks", "drives", "faults")
            for sheet in sorted(SHARED.glob(f"bench/{kind}/*/cells.csv"))
        ]:
            if suite.name in arguments.suites or not arguments.suites:
                run_suite(suite, arguments.variants, arguments.seed, Path(folder))


if __name__ == "__main__":
    main()
