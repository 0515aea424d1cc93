"""Calibrate and track the measured suites that have no cell sheet, beside tuned nearest neighbours."""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from nearest_neighbours import track_by_neighbours
from suites import SHARED, cellfix

VARIANTS = {"neighbours": None, "live": [], "smooth": ["--smooth"]}


def referee(suite, track, variant):
    job = "safety" if suite.parent.name == "faults" else "track"
    words = [sys.executable, SHARED / "bench/referee.py", job, suite, track, "--variant", variant]
    return subprocess.run(words, capture_output=True, text=True, check=False).stdout


def run_suite(suite, variants, seed, folder):
    beam_map, track = folder / "suite.map", folder / "track.csv"
    calibrate_s = cellfix("calibrate", suite / "survey.csv.gz", "-o", beam_map)[0]
    for variant in variants if suite.parent.name == "surveyed" else ["live"]:
        track.unlink(missing_ok=True)  # cellfix would not replace the baseline's table
        if variant == "neighbours":
            note = track_by_neighbours(suite / "survey.csv.gz", suite / "log.csv.gz", track)
        else:
            options = "--beam-map", beam_map, "--seed", seed, "-o", track, *VARIANTS[variant]
            note = f"calibrate {calibrate_s:.1f} s, track {cellfix('track', suite / 'log.csv.gz', *options)[0]:.1f} s"
        line = referee(suite, track, "smooth" if variant == "smooth" else "live")
        verdict = "" if variant == "neighbours" else line.partition("|")[2].strip()
        print(f"{suite.name:15}{variant:11}", *re.findall(r"\w+=\S+", line), "|", note, "|", verdict, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help="names of suites; all by default")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    surveys = [
        *sorted(SHARED.glob("bench/surveyed/*/survey.csv.gz")),
        *sorted(SHARED.glob("bench/faults/*/survey.csv.gz")),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for suite in (survey.parent for survey in surveys):
            if suite.name in arguments.suites or not arguments.suites:
                run_suite(suite, arguments.variants, arguments.seed, Path(folder))


if __name__ == "__main__":
    main()
