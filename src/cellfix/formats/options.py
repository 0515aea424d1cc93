"""What a user can say about their files that the files do not say themselves."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, timedelta, timezone, tzinfo
from functools import lru_cache
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cellfix.errors import InputError

MAX_OFFSET_S = 4e9
DATE_ORDERS = ("dmy", "mdy", "ymd")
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
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise InputError(f"unknown zone {name!r}: give UTC, an offset such as -05:00, or America/Chicago") from None


@dataclass(frozen=True)
class ReadOptions:
    """How to read users' files. The defaults guess nothing."""

    zone: str | None = None  # of every time that states none, in any file
    time_offset_s: float = 0.0  # added to beam logs only, so that it moves them against the fixes
    columns: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict)  # our name to the files' headers
    own_positions: bool = False  # the positions inside a beam log also serve as fixes
    date_order: str | None = None  # one of DATE_ORDERS, for dates such as 01/02/24
    encoding: str | Mapping[str, str] = "utf-8"  # of all text tables; or by file name, with "" for the rest
    crs: str | None = None  # of a cell sheet's coordinates, such as "EPSG:27700"

    def __post_init__(self) -> None:
        if self.zone is not None:
            parse_zone(self.zone)
        if not abs(self.time_offset_s) <= MAX_OFFSET_S:
            raise InputError(f"the time offset must be a number of seconds within ±{MAX_OFFSET_S:g}")
        if self.date_order not in (None, *DATE_ORDERS):
            raise InputError(f"the date order must be dmy, mdy or ymd, not {self.date_order!r}")
        for encoding in [self.encoding] if isinstance(self.encoding, str) else self.encoding.values():
            try:
                "".encode(encoding)
            except LookupError, ValueError:
                raise InputError(f"unknown encoding {encoding!r}: give one such as utf-16 or windows-1252") from None

    def encoding_of(self, path: Path) -> str:
        """The encoding of one table."""
        if isinstance(self.encoding, str):
            return self.encoding
        return {Path(name).name: each for name, each in self.encoding.items()}.get(
            path.name, self.encoding.get("", "utf-8")
        )

    def headers_for(self, name: str) -> tuple[str, ...]:
        """The headers that the user gave for one of our column names."""
        headers = self.columns.get(name, ())
        return (headers,) if isinstance(headers, str) else headers


DEFAULT_OPTIONS = ReadOptions()
