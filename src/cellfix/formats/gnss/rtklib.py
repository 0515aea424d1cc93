"""RTKLIB's solution files."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from cellfix.errors import InputError
from cellfix.formats.files import CUT_OFF, read_lines
from cellfix.formats.tables.positions import COVARIANCE_COLUMNS
from cellfix.formats.tables.records import records_table
from cellfix.formats.tables.table import Table
from cellfix.formats.tables.times import GPS_AHEAD_OF_UTC_S, GPS_EPOCH_S, WEEK_S, parse_clock

_AHEAD_OF_UTC_S = {"GPST": GPS_AHEAD_OF_UTC_S, "UTC": 0, "JST": 9 * 3600}
_MEASURED = ("1", "2", "3", "4", "5", "6")  # the quality flag; 7 is dead reckoning


def read_rtklib(path: Path) -> Table:
    """Latitude and longitude, in degrees or with minutes and seconds, on the clock that the header names."""
    dropped: Counter[str] = Counter()
    return records_table(path, ("time", "lat", "lon", *COVARIANCE_COLUMNS), _solutions(path, dropped), "line", dropped)


def _solutions(path: Path, dropped: Counter[str]) -> Iterator[tuple[int, dict[str, object]]]:
    ahead_s, parts = 0.0, 0
    for number, line in read_lines(path):
        cells = re.findall(r"[^\s,;]+", line)
        if header := re.match(r"% +(GPST|UTC|JST)\b", line):
            if "latitude" not in line:
                raise InputError(f"{path}, line {number}: set RTKLIB's solution format to Lat/Lon/Height")
            ahead_s, parts = _AHEAD_OF_UTC_S[header[1]], 1 if "latitude(deg)" in line else 3
        elif cells and parts and not line.startswith(("%", "$")):
            try:
                _, quality, _, north_m, east_m = cells[2 + 2 * parts :][:5]
                record = {
                    "time": _clock_s(*cells[:2]) - ahead_s,
                    "lat": " ".join(cells[2 : 2 + parts]),
                    "lon": " ".join(cells[2 + parts : 2 + 2 * parts]),
                }
                if min(float(east_m), float(north_m)) > 0:
                    record |= {"cov_xx_m2": float(east_m) ** 2, "cov_yy_m2": float(north_m) ** 2}
            except ValueError, TypeError, OverflowError:
                if line.endswith("\n"):
                    raise InputError(
                        f"{path}, line {number}: it does not fit the header of an RTKLIB solution"
                    ) from None
                dropped[CUT_OFF] = 1
                continue
            if quality in _MEASURED:
                yield number, record
            else:
                dropped["no fix"] += 1


def _clock_s(day: str, clock: str) -> float:
    """From a date and a time of day, or a GPS week and its seconds."""
    return GPS_EPOCH_S + int(day) * WEEK_S + float(clock) if day.isdigit() else parse_clock(f"{day} {clock}")[0]
