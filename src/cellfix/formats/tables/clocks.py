"""A table's time column as Unix seconds."""

import re
from collections import defaultdict

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cellfix.errors import InputError
from cellfix.formats.tables import times
from cellfix.formats.tables.numbers import is_no_value, parse_numbers
from cellfix.formats.tables.table import Table
from cellfix.formats.tables.zones import to_utc
from cellfix.site.frame import Floats

Mask = NDArray[np.bool_]

# Polars reads these spellings a hundred times faster than the general parser does.
_QUICK_TIMES = {
    "%Y-%m-%d %H:%M:%S%.f": False,
    "%Y-%m-%dT%H:%M:%S%.fZ": True,
    "%Y-%m-%dT%H:%M:%S%.f": False,
    "%Y-%m-%dT%H:%M:%S%.f%:z": True,
    "%Y-%m-%d %H:%M:%S%.f%:z": True,
    "%Y.%m.%d_%H.%M.%S": False,
}
_PER_SECOND = {
    r"(?i:millis)|(\b|_|[a-z](?=M))(?i:ms)\b": 1e3,
    r"(?i)micros|(\b|_)[uµ]s\b": 1e6,
    r"(?i)nanos|(\b|_)ns\b": 1e9,
}
_LONGEST_ELAPSED_S = 1e8  # three years; a larger number is a Unix time


def read_times(table: Table) -> Floats:
    """Unix seconds, with NaN for empty cells. `options.time_offset_s` is for the caller to add, or not."""
    seconds, zoneless = read_clock(table)
    table.refuse(zoneless, "time", times.NO_ZONE)
    return seconds


def read_clock(table: Table) -> tuple[Floats, Mask]:
    """Seconds since 1970, and the rows that stay on their own clock because no zone is known."""
    seconds, zoneless = np.full(len(table), np.nan), np.zeros(len(table), bool)
    if "time" not in table:
        return seconds, zoneless
    column, header = table.frame["time"], table.headers["time"]
    if isinstance(column.dtype, pl.Datetime):
        seconds = column.dt.epoch("us").to_numpy() / 1e6
        zoneless = ~np.isnan(seconds) & (column.dtype.time_zone is None)
    elif not len(numbers := _first_numbers(column)):
        seconds, zoneless = _spelled_times(table, column.cast(pl.String))
    elif "date" in table and (numbers < 1e9).all():
        seconds, zoneless = _spelled_times(table, _packed_clock(table))
    else:
        seconds = _counted_times(table)
    table.refuse((seconds < 0) | (seconds >= times.LAST_TIME_S), "time", "the year is outside 1970 to 2099")
    if re.search(r"(?i)\bgpst\b", header):
        return seconds - times.GPS_AHEAD_OF_UTC_S * zoneless, np.zeros(len(table), bool)
    if not re.search(r"(?i)utc|gmt", header):
        if table.options.zone is None:
            return seconds, zoneless
        seconds = to_utc(table, seconds, zoneless, table.options.zone)
    elif stated := re.search(r"(?i)(utc|gmt) ?[+-]\d\d?(:?\d\d)?", header):
        seconds = to_utc(table, seconds, zoneless, stated[0])
    return seconds, np.zeros(len(table), bool)


def holds_dates(column: pl.Series, beside_date: bool) -> bool:
    """Whether a column tells the day too, as against an elapsed time or a bare time of day."""
    if len(numbers := _first_numbers(column)):
        return bool((numbers > _LONGEST_ELAPSED_S).all())
    pattern = r"\d:\d\d" if beside_date else r"\d.{4,}[T_\s]\d"
    return bool(column.drop_nulls().head(20).cast(pl.String).str.contains(pattern + r"|\d_\d").any())


def _first_numbers(column: pl.Series) -> pl.Series:
    first = column.drop_nulls().head(20).cast(pl.String)
    return parse_numbers(first.filter(~first.str.contains(":", literal=True))).drop_nulls()


def _packed_clock(table: Table) -> pl.Series:
    """Times of day written as hhmmss."""
    packed = table.numbers("time")
    unfit = (
        (packed < 0)
        | (packed >= 240_000)
        | (packed % 100 >= 60)
        | (packed % 10_000 >= 6000)
        | ((packed > 0) & (packed < 1))
    )
    table.refuse(unfit, "time", "beside a date, a time must be hh:mm:ss or hhmmss")
    return pl.Series(
        [
            None if each != each else f"{each // 1e4:02.0f}:{each // 100 % 100:02.0f}:{each % 100:09.6f}"
            for each in packed
        ],
        dtype=pl.String,
    )


def _counted_times(table: Table) -> Floats:
    numbers, header = table.numbers("time"), table.headers["time"]
    per_second = next((scale for pattern, scale in _PER_SECOND.items() if re.search(pattern, header)), 1)
    # The size of a Unix time tells its unit; that of an elapsed time does not.
    elapsed = numbers / per_second < _LONGEST_ELAPSED_S
    seconds, known = np.where(elapsed, numbers / per_second, times.unix_seconds(numbers)), numbers[~np.isnan(numbers)]
    table.refuse(np.isnan(seconds) & ~np.isnan(numbers), "time", "it is not a Unix time from 1970 to 2099")
    if (text := table.frame["time"]).dtype == pl.String:
        rounded = text.str.contains(r"^\d[.,]\d{1,5}[Ee]").fill_null(False)
        if rounded.sum() == len(known):
            table.refuse(rounded, "time", "a spreadsheet has rounded the times away; export them with all digits")
    coarse = text.dtype == pl.Float32
    table.refuse(coarse & (numbers > 1e8), "time", "32-bit floats hold such a time only to minutes; save 64 bits")
    # Days from 2009 to 2064, a few seconds apart. As Unix seconds they would be hundreds of rows a second in 1970.
    steps = np.diff(np.unique(known)) if len(known) and 40_000 < known.min() < known.max() < 60_000 else ()
    if len(steps) and np.median(steps) < 0.005:
        table.refuse(numbers > 0, "time", "it looks like a spreadsheet's day number; format it as a date and time")
    if re.search(r"(?i)gps.?(epoch|millis|sec)|\bgpst\b", header):
        seconds += times.GPS_EPOCH_S - times.GPS_AHEAD_OF_UTC_S
    return seconds


def _spelled_times(table: Table, text: pl.Series) -> tuple[Floats, Mask]:
    if "date" in table:
        # A workbook gives a date alone as midnight, and a time alone on its day zero.
        day = table.frame["date"].cast(pl.String).str.replace(r" 00:00:00(\.0+)?$", "")
        clock = text.str.replace(r"^1899-12-3[01] ", "")
        text = (day + " " + clock).zip_with(clock.str.contains(r"^\d\d?:") & day.is_not_null(), text)
    seconds, zoneless = np.full(len(table), np.nan), np.zeros(len(table), bool)
    rows = np.flatnonzero(text.is_not_null())
    for spelling, zoned in _QUICK_TIMES.items():
        if len(rows) and text.gather(rows[:1]).str.to_datetime(spelling, strict=False).is_not_null().all():
            parsed = text.gather(rows).str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
            parsed_s = parsed.dt.epoch("us").to_numpy() / 1e6
            read = parsed_s >= 0  # a two-digit year comes out as antiquity
            seconds[rows[read]], zoneless[rows[read]] = parsed_s[read], not zoned
            rows = rows[~read]
    if len(rows):
        rows = rows[~is_no_value(text.gather(rows)).to_numpy()]
        _parse_each(table, text.gather(rows), rows, seconds, zoneless)
    return seconds, zoneless


def _parse_each(table: Table, text: pl.Series, rows: NDArray[np.intp], seconds: Floats, zoneless: Mask) -> None:
    faults: defaultdict[str, list[int]] = defaultdict(list)
    if text.is_duplicated().any() and text.str.contains(r"(?i)[ T]\d\d?:\d\d\s*([AP]M)?$").all():
        faults["a spreadsheet has cut the seconds off the times; export them in full"] = rows.tolist()
    date_order = (
        table.options.date_order
        or table.carried.get("date order")
        or ("ymd" if "LATITUDE N/S" in table.all_headers else None)  # a Columbus logger
        or times.infer_date_order(text.str.head(10).unique(maintain_order=True))
    )
    table.carried["date order"] = date_order
    for row, value in zip(rows, text, strict=True):
        try:
            seconds[row], zoned = times.parse_clock(value, date_order)
            zoneless[row] = not zoned
        except InputError as fault:
            faults[str(fault)].append(row)
    for cause, faulty in faults.items():
        table.refuse(np.isin(np.arange(len(table)), faulty), "time", cause)
