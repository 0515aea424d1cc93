"""Numbers on their way into the page."""

import gzip
from base64 import b64encode
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

Data = dict[str, Any]

_CDF_LEVELS = np.linspace(0, 1, 201)


def packed(table: pl.DataFrame) -> str:
    """The columns that hold anything, as gzipped JSON. The page unpacks a table only when it is to be shown."""
    table = table.fill_nan(None)
    filled = table.select(column.implode() for column in table if column.count())
    return b64encode(gzip.compress((filled.write_ndjson() or "{}").encode(), 4, mtime=0)).decode()


def listed(values: ArrayLike, decimals: int) -> list[float | None]:
    return pl.Series(np.round(np.asarray(values, float), decimals), nan_to_null=True).to_list()


def place_decimals(geographic: bool) -> int:
    """For a centimetre in degrees, or a millimetre in a site's metres."""
    return 7 if geographic else 3


def to_millimetres(error_m: pl.Expr) -> pl.Expr:
    """Cut, not rounded: rounded twice, the worst error could show as more than the scores say."""
    return ((error_m * 1000).floor() / 1000).round(3)


def error_cdf(error_m: ArrayLike) -> Data:
    """Moments with no position count in the total, so the curve then stops short of 100%."""
    error_m = np.asarray(error_m, float)
    found_m = error_m[~np.isnan(error_m)]
    if not len(found_m):
        return {"x": [], "y": []}
    return {
        "x": listed(np.quantile(found_m, _CDF_LEVELS), 3),
        "y": listed(_CDF_LEVELS * len(found_m) / len(error_m), 4),
    }
