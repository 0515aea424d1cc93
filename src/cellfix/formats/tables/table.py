"""A table's columns as checked numbers, names and places."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from cellfix.errors import InputError
from cellfix.formats.files import describe_dropped, encoding_advice
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.tables.numbers import (
    either_mark,
    is_no_value,
    parse_coordinates,
    parse_numbers,
    shows_decimal_mark,
)
from cellfix.site.frame import Floats

LINE = "_line"  # the column that holds each row's line in the file
PLACEHOLDERS = (65535, 16777215, 2147483647)  # what modems and Android write for "no value"
FORMULA_START = r"[=+\-@\t\r]"  # a spreadsheet runs text that starts so
_SIDES = {"lat": "NS", "lon": "EW"}


class RowError(InputError):
    """Some rows cannot be used. That ends a file, while a stream goes on without them."""

    def __init__(self, message: str, lines: Sequence[int] = (), cause: str = "") -> None:
        super().__init__(message)
        self.lines, self.cause = lines, cause


@dataclass(frozen=True, eq=False)
class Table:
    """The wanted columns of a file, or of a part of one, by our names. A column that it lacks reads as empty."""

    path: Path
    frame: pl.DataFrame
    headers: dict[str, str]  # our name to the file's header
    options: ReadOptions = DEFAULT_OPTIONS
    row_word: str = "line"
    decimal_comma: bool = False  # whether its separator suggests one
    dropped: Counter[str] = field(default_factory=Counter)
    all_headers: Sequence[str] = ()
    carried: dict[Hashable, Any] = field(default_factory=dict)  # what one part of a file or stream tells the next

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: str) -> bool:
        return name in self.headers

    @property
    def lines(self) -> NDArray[np.uint32]:
        """Each row's place in the file."""
        return self.frame[LINE].to_numpy()

    def require_rows(self, what: str) -> None:
        """Fail, with what became of the rows, if none is left."""
        if not len(self):
            raise InputError(f"{self.path}: it holds no {what} ({describe_dropped(self.dropped)})")

    def drop(self, mask: ArrayLike, reason: str) -> Table:
        """The table without these rows, which are counted in `dropped`."""
        if not (count := int(np.count_nonzero(mask))):
            return self
        kept = self.frame.filter(~np.asarray(mask, bool))
        return replace(self, frame=kept, dropped=self.dropped + Counter({reason: count}))

    def refuse(self, mask: ArrayLike, name: str, cause: str) -> None:
        """Fail if the mask has a row, naming the file, and the line, column and value of the first."""
        if not len(rows := np.flatnonzero(mask)):
            return
        value = self.frame[name][int(rows[0])] if name in self else None
        shown = "empty" if value is None else repr(str(value)[:60])
        cause = f"it is not UTF-8; {encoding_advice(self.path)}" if "\ufffd" in str(value) else cause
        place = f"{self.row_word} {self.lines[rows[0]]}, column {self.headers.get(name, name)!r}"
        raise RowError(f"{self.path}, {place} ({shown}): {cause}", self.lines[rows].tolist(), cause) from None

    def texts(self, name: str) -> pl.Series:
        """Text, with "" for empty cells, and without the apostrophe that keeps a formula from running."""
        if name not in self:
            return pl.repeat("", len(self), dtype=pl.String, eager=True).alias(name)
        text = self.frame[name].cast(pl.String).fill_null("")
        if text.str.len_bytes().sum() != text.str.len_chars().sum():
            self.refuse(text.str.contains("\ufffd", literal=True), name, "it is not UTF-8")
            # Names that look the same are the same.
            text = text.str.replace_all(r"\p{Zs}", " ").str.replace_all("[\u200b\ufeff]", "").str.normalize("NFC")
        return text.str.replace(f"^'('*{FORMULA_START})", "$1") if text.str.starts_with("'").any() else text

    def matches(self, name: str, pattern: str) -> NDArray[np.bool_]:
        """Where a column's text holds the pattern, in any letter case."""
        if name not in self:
            return np.zeros(len(self), bool)
        return self.frame[name].cast(pl.String).str.contains(f"(?i){pattern}").fill_null(False).to_numpy()

    def numbers(self, name: str, *, required: bool = False) -> Floats:
        """Finite numbers, with NaN for empty cells unless a value is required."""
        if name not in self:
            values = np.full(len(self), np.nan)
        elif self.frame[name].dtype.is_numeric():
            values = self.frame[name].cast(pl.Float64).to_numpy(writable=True)
        else:
            values = self._parse_numbers(name)
        self.refuse(np.isinf(values), name, "it is not a finite number")
        if required:
            self.refuse(np.isnan(values), name, "a number is needed here")
        return values

    def _parse_numbers(self, name: str) -> Floats:
        text = self.frame[name].cast(pl.String)
        numbers = parse_numbers(text, name.partition(" ")[0])
        if numbers.null_count() > text.null_count():
            if name in _SIDES:
                numbers = numbers.fill_null(parse_coordinates(text, _SIDES[name]))
            cause = "it is not a number" + (f", or degrees {' or '.join(_SIDES[name])}" if name in _SIDES else "")
            self.refuse(numbers.is_null() & ~is_no_value(text), name, cause)
        if name not in _SIDES and self._text_columns and self._has_commas:
            self._refuse_grouping(name, text)
        return numbers.to_numpy(writable=True)

    @cached_property
    def _text_columns(self) -> list[pl.Series]:
        return [column for column in self.frame if column.dtype == pl.String]

    @cached_property
    def _has_commas(self) -> bool:
        return any(self.frame.select(pl.col(pl.String).str.contains(",", literal=True).any()).row(0))

    def _refuse_grouping(self, name: str, text: pl.Series) -> None:
        """1.200 is doubtful among decimal commas, and 1,200 anywhere else."""
        for mark in ",.":
            if not (doubtful := text.str.contains(either_mark(mark))).any() or shows_decimal_mark(text, mark):
                continue
            commas, points = (any(shows_decimal_mark(column, each) for column in self._text_columns) for each in ",.")
            if commas if mark == "." else not (commas or (self.decimal_comma and not points)):
                cause = f"the {mark!r} could mark decimals or thousands; save the numbers without grouping"
                self.refuse(doubtful.fill_null(False), name, cause)

    def integers(self, name: str, largest: int, fraction_cause: str = "it must be a whole number") -> NDArray[np.int64]:
        """Whole numbers from 0 to `largest`, with -1 for empty cells and placeholders."""
        if name not in self:
            return np.full(len(self), -1)
        values = self.numbers(name)
        values[np.isnan(values) | np.isin(values, (*PLACEHOLDERS, 2.0**63))] = -1
        self.refuse(values != np.floor(values), name, fraction_cause)
        self.refuse((values < -1) | (values > largest), name, f"it must be from 0 to {largest}")
        if largest >= 1000 and (text := self.frame[name]).dtype == pl.String:
            grouped = text.str.contains(r"[.,]000$")
            if not grouped.all():
                self.refuse(grouped.fill_null(False), name, "it could be a thousand times more; save it ungrouped")
        return values.astype(np.int64)

    def positions(self) -> tuple[Floats, Floats]:
        """Latitude and longitude, with NaN in both where either is empty or a placeholder."""
        lat, lon = self.numbers("lat"), self.numbers("lon")
        absent = (
            np.isnan(lat + lon) | ((lat == 0) & (lon == 0)) | np.isin(lat, PLACEHOLDERS) | np.isin(lon, PLACEHOLDERS)
        )
        lat[absent] = lon[absent] = np.nan
        lat[self.matches("lat_side", "^S(outh)?$") & (lat > 0)] *= -1
        lon[self.matches("lon_side", "^W(est)?$") & (lon > 0)] *= -1
        swapped = (np.abs(lat) > 90) & (np.abs(lat) <= 180) & (np.abs(lon) <= 90)
        self.refuse(swapped, "lat", "a latitude is at most 90; are latitude and longitude swapped?")
        self.refuse(np.abs(lat) > 90, "lat", "it must be WGS84 degrees from -90 to 90")
        self.refuse((lon < -180) | (lon > 360), "lon", "it must be WGS84 degrees from -180 to 180")
        return lat, np.where(lon > 180, lon - 360, lon)
