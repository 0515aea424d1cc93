"""Times as tools and spreadsheets spell them, turned into Unix seconds without guessing a zone or a date order."""

import calendar
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cellfix.errors import InputError
from cellfix.formats.options import DATE_ORDERS, parse_zone

GPS_AHEAD_OF_UTC_S = 18.0  # the leap seconds since 1980; unchanged since 2017, before 5G
WEEK_S = 604_800
ROLLOVER_S = 1024 * WEEK_S  # GPS counts its weeks in ten bits
GPS_EPOCH_S = 315_964_800  # 1980-01-06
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
_SHORT_DATE = re.compile(r"\s*(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_SIX_DIGITS = re.compile(r"\s*(\d\d)()(\d\d)(\d\d)(?!\d)")
_FIRST_LTE_YEAR = 2009


def unix_seconds(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Seconds from Unix seconds, milliseconds, microseconds or nanoseconds, whose ranges do not meet. Else NaN."""
    seconds = values / (1 + 999 * (values > 1e11) + 999e3 * (values > 1e14) + 999e6 * (values > 1e17))
    return np.where((seconds >= 0) & (seconds < LAST_TIME_S), seconds, np.nan)


def _ordered_date(match: re.Match[str], order: str) -> date | None:
    fields = dict(zip(order, (match[1], match[3], match[4]), strict=True))
    year = int(fields["y"])
    try:
        day = date(year + 2000 if year < 100 else year, int(fields["m"]), int(fields["d"]))
    except ValueError:
        return None
    return day if len(fields["y"]) > 1 else None


def infer_date_order(texts: Iterable[str]) -> str | None:
    """The order of day, month and year, where only one gives dates from LTE's time to now. Dots put the day first."""
    matches = [match for text in texts if (match := _SHORT_DATE.match(text) or _SIX_DIGITS.match(text))]
    readings = {order: [_ordered_date(match, order) for match in matches] for order in DATE_ORDERS}
    valid = {order: tuple(filter(None, days)) for order, days in readings.items() if days and all(days)}
    years = range(_FIRST_LTE_YEAR, (date.today() + timedelta(days=2)).year + 1)
    likely = {order: days for order, days in valid.items() if all(day.year in years for day in days)}
    orders = likely or valid
    dotted = "dmy" in orders and matches[0][2] == "."
    return next(iter(orders)) if dotted or len(set(orders.values())) == 1 else None


@lru_cache(maxsize=1024)
def _date_s(text: str, order: str | None) -> int:
    numbers = re.findall(r"\d+", text)
    months = [_MONTHS.index(word[:3]) + 1 for word in re.findall("[a-z]+", text.lower()) if word[:3] in _MONTHS]
    if match := _SHORT_DATE.fullmatch(text) or _SIX_DIGITS.fullmatch(text):
        order = order or infer_date_order([text])
        if order is None and any(_ordered_date(match, each) for each in DATE_ORDERS):
            raise InputError("the date can be read in more than one order; pass --date-order dmy, mdy or ymd")
        if order is None or (found := _ordered_date(match, order)) is None:
            raise InputError("there is no such date")
        return calendar.timegm(found.timetuple())
    if len(months) == 1 and len(numbers) == 2:
        year, day = map(int, numbers if len(numbers[0]) == 4 or order == "ymd" else numbers[::-1])
        month = months[0]
    elif match := re.fullmatch(r"(\d{4})([/.-]?)(\d\d?)\2(\d\d?)", text):
        year, month, day = int(match[1]), int(match[3]), int(match[4])
    else:
        raise InputError("the date is not spelled in a known way; write it as 2024-05-31")
    try:
        return calendar.timegm(date(year + 2000 if year < 100 else year, month, day).timetuple())
    except ValueError, OverflowError:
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
    offset_s = zone_offsets_s(seconds, match["zone"])[0] if match["zone"] else 0.0
    return seconds - offset_s + float(f"0.{match['fraction'] or 0}"), bool(match["zone"])


def zone_offsets_s(clock_s: float, zone: str) -> tuple[float, float]:
    """How far a zone's clock is ahead of UTC at this reading: before and after a change that repeats or skips it."""
    local = (_EPOCH + timedelta(seconds=clock_s)).replace(tzinfo=parse_zone(zone))
    before, after = ((local.replace(fold=fold).utcoffset() or timedelta()).total_seconds() for fold in (0, 1))
    return before, after


def format_time(seconds: float) -> str:
    """ISO 8601 to the second, for messages."""
    return f"{_EPOCH.replace(tzinfo=UTC) + timedelta(seconds=float(seconds)):%Y-%m-%dT%H:%M:%SZ}"
