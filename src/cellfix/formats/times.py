"""Times as tools and spreadsheets spell them, turned into Unix seconds without guessing a zone or a date order."""

import calendar
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cellfix.errors import InputError
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions, parse_zone

GPS_AHEAD_OF_UTC_S = 18.0  # the leap seconds since 1980; unchanged since 2017, before 5G
LAST_TIME_S = 4_102_444_800  # the year 2100
NO_ZONE = "the time has no zone; say which it is in, as in --zone UTC or --zone America/Chicago"
_EPOCH = datetime(1970, 1, 1)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ZONE = r"\s*(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?[+-][01]?\d(?::?[0-5]\d)?)?(?: UTC)?"
_SPELLED = re.compile(
    r"(?P<date>.{6,40}?)(?:,? at |[T_\s,]+)(?P<hour>\d\d?)[:.](?P<minute>\d\d)"
    rf"(?:[:.](?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?)?\s*(?:(?P<half>[AP])\.?M\.?)?{_ZONE}",
    re.IGNORECASE,
)
_COMPACT = re.compile(
    rf"(?P<date>\d{{8}})[T_ ](?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?(?P<half>){_ZONE}"
)
_YEAR_LAST = re.compile(r"\s*(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")


def unix_seconds(values: float | NDArray[np.float64]) -> NDArray[np.float64]:
    """Seconds from Unix seconds, milliseconds, microseconds or nanoseconds, whose ranges do not meet. Else NaN."""
    # Plain arithmetic, since a live stream calls this with one number for every line.
    seconds = values / (1 + 999 * (values > 1e11) + 999e3 * (values > 1e14) + 999e6 * (values > 1e17))
    return np.where((seconds >= 0) & (seconds < LAST_TIME_S), seconds, np.nan)


def infer_date_order(texts: Iterable[str]) -> str | None:
    """The order of day and month, where a day past the 12th shows it."""
    for match in filter(None, map(_YEAR_LAST.match, texts)):
        if int(match[1]) > 12:
            return "dmy"
        if int(match[3]) > 12:
            return "mdy"
    return None


@lru_cache(maxsize=1024)
def _date_s(text: str, order: str | None) -> int:
    numbers = re.findall(r"\d+", text)
    months = [_MONTHS.index(word[:3]) + 1 for word in re.findall("[a-z]+", text.lower()) if word[:3] in _MONTHS]
    if len(months) == 1 and len(numbers) == 2:
        year, day = map(int, numbers if len(numbers[0]) == 4 else numbers[::-1])
        month = months[0]
    elif match := re.fullmatch(r"(\d{4})([/.-]?)(\d\d?)\2(\d\d?)", text):
        year, month, day = int(match[1]), int(match[3]), int(match[4])
    elif match := _YEAR_LAST.fullmatch(text):
        day, month, year = int(match[1]), int(match[3]), int(match[4])
        order = order or infer_date_order([text]) or ("dmy" if match[2] == "." or day == month else None)
        if order is None:
            raise InputError("the day could come first or second; pass --date-order dmy or --date-order mdy")
        if order == "mdy":
            day, month = month, day
    else:
        raise InputError("the date is not spelled in a known way; write it as 2024-05-31")
    try:
        return calendar.timegm(date(year + 2000 if year < 100 else year, month, day).timetuple())
    except (ValueError, OverflowError):
        raise InputError("there is no such date") from None


def parse_clock(text: str, date_order: str | None = None) -> tuple[float, bool]:
    """Seconds since 1970, and whether the text states its zone. If it does not, they are on its own clock."""
    match = len(text) < 80 and (_COMPACT.fullmatch(text) or _SPELLED.fullmatch(text))
    if not match:
        raise InputError("it is not a date with a time; write 2024-05-31T14:03:20.5Z, or Unix seconds")
    hour, minute, second = int(match["hour"]), int(match["minute"]), int(match["second"] or 0)
    if hour > (12 if match["half"] else 23) or minute > 59 or second > 60:
        raise InputError("there is no such time of day")
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] in "Pp" else 0)
    seconds = _date_s(match["date"], date_order) + hour * 3600 + minute * 60 + second
    if not 0 <= seconds < LAST_TIME_S:
        raise InputError("the year is outside 1970 to 2099")
    offset_s = zone_offset_s(seconds, match["zone"]) if match["zone"] else 0.0
    return seconds - offset_s + float(f"0.{match['fraction'] or 0}"), bool(match["zone"])


def zone_offset_s(clock_s: float, zone: str) -> float:
    """How far a zone's clock is ahead of UTC when it shows this time."""
    local = (_EPOCH + timedelta(seconds=clock_s)).replace(tzinfo=parse_zone(zone))
    offset = local.utcoffset() or timedelta()
    if offset != local.replace(fold=1).utcoffset():
        raise InputError(f"the clocks of {zone} skip or repeat this hour; give a fixed zone, as in --zone=-05:00")
    return offset.total_seconds()


def parse_time(value: str | float, options: ReadOptions = DEFAULT_OPTIONS) -> float:
    """One time in Unix seconds. The offset is left to the caller, since it applies to beam reports only."""
    try:
        try:
            seconds = float(unix_seconds(float(value)))
        except (ValueError, OverflowError):
            seconds, zoned = parse_clock(str(value).strip(), options.date_order)
            if zoned:
                return seconds
            if options.zone is None:
                raise InputError(NO_ZONE) from None
            return seconds - zone_offset_s(seconds, options.zone)
        if np.isnan(seconds):
            raise InputError("it is outside 1970 to 2099")
    except InputError as fault:
        raise InputError(f"time {str(value)[:60]!r}: {fault}") from None
    return seconds


def format_time(seconds: float) -> str:
    """ISO 8601 to the second, for messages."""
    return f"{_EPOCH.replace(tzinfo=UTC) + timedelta(seconds=float(seconds)):%Y-%m-%dT%H:%M:%SZ}"
