"""The one reader of users' tables: CSV, TSV, gzip, xlsx and Parquet, as people really save them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from cellfix.errors import InputError
from cellfix.formats import times
from cellfix.formats.delimited import LINE, read_delimited
from cellfix.formats.files import MAX_ROWS, check_size, read_head
from cellfix.formats.headers import Header, Wanted
from cellfix.formats.numbers import EITHER_COMMA, is_no_value, parse_numbers, shows_decimal_comma
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.storage import PathLike

Floats = NDArray[np.float64]

PLACEHOLDERS = (65535, 16777215, 2147483647)  # what modems and Android write for "no value"
FORMULA_START = r"[=+\-@\t\r]"  # a spreadsheet runs text that starts so
_STATISTICS = r"(?i)^(count|total|sum|min(imum)?|max(imum)?|average|mean|stdev|median|\d+%-tile)\b"
# Polars reads these spellings a hundred times faster than the general parser does.
_QUICK_TIMES = {
    "%Y-%m-%d %H:%M:%S%.f": False,
    "%Y-%m-%dT%H:%M:%S%.fZ": True,
    "%Y-%m-%dT%H:%M:%S%.f": False,
    "%Y-%m-%dT%H:%M:%S%.f%:z": True,
    "%Y-%m-%d %H:%M:%S%.f%:z": True,
}
_ZONE_STEP_S = 900  # zones change their offset only on a quarter of an hour


def describe_dropped(dropped: Counter[str]) -> str:
    """Why a file gave nothing."""
    return "; ".join(f"{reason}: {count:,}" for reason, count in dropped.most_common()) or "it has no rows"


@dataclass(frozen=True, eq=False)
class Table:
    """The wanted columns of a file, by our names. A column that the file lacks reads as empty."""

    path: Path
    frame: pl.DataFrame
    headers: dict[str, str]  # our name to the file's header
    options: ReadOptions = DEFAULT_OPTIONS
    row_word: str = "line"
    decimal_comma: bool = False
    dropped: Counter[str] = field(default_factory=Counter)

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: str) -> bool:
        return name in self.headers

    def require_rows(self, what: str) -> None:
        """Fail, with what became of the rows, if none is left."""
        if not len(self):
            raise InputError(f"{self.path}: it holds no {what} ({describe_dropped(self.dropped)})")

    def drop(self, mask: ArrayLike, reason: str) -> "Table":
        """The table without these rows, which are counted in `dropped`."""
        if not (count := int(np.count_nonzero(mask))):
            return self
        kept = self.frame.filter(~np.asarray(mask, bool))
        return replace(self, frame=kept, dropped=self.dropped + Counter({reason: count}))

    def fail(self, row: int, name: str, cause: str) -> NoReturn:
        """Raise an error that names the file, line, column and value."""
        value = self.frame[name][row] if name in self else None
        shown = "empty" if value is None else repr(str(value)[:60])
        place = f"{self.row_word} {self.frame[LINE][row]}, column {self.headers.get(name, name)!r}"
        raise InputError(f"{self.path}, {place} ({shown}): {cause}") from None

    def refuse(self, mask: ArrayLike, name: str, cause: str) -> None:
        """Fail at the first row of the mask, if there is one."""
        if len(rows := np.flatnonzero(mask)):
            self.fail(int(rows[0]), name, cause)

    def texts(self, name: str) -> pl.Series:
        """Text, with "" for empty cells, and without the apostrophe that keeps a formula from running."""
        if name not in self:
            return pl.repeat("", len(self), dtype=pl.String, eager=True).alias(name)
        text = self.frame[name].cast(pl.String).fill_null("")
        self.refuse(text.str.contains("\ufffd", literal=True), name, "it is not UTF-8; save the file as 'CSV UTF-8'")
        return text.str.replace(f"^'('*{FORMULA_START})", "$1") if text.str.starts_with("'").any() else text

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
        numbers = parse_numbers(text)
        if numbers.null_count() > text.null_count():
            self.refuse(numbers.is_null() & ~is_no_value(text), name, "it is not a number")
        if not self.decimal_comma and text.str.contains(",", literal=True).any():
            columns = self.frame.select(pl.col(pl.String)).iter_columns()
            if name not in ("lat", "lon") and not any(map(shows_decimal_comma, columns)):
                cause = "the comma could mark decimals or thousands; save the numbers without grouping"
                self.refuse(text.str.contains(EITHER_COMMA).fill_null(False), name, cause)
        return numbers.to_numpy(writable=True)

    def integers(self, name: str, largest: int, fraction_cause: str = "it must be a whole number") -> NDArray[np.int32]:
        """Whole numbers from 0 to `largest`, with -1 for empty cells and placeholders."""
        values = self.numbers(name)
        values[np.isnan(values) | np.isin(values, PLACEHOLDERS)] = -1
        self.refuse(values != np.floor(values), name, fraction_cause)
        self.refuse((values < -1) | (values > largest), name, f"it must be from 0 to {largest}")
        if largest >= 1000 and name in self and (text := self.frame[name]).dtype == pl.String:
            grouped = text.str.contains(r"[.,]000$")
            if not grouped.all():
                self.refuse(grouped.fill_null(False), name, "it could be a thousand times more; save it ungrouped")
        return values.astype(np.int32)

    def positions(self) -> tuple[Floats, Floats]:
        """Latitude and longitude, with NaN in both where either is empty or a placeholder."""
        lat, lon = self.numbers("lat"), self.numbers("lon")
        absent = (
            np.isnan(lat + lon) | ((lat == 0) & (lon == 0)) | np.isin(lat, PLACEHOLDERS) | np.isin(lon, PLACEHOLDERS)
        )
        lat[absent] = lon[absent] = np.nan
        swapped = (np.abs(lat) > 90) & (np.abs(lat) <= 180) & (np.abs(lon) <= 90)
        self.refuse(swapped, "lat", "a latitude is at most 90; are latitude and longitude swapped?")
        self.refuse(np.abs(lat) > 90, "lat", "it must be WGS84 degrees from -90 to 90")
        self.refuse((lon < -180) | (lon > 360), "lon", "it must be WGS84 degrees from -180 to 180")
        return lat, np.where(lon > 180, lon - 360, lon)

    def times(self, name: str = "time") -> Floats:
        """Unix seconds, with NaN for empty cells. `options.time_offset_s` is for the caller to add, or not."""
        seconds, zoneless = self.clock_times(name)
        self.refuse(zoneless, name, times.NO_ZONE)
        return seconds

    def clock_times(self, name: str = "time") -> tuple[Floats, NDArray[np.bool_]]:
        """Seconds since 1970, and the rows that stay on their own clock because no zone is known."""
        if name not in self:
            return np.full(len(self), np.nan), np.zeros(len(self), bool)
        column = self.frame[name]
        if isinstance(column.dtype, pl.Datetime):
            seconds = column.dt.epoch("us").to_numpy() / 1e6
            zoneless = ~np.isnan(seconds) & (column.dtype.time_zone is None)
        elif parse_numbers(column.drop_nulls().head(20).cast(pl.String)).is_not_null().any():
            seconds, zoneless = self._unix_times(name), np.zeros(len(self), bool)
        else:
            seconds, zoneless = self._spelled_times(name)
        self.refuse((seconds < 0) | (seconds >= times.LAST_TIME_S), name, "the year is outside 1970 to 2099")
        if self.options.zone is None:
            return seconds, zoneless
        rows = np.flatnonzero(zoneless)
        steps, first, step_of_row = np.unique(seconds[rows] // _ZONE_STEP_S, return_index=True, return_inverse=True)
        offsets_s = np.empty(len(steps))
        for index, step in enumerate(steps):
            try:
                offsets_s[index] = times.zone_offset_s(step * _ZONE_STEP_S, self.options.zone)
            except InputError as fault:
                self.fail(int(rows[first[index]]), name, str(fault))
        seconds[rows] -= offsets_s[step_of_row]
        return seconds, np.zeros(len(self), bool)

    def _unix_times(self, name: str) -> Floats:
        numbers = self.numbers(name)
        seconds, known = times.unix_seconds(numbers), numbers[~np.isnan(numbers)]
        self.refuse(np.isnan(seconds) & ~np.isnan(numbers), name, "it is not a Unix time from 1970 to 2099")
        if (text := self.frame[name]).dtype == pl.String:
            rounded = text.str.contains(r"^\d[.,]\d{1,5}[Ee]").fill_null(False)
            if rounded.sum() == len(known):
                self.refuse(rounded, name, "a spreadsheet has rounded the times away; export them with all digits")
        coarse = text.dtype == pl.Float32
        self.refuse(coarse & (numbers > 1e8), name, "32-bit floats hold such a time only to minutes; save 64 bits")
        # Days from 2009 to 2064, a few seconds apart. As Unix seconds they would be hundreds of rows a second in 1970.
        steps = np.diff(np.unique(known)) if len(known) and 40_000 < known.min() < known.max() < 60_000 else ()
        if len(steps) and np.median(steps) < 0.005:
            self.refuse(numbers > 0, name, "it looks like a spreadsheet's day number; format it as a date and time")
        return seconds

    def _spelled_times(self, name: str) -> tuple[Floats, NDArray[np.bool_]]:
        text = self.frame[name].cast(pl.String)
        if "date" in self:
            # A workbook gives a date alone as midnight, and a time alone on its day zero.
            day = self.frame["date"].cast(pl.String).str.strip_suffix(" 00:00:00")
            clock = text.str.replace(r"^1899-12-3[01] ", "")
            text = (day + " " + clock).zip_with(clock.str.contains(r"^\d\d?:") & day.is_not_null(), text)
        seconds, zoneless = np.full(len(self), np.nan), np.zeros(len(self), bool)
        rows = np.flatnonzero(text.is_not_null())
        for spelling, zoned in _QUICK_TIMES.items():
            if len(rows) and text.gather(rows[:1]).str.to_datetime(spelling, strict=False).is_not_null().all():
                parsed = text.gather(rows).str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
                parsed_s = parsed.dt.epoch("us").to_numpy() / 1e6
                read = parsed_s >= 0  # a two-digit year comes out as antiquity
                seconds[rows[read]], zoneless[rows[read]] = parsed_s[read], not zoned
                rows = rows[~read]
        rest = text.gather(rows)
        rows, rest = rows[~is_no_value(rest).to_numpy()], rest.filter(~is_no_value(rest))
        if rest.is_duplicated().any() and rest.str.contains(r"(?i)[ T]\d\d?:\d\d\s*([AP]M)?$").all():
            self.fail(int(rows[0]), name, "a spreadsheet has cut the seconds off the times; export them in full")
        date_order = self.options.date_order or times.infer_date_order(rest.str.head(10).unique(maintain_order=True))
        for row, value in zip(rows, rest, strict=True):
            try:
                seconds[row], zoned = times.parse_clock(value, date_order)
            except InputError as fault:
                self.fail(int(row), name, str(fault))
            zoneless[row] = not zoned
        return seconds, zoneless


def read_table(
    path: PathLike, required: Sequence[str], optional: Sequence[str] = (), options: ReadOptions = DEFAULT_OPTIONS
) -> Table:
    """Read the named columns, and no others. Title rows, blank rows and closing statistics are left out.

    A name matches itself, its headers.SPELLINGS or the user's mapping, in any letter case and punctuation.
    """
    parts = list(read_table_parts(path, required, optional, options))
    dropped = sum((part.dropped for part in parts), Counter[str]())
    return replace(parts[0], frame=pl.concat(part.frame for part in parts), dropped=dropped)


def read_table_parts(
    path: PathLike, required: Sequence[str], optional: Sequence[str] = (), options: ReadOptions = DEFAULT_OPTIONS
) -> Iterator[Table]:
    """The same table in one part or more, for a reader that would not hold all of its text at once."""
    path = Path(path)
    with_date = [*optional, "date"] if "time" in (*required, *optional) else optional
    wanted, head = Wanted(path, required, with_date, options), read_head(path, 8)
    parts: Iterable[tuple[pl.DataFrame, Header, str]]
    if head.startswith(b"PAR1"):
        parts = [(*_read_parquet(wanted), "")]
    elif head.startswith(b"PK\x03\x04"):
        from cellfix.formats.workbooks import read_workbook

        parts = [(*read_workbook(wanted), "")]
    else:
        parts = read_delimited(wanted)
    for frame, header, separator in parts:
        headers = {name: header.cells[index].strip() for name, index in header.columns.items()}
        row_word = "line" if separator else "row"
        yield _without_furniture(Table(path, frame, headers, options, row_word, decimal_comma=separator == ";"))


def _read_parquet(wanted: Wanted) -> tuple[pl.DataFrame, Header]:
    try:
        scan = pl.scan_parquet(wanted.path.resolve(), glob=False)
        schema = scan.collect_schema()
        header = wanted.find_header([schema.names()])
        check_size(wanted.path, scan.select(pl.len()).collect().item(), MAX_ROWS, "rows")
        columns = []
        for name, index in header.columns.items():
            kind, column = schema.dtypes()[index], pl.nth(index).alias(name)
            native = kind.is_numeric() or kind == pl.Datetime
            columns.append(
                column if native else column.dt.to_string() if kind.is_temporal() else column.cast(pl.String)
            )
        return scan.select(columns).with_row_index(LINE, offset=1).collect(), header
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as fault:
        raise InputError(f"{wanted.path}: the Parquet data is cut off or unusable ({str(fault)[:100]!r})") from None


def _without_furniture(table: Table) -> Table:
    """Trim the cells, and remove what is not data: blank rows, repeats of the header, and closing statistics."""
    trimmed = pl.col(pl.String).str.strip_chars()
    frame = table.frame.with_columns(pl.when(trimmed != "").then(trimmed))
    blank = pl.all_horizontal(pl.col(list(table.headers)).is_null())
    texts = [name for name in table.headers if frame[name].dtype == pl.String]
    if not texts:
        return replace(table, frame=frame.filter(~blank))
    repeat = pl.all_horizontal(
        pl.col(name).str.strip_prefix("\ufeff").eq_missing(table.headers[name]) for name in texts
    )
    table = replace(table, frame=frame.filter(~blank & ~repeat))
    if "time" not in texts:
        return table
    return table.drop(table.frame["time"].str.contains(_STATISTICS).fill_null(False), "statistics row")
