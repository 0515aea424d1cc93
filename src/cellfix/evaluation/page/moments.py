"""One device's story as one table, so that the map, the charts and the caption cannot disagree."""

import numpy as np
import polars as pl

from cellfix.evaluation.scores import CLOCK_SLACK_S, DENSE_STEP_S, HOLD_S

GAP = "gap"  # the status of a time for which the track has no row
_GAP_STEPS = 3  # a pause of this many usual steps is a gap
_ROWS_PER_STRETCH = 4  # that thinning usually keeps
_EXTREMES = {"error": 1, "gnssError": 1, "radius": 1, "power": -1}  # whether the worst is the highest or the lowest


def join_moments(rows: pl.DataFrame, scored: pl.DataFrame | None, gnss: pl.DataFrame | None) -> pl.DataFrame:
    """A moment for each row of the track, each scored time and the start of each gap. All tables have Unix seconds, t.

    A moment's error is the latest that was scored, at the time `scoredAt`. None is worked out afresh.
    """
    time_s = rows["t"].to_numpy()
    steps_s = np.diff(time_s, append=np.inf)
    usual_s = np.median(steps_s[:-1][steps_s[:-1] > 0]) if time_s[-1] > time_s[0] else 0.0
    before_gap = steps_s > max(2 * HOLD_S, _GAP_STEPS * usual_s)
    until_s = time_s + np.where(before_gap, HOLD_S, steps_s)
    moments = pl.DataFrame({"t": np.union1d(time_s, until_s[before_gap][:-1] + 2 * CLOCK_SLACK_S)})
    if scored is not None:
        scored = scored.with_columns(scoredAt="t")
        near = moments.join_asof(scored.select("t", "scoredAt"), on="t", strategy="nearest", tolerance=CLOCK_SLACK_S)
        moments = pl.concat([near.filter(pl.col("scoredAt").is_null()).select("t"), scored.select("t")]).sort("t")
    moments = _with_latest(moments, rows.with_columns(until=until_s), None)
    in_force = pl.col("t") <= pl.col("until")
    moments = moments.select("t", pl.when(in_force).then(pl.exclude("t", "until")))
    for table in (scored, gnss):
        moments = moments if table is None else _with_latest(moments, table, DENSE_STEP_S)
    return moments.with_columns(pl.col("status").fill_null(GAP))


def _with_latest(moments: pl.DataFrame, table: pl.DataFrame, hold_s: float | None) -> pl.DataFrame:
    early = table.with_columns(pl.col("t") - CLOCK_SLACK_S)
    return moments.join_asof(early, on="t", tolerance=hold_s, check_sortedness=False)


def spells(moments: pl.DataFrame) -> pl.DataFrame:
    """Each run of one status: status, start and end."""
    starts = moments.select("status", start="t").filter(pl.col("status").ne_missing(pl.col("status").shift()))
    return starts.with_columns(end=pl.col("start").shift(-1).fill_null(moments["t"][-1]))


def thinned(moments: pl.DataFrame, budget: int, keep_s: list[float]) -> pl.DataFrame:
    """About `budget` moments: of each stretch, the worst by every measure, and where each status begins and ends.

    The moments at `keep_s` stay too.
    """
    if len(moments) <= budget:
        return moments
    row, status = pl.col("row"), pl.col("status")
    table = moments.with_row_index("row").with_columns(
        stretch=row.cast(pl.Int64) * (budget // _ROWS_PER_STRETCH) // pl.len(),
        changed=status.ne_missing(status.shift()),
    )
    worst = [row.get((sign * pl.col(name)).arg_max()).alias(name) for name, sign in _EXTREMES.items() if name in table]
    extremes = table.group_by("stretch").agg(row.first(), *worst)
    changes = table.filter("changed").group_by("stretch", "status").agg(first=row.first(), last=row.last())
    kept = [*extremes.drop("stretch"), changes["first"], changes["last"]]
    # The row before a change is where the line breaks off.
    kept += [each.filter(each > 0) - 1 for each in kept[-2:]]
    chosen = row.is_in(pl.concat(kept).drop_nulls().implode()) | pl.col("t").is_in(keep_s) | (row == pl.len() - 1)
    return table.filter(chosen).select(moments.columns)
