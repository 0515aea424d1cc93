"""The one reader of users' tables: CSV, TSV, gzip, xlsx, Parquet and data frames, as people really save them."""

import os
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cellfix.formats.files import read_head
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.tables.clocks import holds_dates
from cellfix.formats.tables.delimited import read_delimited
from cellfix.formats.tables.frames import Frame, read_frame, read_parquet
from cellfix.formats.tables.headers import RIVAL, Header, Wanted
from cellfix.formats.tables.numbers import is_no_value, parse_numbers
from cellfix.formats.tables.table import LINE, Table
from cellfix.storage import PathLike

Source = PathLike | Frame

_STATISTICS = r"(grand |sub)?totals?|count|sum|min(imum)?|max(imum)?|average|mean|stdev|median|\d+%-tile"
_UNIT = re.compile(r"(?i)(\D|m\^?2|iso ?8601|wgs ?84)*")
_NUMERIC = re.compile(r"time|lat|lon|pci|ssb|.*_(m|deg|dbm)")


def source_path(source: Source) -> Path:
    """The file; or, for a data frame, the name that messages give it."""
    return Path(source) if isinstance(source, str | os.PathLike) else Path("table")


def source_head(source: Source) -> bytes:
    """The start of a file, which tells the formats apart. A data frame has none."""
    return read_head(Path(source)) if isinstance(source, str | os.PathLike) else b""


def read_table(
    source: Source, required: Sequence[str], optional: Sequence[str] = (), options: ReadOptions = DEFAULT_OPTIONS
) -> Table:
    """Read the named columns, and no others. Title rows, blank rows and closing statistics are left out.

    A name matches its headers.SPELLINGS or the user's mapping, in any letter case and punctuation.
    """
    return read_whole(source, Wanted(source_path(source), required, optional, options))


def read_whole(source: Source, wanted: Wanted) -> Table:
    """All the parts as one table."""
    parts = list(read_parts(source, wanted))
    dropped = sum((part.dropped for part in parts), Counter[str]())
    return replace(parts[0], frame=pl.concat(part.frame for part in parts), dropped=dropped)


def read_parts(source: Source, wanted: Wanted) -> Iterator[Table]:
    """The table in one part or more, for a reader that would not hold all of its text at once."""
    parts: Iterable[tuple[pl.DataFrame, Header, str]]
    if not isinstance(source, str | os.PathLike):
        parts = [(*read_frame(source, wanted), "")]
    elif (head := read_head(wanted.path, 8)).startswith(b"PAR1"):
        parts = [(*read_parquet(wanted), "")]
    elif head.startswith(b"PK\x03\x04"):
        from cellfix.formats.tables.workbooks import read_workbook

        parts = [(*read_workbook(wanted), "")]
    else:
        parts = read_delimited(wanted)
    carried: dict[Hashable, Any] = {}
    for frame, header, separator in parts:
        yield to_table(frame, header, separator, wanted, carried)


def to_table(
    frame: pl.DataFrame, header: Header, separator: str, wanted: Wanted, carried: dict[Hashable, Any]
) -> Table:
    """The cells under a header, of a file or a stream, as rows of data with one column for each name."""
    headers = {name: header.cells[index].strip() for name, index in header.columns.items()}
    row_word = "line" if separator else "row"
    table = Table(
        wanted.path, frame, headers, wanted.options, row_word, separator == ";", Counter(), header.cells, carried
    )
    return _without_statistics(_without_rivals(_without_furniture(table)))


def _without_furniture(table: Table) -> Table:
    """Trim the cells, and remove blank rows, repeats of the header, and a row of units."""
    trimmed = pl.col(pl.String).str.strip_chars(" \t\r\n\0\xa0\u2009\u202f\u3000\u200b\ufeff")
    frame = table.frame.with_columns(trimmed).with_columns(pl.when(pl.col(pl.String) != "").then(pl.col(pl.String)))
    furniture = pl.all_horizontal(pl.col(list(table.headers)).is_null())
    if texts := [name for name in table.headers if frame[name].dtype == pl.String]:
        furniture |= pl.all_horizontal(pl.col(name).eq_missing(table.headers[name]) for name in texts)
    frame = frame.filter(~furniture)
    table = replace(table, frame=frame)
    first = (
        {name: str(cell) for name, cell in frame.row(0, named=True).items() if cell is not None} if len(frame) else {}
    )
    if all(_UNIT.fullmatch(cell) for name, cell in first.items() if name != LINE):
        words = pl.Series([cell for name, cell in first.items() if _NUMERIC.fullmatch(name)], dtype=pl.String)
        return table.drop((np.arange(len(table)) == 0) & (not is_no_value(words).all()), "row of units")
    return table


def _without_rivals(table: Table) -> Table:
    """Of several times, take the first that tells the day. Other columns that fit one name must agree."""
    if not (rivals := [name for name in table.headers if RIVAL in name]):
        return table
    frame, headers = table.frame, {name: header for name, header in table.headers.items() if name not in rivals}
    clocks = ["time", *(name for name in rivals if name.startswith("time"))]
    if len(clocks) > 1:
        dated = (name for name in clocks if holds_dates(frame[name], "date" in table))
        key = ("clock", *(table.headers[name] for name in clocks))
        if chosen := table.carried.get(key) or next(dated, None):
            table.carried[key] = chosen
            frame, headers["time"] = frame.with_columns(time=chosen), table.headers[chosen]
    for rival in rivals:
        if (name := rival.partition(RIVAL)[0]) != "time":
            ours, theirs = (frame[each].cast(pl.String) for each in (name, rival))
            differs = (ours != theirs) & ~((parse_numbers(ours) - parse_numbers(theirs)).abs() < 1e-6).fill_null(False)
            cause = f"the column {table.headers[rival]!r} says otherwise; choose with --column {name}=HEADER"
            table.refuse(differs.fill_null(False), name, cause)
            frame = frame.with_columns(pl.coalesce(name, rival))
    return replace(table, frame=frame.drop(rivals), headers=headers)


def _without_statistics(table: Table) -> Table:
    if "time" in table:
        is_text = table.frame["time"].dtype == pl.String
        return table.drop(is_text and table.matches("time", rf"^({_STATISTICS})\b"), "statistics row")
    # A site could bear such a name, so only rows at the very end count.
    closing = 0
    for row in table.frame.tail(20).reverse().iter_rows():
        if not any(re.fullmatch(rf"(?i)({_STATISTICS}):?", str(cell)) for cell in row):
            break
        closing += 1
    return table.drop(pl.int_range(len(table), eager=True) >= len(table) - closing, "statistics row")
