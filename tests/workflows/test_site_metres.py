"""Tracking, streaming and scoring in a site's own metres."""

import json

import numpy as np
import polars as pl
import pytest

from cellfix import InputError, track, write_track
from cellfix.workflows.evaluate import evaluate_files

TIME_S = np.arange(120) / 4
TRUTH = pl.DataFrame({"time": 1_800_000_000 + TIME_S, "x_m": TIME_S - 15, "y_m": 0.0, "z_m": 1.5})
NOISE_M = np.random.default_rng(0).normal(0, 0.3, (3, len(TIME_S)))
FIXES = TRUTH.with_columns(
    *(pl.col(name) + noise_m for name, noise_m in zip(TRUTH.columns[1:], NOISE_M, strict=True)),
    cov_xx_m2=0.09,
    cov_xy_m2=0.0,
    cov_yy_m2=0.09,
)


def test_a_track_is_in_metres_beats_its_fixes_and_equals_the_stream(command, tmp_path):
    result = track(fixes=FIXES)
    assert result.table.columns[:6] == ["device", "time", "x_m", "y_m", "z_m", "radius95_m"]
    write_track(result, tmp_path / "track.csv")
    scores, error_m = evaluate_files(tmp_path / "track.csv", TRUTH), np.hypot(*NOISE_M[:2])
    assert scores.moments == len(TRUTH) and scores.median_m < 0.85 * np.median(error_m) and scores.coverage > 0.85
    assert (result.table["z_m"] - 1.5).abs().median() < 0.15
    streamed = pl.DataFrame(map(json.loads, command("live", input=FIXES.write_csv()).stdout.splitlines()))
    np.testing.assert_allclose(streamed["x_m", "y_m", "z_m"], result.table["x_m", "y_m", "z_m"], atol=1e-3)
    with pytest.raises(InputError, match="needs degrees"):
        write_track(result, tmp_path / "track.gpx")


def test_metres_are_never_mixed_with_degrees():
    with pytest.raises(InputError, match="site's own metres, and the other inputs are in degrees"):
        track(fixes=[FIXES, TRUTH.select("time", lat=48.0, lon=2.0)])
