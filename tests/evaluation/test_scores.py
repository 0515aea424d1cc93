import json
import runpy

import numpy as np
import polars as pl
import pytest

from cellfix.errors import InputError
from cellfix.evaluation.scores import errors, evaluate
from cellfix.formats.gnss import read_fixes
from cellfix.formats.options import ReadOptions
from cellfix.formats.tracks import read_track
from cellfix.workflows.evaluate import evaluate_files

METRE_DEG = 1 / 111_319.491  # of longitude on the equator
START_S = 1_700_000_000


def write_walk(path, seconds, east_m, start_lon=10.0, **columns):
    lon = (start_lon + np.asarray(east_m) * METRE_DEG + 180) % 360 - 180
    pl.DataFrame({"time": START_S + np.asarray(seconds), "lat": 0.0, "lon": lon, **columns}).write_csv(path)
    return path


@pytest.fixture(scope="module")
def referee(shared):
    return runpy.run_path(str(shared / "bench" / "referee.py"))


@pytest.mark.parametrize("suite", ["walks/boston-field", "drives/street-1"])
def test_track_figures_agree_with_the_referee(shared, referee, tmp_path, suite):
    folder, random = shared / "bench" / suite, np.random.default_rng(0)
    rows = pl.read_csv(folder / "truth.csv.gz").sample(fraction=0.9, seed=0)
    rows.with_columns(
        pl.col("time") + random.choice([-0.03, 0, 0.04], len(rows)),
        pl.col("lat") + random.normal(0, 5e-5, len(rows)),
        radius95_m=random.uniform(5, 20, len(rows)),
    ).write_csv(tmp_path / "track.csv")
    scores = evaluate_files(tmp_path / "track.csv", folder / "truth.csv.gz")
    theirs = referee["score_track"](folder, tmp_path / "track.csv", "live")
    ours = {"median_m": scores.median_m, "p95_m": min(scores.p95_m, 1e6), "missing": 1 - scores.availability}
    ours |= {"coverage": scores.coverage, "radius_over_p95": scores.median_radius95_m / ours["p95_m"]}
    assert ours == pytest.approx(theirs)


def test_csi_figures_agree_with_the_referee(shared, referee, tmp_path):
    site, random = shared / "bench" / "etoile", np.random.default_rng(0)
    referee["write_positions"](site, tmp_path / "truth.csv", None)
    truth = pl.read_csv(tmp_path / "truth.csv")
    position_m = truth.to_numpy() + random.normal(size=truth.shape)
    position_m[::100] = np.nan
    fixes = pl.DataFrame(position_m, truth.columns).fill_nan(None).with_columns(radius95_m=2.5, status=pl.lit("ok"))
    fixes.write_csv(tmp_path / "fixes.csv")
    scores = evaluate_files(tmp_path / "fixes.csv", tmp_path / "truth.csv")
    theirs = referee["score_csi"](site, tmp_path / "fixes.csv", None)
    ours = [scores.median_m, scores.p90_m, scores.horizontal.median_m, scores.coverage, scores.availability]
    assert ours == pytest.approx([*map(theirs.get, ["median_m", "p90_m", "horizontal_median_m", "coverage"]), 0.99])


def test_landmarks_are_interpolated_across_the_date_line_and_never_extrapolated(tmp_path):
    seconds = np.arange(100)
    track = read_track(write_walk(tmp_path / "track.csv", seconds, seconds + 3, start_lon=179.9996))
    truth = read_fixes(write_walk(tmp_path / "truth.csv", [10, 30, 80], [10, 30, 80], start_lon=179.9996))
    table = errors(track, truth)
    assert (table["time"].dt.epoch("s") - START_S).to_list() == list(range(10, 81))
    np.testing.assert_allclose(table["error_m"], 3, atol=1e-4)


def test_moments_with_no_position_count_against_the_track(tmp_path):
    seconds = np.arange(100)
    track = read_track(write_walk(tmp_path / "track.csv", seconds[:59], [2] * 59, radius95_m=5.0))
    scores = evaluate(track, read_fixes(write_walk(tmp_path / "truth.csv", seconds, [0] * 100)))
    assert (scores.availability, scores.coverage, scores.p80_m) == (0.6, 0.6, np.inf)
    assert (scores.median_m, scores.worst_m, scores.located.p95_m) == pytest.approx((2, 2, 2))


def test_a_wrong_clock_is_refused_until_the_offset_mends_it(tmp_path):
    track = write_walk(tmp_path / "track.csv", range(9), range(9))
    truth = write_walk(tmp_path / "truth.csv", range(7200, 7209), range(9))
    with pytest.raises(InputError, match="--time-offset=7200,"):
        evaluate_files(track, truth)
    assert evaluate_files(track, truth, options=ReadOptions(time_offset_s=7200)).worst_m == 0


def test_csi_fixes_meet_their_truth_by_time_when_both_have_times(tmp_path):
    (tmp_path / "fixes.csv").write_text("time,x_m,y_m\n10,0,3\n11.5,1.5,3\n12,2,3\n50,9,9\n")
    (tmp_path / "truth.csv").write_text("time,x_m,y_m\n12,2,0\n11,1,0\n10,0,0\n9,-1,0\n")
    scores = evaluate_files(tmp_path / "fixes.csv", tmp_path / "truth.csv")
    assert (scores.moments, scores.median_m, scores.worst_m) == (3, 3, 3)


def test_landmarks_over_five_minutes_apart_have_no_moments_between_them(tmp_path):
    walk = write_walk(tmp_path / "walk.csv", [0, 10, 400], [0, 10, 20])
    assert evaluate_files(walk, walk).moments == 12


def test_the_command_compares_with_gnss(command, tmp_path):
    seconds = np.arange(101)
    words = ["evaluate", write_walk(tmp_path / "track.csv", seconds, seconds, radius95_m=90.5)]
    words += ["--truth", write_walk(tmp_path / "truth.csv", seconds, seconds * 0)]
    words += ["--gnss", write_walk(tmp_path / "gnss.csv", seconds, seconds * 2)]
    figures = json.loads(command(*words, "--json").stdout)
    names = ["median_m", "p67_m", "p80_m", "p90_m", "p95_m", "worst_m", "coverage"]
    assert [figures[name] for name in names] == pytest.approx([50, 67, 80, 90, 95, 100, 91 / 101])
    assert (figures["gnss"]["median_m"], figures["availability"]) == pytest.approx((100, 1))
    assert "95th percentile 95.0 m 190.0 m" in " ".join(command(*words).stdout.split())
