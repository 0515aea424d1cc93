"""The page's data for CSI fixes: their errors or radii by place, and where, when and why samples gave no fix."""

import numpy as np
import polars as pl

from cellfix.evaluation.page.packing import Data, error_cdf, listed, packed, to_millimetres
from cellfix.evaluation.scores import evaluate_samples
from cellfix.evaluation.summary import as_rows
from cellfix.site.frame import Floats

MAX_SAMPLES = 30_000
MAX_CAUSES = 8
_WORST = 500  # samples that are drawn however the rest are thinned
_STRETCHES = 60


def samples_data(fixes: pl.DataFrame, true_m: Floats | None) -> Data:
    """`fixes` has a row per sample: x, y, z, radius, t, device, status and reason."""
    data: Data = {"page": "samples", "geographic": False, "rows": len(fixes)}
    table = fixes.fill_nan(None).with_row_index("sample", 1).with_columns(cause=_cause())
    table = table.with_columns(pl.col("cause").replace(_commonest(table)["cause"][MAX_CAUSES:], "other causes"))
    # A sample with no fix was somewhere near its device's last one, if the samples are a recording.
    before = pl.col("x", "y").forward_fill().backward_fill().over("device", order_by="t")
    table = table.with_columns(before) if table["t"].count() else table
    worst = "radius"
    if true_m is not None:
        position_m = fixes.select("x", "y", "z").to_numpy()
        scores = evaluate_samples(position_m, fixes["radius"].to_numpy(), true_m)
        offset_m, known = position_m - true_m, ~np.isnan(true_m[:, :2]).any(axis=1)
        error_m = np.hypot(offset_m[:, 0], offset_m[:, 1])
        data |= {"scores": as_rows(scores), "cdf": {"Horizontal": error_cdf(error_m[known])}}
        if scores.horizontal:
            data["cdf"]["3D"] = error_cdf(np.linalg.norm(offset_m[known], axis=1))
        true = {
            name: pl.Series(true_m[:, axis], nan_to_null=True).fill_null(table[name]) for axis, name in enumerate("xy")
        }
        table, worst = table.with_columns(**true, error=pl.Series(error_m, nan_to_null=True)), "error"
    return data | {"samples": packed(_drawn(table, worst))} | _causes(table)


def _cause() -> pl.Expr:
    words = pl.col("status", "reason").replace("", None).str.replace_all("_", " ")
    cause = pl.concat_str(words, separator=": ", ignore_nulls=True).replace("", "no fix")
    return pl.when(pl.col("x").is_null() | pl.col("y").is_null()).then(cause)


def _drawn(table: pl.DataFrame, worst: str) -> pl.DataFrame:
    """Evenly within each cause, so that a rare one still shows; and the worst of all."""
    evenly = pl.int_range(pl.len()).over("cause") % -(-len(table) // MAX_SAMPLES) == 0
    rows = table.filter(evenly | (pl.col(worst).rank("ordinal", descending=True) <= _WORST))
    return rows.select("sample", "cause", pl.col("x", "y", "radius", "t").round(3), to_millimetres(pl.col("^error$")))


def _causes(table: pl.DataFrame) -> Data:
    """How many samples each cause lost, and what share of each stretch of the file."""
    stretch = np.arange(len(table)) * min(_STRETCHES, len(table)) // len(table)
    sizes = np.bincount(stretch)
    causes = []
    for cause, count in _commonest(table).rows():
        hit = table["cause"].eq_missing(cause).to_numpy()
        shares = listed(np.bincount(stretch, hit) / sizes, 6)
        causes.append({"cause": cause, "count": count, "first": int(hit.argmax()) + 1, "shares": shares})
    return {"causes": causes, "stretchEdges": (np.append(0, np.cumsum(sizes)) + 0.5).tolist()}


def _commonest(table: pl.DataFrame) -> pl.DataFrame:
    return table["cause"].drop_nulls().value_counts().sort("count", "cause", descending=[True, False])
