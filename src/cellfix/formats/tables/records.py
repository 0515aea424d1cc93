"""Records from a format that is not a table, made into one so that the same checks apply."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path

import polars as pl

from cellfix.formats.files import MAX_ROWS, check_size
from cellfix.formats.options import ReadOptions
from cellfix.formats.tables.table import LINE, Table

_UTC = ReadOptions(zone="UTC")  # NMEA, GPX and KML define their times as UTC


def gather(path: Path, schema: Mapping[str, type[pl.DataType]], rows: Iterable[Sequence[object]]) -> pl.DataFrame:
    """A frame from rows, in batches so that Python objects never pile up."""
    frame, remaining = pl.DataFrame(schema=schema), iter(rows)
    while batch := list(islice(remaining, 50_000)):
        frame = frame.vstack(pl.DataFrame(batch, schema=schema, orient="row"))
        check_size(path, len(frame), MAX_ROWS, "records")
    return frame


def records_table(
    path: Path,
    names: Sequence[str],
    records: Iterable[tuple[int, Mapping[str, object]]],
    row_word: str,
    dropped: Counter[str] | None = None,
) -> Table:
    """A table of the named fields of (place in the file, record) pairs."""
    rows = ([place, *(_text(record.get(name)) for name in names)] for place, record in records)
    frame = gather(path, {LINE: pl.UInt32, **dict.fromkeys(names, pl.String)}, rows)
    return Table(path, frame, {name: name for name in names}, _UTC, row_word, dropped=dropped or Counter())


def _text(value: object) -> str | None:
    return None if value is None else str(value).strip().encode(errors="replace").decode() or None
