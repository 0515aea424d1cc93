"""Tables whose columns already have types: Parquet files, and pandas, Polars and Arrow tables."""

import sys
from typing import Any, Protocol

import polars as pl

from cellfix.errors import InputError
from cellfix.formats.files import MAX_ROWS, check_size
from cellfix.formats.tables.headers import Header, Wanted
from cellfix.formats.tables.table import LINE


class Frame(Protocol):
    """A pandas, Polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


def read_parquet(wanted: Wanted) -> tuple[pl.DataFrame, Header]:
    """The wanted columns, with LINE."""
    try:
        return _select(pl.scan_parquet(wanted.path.resolve(), glob=False), wanted)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as fault:
        raise InputError(f"{wanted.path}: the Parquet data is cut off or unusable ({str(fault)[:100]!r})") from None


def read_frame(frame: Any, wanted: Wanted) -> tuple[pl.DataFrame, Header]:
    """The wanted columns, with LINE."""
    if not (isinstance(frame, pl.LazyFrame) or hasattr(frame, "__arrow_c_stream__")):
        raise InputError(f"a table must be a path, or a pandas, Polars or Arrow table, not a {type(frame).__name__}")
    try:
        if (pandas := sys.modules.get("pandas")) and isinstance(frame, pandas.DataFrame):
            frame = frame.reset_index(drop=all(name in (None, *frame.columns) for name in frame.index.names))
            # A column of Python objects may mix numbers and text, as a file's may.
            frame = frame.astype({name: "string" for name, kind in frame.dtypes.items() if kind == "object"})
            frame = pl.from_pandas(frame.rename(columns=str))
        return _select(frame if isinstance(frame, pl.LazyFrame) else pl.DataFrame(frame).lazy(), wanted)
    except InputError:
        raise
    except (pl.exceptions.PolarsError, ValueError, TypeError) as fault:
        raise InputError(f"{wanted.path}: its columns cannot be read ({str(fault)[:200]})") from None


def _select(scan: pl.LazyFrame, wanted: Wanted) -> tuple[pl.DataFrame, Header]:
    schema = scan.collect_schema()
    header = wanted.find_header([schema.names()])
    check_size(wanted.path, scan.select(pl.len()).collect().item(), MAX_ROWS, "rows")
    columns = []
    for name, index in header.columns.items():
        kind, column = schema.dtypes()[index], pl.nth(index).alias(name)
        if kind == pl.Duration:
            column = column.dt.total_microseconds() / 1e6
        elif not (kind.is_numeric() or kind == pl.Datetime):
            column = column.dt.to_string() if kind.is_temporal() else column.cast(pl.String)
        columns.append(column)
    return scan.select(columns).with_row_index(LINE, offset=1).collect(), header
