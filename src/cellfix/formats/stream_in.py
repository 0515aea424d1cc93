"""Measurements from a stream of lines: CSV under a header, JSON Lines, or SCAT's text."""

import csv
import json
import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import IO, Any

from cellfix.errors import InputError
from cellfix.formats.beam_rows import MAX_ARFCN, MAX_PCI
from cellfix.formats.fixes import COVARIANCE_COLUMNS
from cellfix.formats.headers import match_columns
from cellfix.formats.options import ReadOptions
from cellfix.formats.scat_text import ScatParser
from cellfix.formats.tables import PLACEHOLDERS
from cellfix.formats.times import NO_ZONE, parse_time
from cellfix.site.cells import NO_ARFCN
from cellfix.tracking.fixes import DEFAULT_ACCURACY_M
from cellfix.tracking.measurements import Beam, Measurement, Position

MAX_LINE_CHARACTERS = 65_536
DEFAULT_DEVICE = "live"
OWN = "own"  # the source of positions that stand in a report's own line
MALFORMED = "malformed line"
_NAMES = ("time", "device", "pci", "ssb", "arfcn", "lat", "lon", "accuracy_m", *COVARIANCE_COLUMNS)
_LONGEST_NAME = 200
_SCAT_BURST_S = 0.05  # lines that arrive within this time are one measurement
_SCAT_MARKS = ("NR ML1", "Layer ", "Cell ", "Beam ")


class StreamReader:
    """Tells each line's format from the line itself. One that cannot be read is counted in `dropped`."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.dropped: Counter[str] = Counter()
        self._scat = ScatParser()
        self._scat.dropped = self.dropped
        self._scat_time_s = 0.0
        self._separator = ","
        self._header: tuple[str, ...] = ()
        self._columns = lru_cache(maxsize=64)(lambda headers: match_columns(headers, _NAMES, options))

    def read(self, stream: IO[str]) -> Iterator[tuple[str, Measurement]]:
        """Each measurement with its device, as soon as its line has arrived."""
        too_long = False
        while line := stream.readline(MAX_LINE_CHARACTERS):
            skipping, too_long = too_long, len(line) == MAX_LINE_CHARACTERS and not line.endswith("\n")
            if too_long or skipping:
                self.dropped["line that is too long"] += not skipping
                continue
            try:
                yield from self._parse(line.strip("\r\n \ufeff"))
            except (ValueError, TypeError, OverflowError, RecursionError, csv.Error) as fault:
                self.dropped["time with no zone; pass --zone" if NO_ZONE in str(fault) else MALFORMED] += 1

    def _parse(self, line: str) -> list[tuple[str, Measurement]]:
        if not line.strip(",;\t"):
            return []
        if line.startswith("{"):
            record = json.loads(line)
            return self._measurements(tuple(record), list(record.values()))
        if self._header:
            return self._measurements(self._header, next(csv.reader([line], delimiter=self._separator)))
        if any(mark in line for mark in _SCAT_MARKS) and ":" in line:
            # SCAT prints no times, so a report is timed by its arrival.
            if time.time() - self._scat_time_s > _SCAT_BURST_S:
                self._scat_time_s = time.time()
            return [(DEFAULT_DEVICE, Beam(self._scat_time_s, *beam[:3])) for beam in self._scat.feed(line)]
        for separator in ",;\t":
            header = tuple(next(csv.reader([line], delimiter=separator)))
            if "time" in (columns := self._columns(header)) and ("ssb" in columns or "lat" in columns):
                self._separator, self._header = separator, header
                return []
        self.dropped["line before any header with time, pci and ssb"] += 1
        return []

    def _measurements(self, headers: tuple[str, ...], values: list[Any]) -> list[tuple[str, Measurement]]:
        if len(values) != len(headers):
            raise InputError("the row and the header differ in length")
        row = {name: values[at] for name, at in self._columns(headers).items() if values[at] not in (None, "")}
        time_s, device = parse_time(row.get("time", ""), self.options), str(row.get("device", DEFAULT_DEVICE)).strip()
        found: list[Measurement] = []
        if "lat" in row and (self.options.own_positions or "ssb" not in row):
            fix = _position(time_s, row)
            found.append(fix._replace(time_s=time_s + self.options.time_offset_s, source=OWN) if "ssb" in row else fix)
        if "ssb" in row:
            arfcn = _whole(row.get("arfcn", 0), MAX_ARFCN) or NO_ARFCN
            found.append(
                Beam(
                    time_s + self.options.time_offset_s, _whole(row.get("pci"), MAX_PCI), _whole(row["ssb"], 63), arfcn
                )
            )
        if len(device) > _LONGEST_NAME:
            raise InputError("the device's name is too long")
        if not found:
            self.dropped["line with no beam or position"] += 1
        return [(device, measurement) for measurement in found]


def _number(value: Any) -> float:
    number = float(value.replace(",", ".") if isinstance(value, str) else value)
    if isinstance(value, bool) or not math.isfinite(number):
        raise InputError(f"{value} is not a number")
    return number


def _whole(value: Any, largest: int) -> int:
    if not (number := _number(value)).is_integer() or not 0 <= number <= largest:
        raise InputError(f"{value} is not a whole number from 0 to {largest}")
    return int(number)


def _position(time_s: float, row: Mapping[str, Any]) -> Position:
    lat, lon = _number(row["lat"]), _number(row.get("lon"))
    if lat == lon == 0:
        raise InputError("0, 0 is a placeholder")
    if COVARIANCE_COLUMNS[0] in row:
        east, cross, north = (_number(row.get(name)) for name in COVARIANCE_COLUMNS)
        return Position(time_s, lat, lon, covariance_m2=[[east, cross], [cross, north]], source="covariance")
    accuracy_m = _number(row.get("accuracy_m", 0))
    return Position(
        time_s, lat, lon, accuracy_m if accuracy_m > 0 and accuracy_m not in PLACEHOLDERS else DEFAULT_ACCURACY_M
    )
