"""What a user can say about their files that the files do not say themselves."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cellfix.errors import InputError

MAX_OFFSET_S = 4e9
_FIXED_ZONE = re.compile(r"(?:UTC|GMT)?\s*([+-])([01]?\d)(?::?([0-5]\d))?", re.IGNORECASE)


@lru_cache(maxsize=256)
def parse_zone(name: str) -> tzinfo:
    """A zone from UTC, an offset such as -05:00, or a name such as America/Chicago."""
    if name.upper() in ("Z", "UTC", "GMT"):
        return UTC
    if match := _FIXED_ZONE.fullmatch(name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"unknown zone {name!r}: give UTC, an offset such as -05:00, or America/Chicago") from None


@dataclass(frozen=True)
class ReadOptions:
    """How to read users' files. The defaults guess nothing."""

    zone: str | None = None  # of every time that states none, in any file
    time_offset_s: float = 0.0  # added to beam logs only, so that it moves them against the fixes
    columns: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict)  # our name to the files' headers
    own_positions: bool = False  # the positions inside a beam log also serve as fixes
    date_order: str | None = None  # "dmy" or "mdy", for dates such as 01/02/2024

    def __post_init__(self) -> None:
        if self.zone is not None:
            parse_zone(self.zone)
        if not abs(self.time_offset_s) <= MAX_OFFSET_S:
            raise InputError(f"the time offset must be a number of seconds within ±{MAX_OFFSET_S:g}")
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"the date order must be dmy or mdy, not {self.date_order!r}")

    def headers_for(self, name: str) -> tuple[str, ...]:
        """The headers that the user gave for one of our column names."""
        headers = self.columns.get(name, ())
        return (headers,) if isinstance(headers, str) else headers


DEFAULT_OPTIONS = ReadOptions()
