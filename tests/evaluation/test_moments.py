"""Joining and thinning a device's moments."""

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from cellfix.evaluation.page.moments import join_moments, thinned
from cellfix.evaluation.page.packing import to_millimetres
from cellfix.evaluation.summary import format_figure


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.floats(0, 0.3))
def test_thinning_keeps_the_extremes_and_leaves_no_lost_moment_far_from_a_kept_one(seed, lost_share):
    random, count, budget = np.random.default_rng(seed), 5000, 200
    lost = random.random(count) < lost_share**3
    error = np.where(random.random(count) < 0.3, np.nan, random.exponential(size=count))
    columns = {"t": np.arange(float(count)), "error": error, "power": random.normal(size=count)}
    moments = pl.DataFrame(columns | {"status": np.where(lost, "lost", "tracking")}).fill_nan(None)
    kept = thinned(moments, budget, [1234.0])
    assert len(kept) <= 3 * budget and {0, 1234, count - 1} <= set(kept["t"])
    assert (kept["error"].max(), kept["power"].min()) == (moments["error"].max(), moments["power"].min())
    kept_lost_s = kept.filter(status="lost")["t"].to_numpy()
    assert all(np.abs(kept_lost_s - time_s).min() <= 4 * count / budget for time_s in np.flatnonzero(lost))


def test_a_slow_track_has_a_gap_only_where_it_pauses_for_longer_than_usual():
    rows = pl.DataFrame({"t": [0.0, 10, 20, 30, 100, 110], "x": 1.0, "status": "tracking"})
    scored = pl.DataFrame({"t": [5.0, 20.0004, 50, 200], "error": [None, 2.0, None, None]})
    moments = join_moments(rows, scored, None)
    assert moments.filter(status="gap")["t"].round().to_list() == [31, 50, 200]
    assert moments.filter(pl.col("t").round() == 20)["error"].to_list() == [2.0]


def test_an_error_cut_for_the_page_never_reads_as_more_than_in_the_scores():
    errors_m = pl.DataFrame({"error": [3.1496, 3.1504, 0.2449, 40.0]})
    cut = errors_m.select(to_millimetres(pl.col("error")))["error"]
    assert [format_figure("_m", each + 1e-9) for each in cut] == [
        format_figure("_m", each) for each in errors_m["error"]
    ]
