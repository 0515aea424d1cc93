"""The fixed suites, scored by their own referee. benchmarks/suites.py runs them all."""

import subprocess
import sys

import pytest

import cellfix


def referee(shared, suite, track, path, variant):
    cellfix.write_track(track, path)
    words = [sys.executable, shared / "bench/referee.py", "track", suite, path, "--variant", variant]
    return subprocess.run(words, capture_output=True, text=True, check=False)


def track_walks(shared, name, **options):
    suite, city = shared / "bench/walks" / name, name.partition("-")[0]
    beam_map = cellfix.calibrate([shared / f"data/ssb-survey/{city}/g{number}.csv" for number in (1, 2, 3, 4)]).beam_map
    return suite, cellfix.track(
        suite / "beams.csv.gz", suite / "cells.csv", beam_map, fixes=suite / "fixes.csv", **options
    )


@pytest.mark.parametrize(("name", "at_most_m"), [("boston-open", 5), ("charlotte-open", 7)])
def test_algorithm_1(shared, tmp_path, name, at_most_m):
    suite, track = track_walks(shared, name, method="mm-noloc")
    figures = referee(shared, suite, track, tmp_path / "track.csv", "live").stdout
    assert float(figures.partition("median_m=")[2].split()[0]) <= at_most_m


def test_the_default_method_on_sticky_beams(shared, tmp_path):
    suite, track = track_walks(shared, "boston-field", buildings=shared / "bench/walks/boston-field/buildings.geojson")
    result = referee(shared, suite, track, tmp_path / "track.csv", "live")
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("variant", ["live", "smooth"])
def test_a_measured_drive(shared, tmp_path, variant):
    suite = shared / "bench/drives/street-1"
    beam_map = cellfix.calibrate(suite / "survey.csv", suite / "cells.csv").beam_map
    options = {"fixes": suite / "fixes.csv", "smooth": variant == "smooth"}
    track = cellfix.track(suite / "beams.csv.gz", suite / "cells.csv", beam_map, **options)
    result = referee(shared, suite, track, tmp_path / "track.csv", variant)
    assert result.returncode == 0, result.stdout + result.stderr
