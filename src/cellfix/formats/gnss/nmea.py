"""NMEA 0183 logs, bare or wrapped by Android."""

import calendar
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pynmea2

from cellfix.errors import InputError
from cellfix.formats.files import read_lines
from cellfix.formats.tables.records import records_table
from cellfix.formats.tables.table import Table

_DAY_S = 86_400
_SENTENCE = re.compile(r"(\$[A-Z]{2}(?:GGA|RMC|GNS|GLL|GST|ZDA),[^*$]*(\*[0-9A-Fa-f]{2})?)(?:,(\d{13})\b)?")
_MEASURED_QUALITIES = (1, 2, 3, 4, 5, 9)  # GGA's 6 to 8 are estimated, manual and simulated
_MEASURED_MODES = frozenset("ADFPR")
_NAMES = ("clock_s", "dated_s", "lat", "lon", "hdop", "fix", "cov_xx_m2", "cov_yy_m2")


def read_nmea(path: Path) -> Table:
    """A row per epoch: position from GGA, RMC, GNS or GLL, date from RMC or ZDA, and error from GST or else HDOP."""
    dropped: Counter[str] = Counter()
    table = records_table(path, _NAMES, _epochs(path, dropped), "line", dropped)
    clock_s = table.numbers("clock_s")
    dated_s = pl.Series(table.numbers("dated_s"), nan_to_null=True).forward_fill().backward_fill().to_numpy()
    if np.isnan(dated_s).any():
        raise InputError(f"{path}: it has times of day but no date; set the receiver to log RMC or ZDA as well")
    # The day that puts each epoch nearest to its dated neighbour, which is right across midnight too.
    time_s = clock_s + _DAY_S * np.round((dated_s - clock_s) / _DAY_S)
    return replace(table, frame=table.frame.with_columns(time=time_s), headers=table.headers | {"time": "time"})


def _epochs(path: Path, dropped: Counter[str]) -> Iterator[tuple[int, dict[str, float]]]:
    first_line, epoch = 0, dict[str, float]()
    for number, fields in _sentences(path, dropped):
        if epoch and fields["clock_s"] != epoch["clock_s"]:
            yield first_line, epoch
            epoch = {}
        if not epoch:
            first_line = number
        epoch |= fields
    if epoch:
        yield first_line, epoch


def _sentences(path: Path, dropped: Counter[str]) -> Iterator[tuple[int, dict[str, float]]]:
    has_checksums = False
    for number, line in read_lines(path):
        for match in _SENTENCE.finditer(line):
            has_checksums |= bool(match[2])  # after that, a sentence without one was cut short
            try:
                sentence = pynmea2.parse(match[1], check=has_checksums)
                if not sentence.data[0]:
                    dropped["no time"] += 1
                    continue
                fields = _fields(sentence)
            except ValueError, TypeError, AttributeError, OverflowError:
                dropped["damaged or cut-off sentence"] += 1
                continue
            yield number, {"dated_s": int(match[3]) / 1e3} | fields if match[3] else fields


def _fields(sentence: pynmea2.TalkerSentence) -> dict[str, float]:
    clock, kind = sentence.timestamp, sentence.sentence_type
    fields = {"clock_s": clock.hour * 3600 + clock.minute * 60 + clock.second + clock.microsecond / 1e6}
    if kind in ("RMC", "ZDA") and sentence.datestamp:
        fields["dated_s"] = calendar.timegm(sentence.datestamp.timetuple()) + fields["clock_s"]
    if kind in ("RMC", "GGA", "GNS", "GLL") and not _is_measured(sentence):
        fields["fix"] = 0  # it holds for the whole epoch, whatever its other sentences say
    elif kind in ("RMC", "GGA", "GNS", "GLL"):
        if (
            sentence.lat_dir not in ("N", "S")
            or sentence.lon_dir not in ("E", "W")
            or not (sentence.lat and sentence.lon)
        ):
            raise ValueError("the position is incomplete")
        fields |= {"lat": sentence.latitude, "lon": sentence.longitude}
    if hdop := kind in ("GGA", "GNS") and "".join(sentence.data[7:8]):
        fields["hdop"] = float(hdop)
    if kind == "GST":
        east_m, north_m = float(sentence.std_dev_longitude or 0), float(sentence.std_dev_latitude or 0)
        if min(east_m, north_m) > 0 and math.hypot(east_m, north_m) < 1e7:
            fields |= {"cov_xx_m2": east_m**2, "cov_yy_m2": north_m**2}
    return fields


def _is_measured(sentence: pynmea2.TalkerSentence) -> bool:
    if sentence.sentence_type == "GGA":
        return int(sentence.gps_qual or 0) in _MEASURED_QUALITIES
    if sentence.sentence_type == "GNS":
        return not _MEASURED_MODES.isdisjoint(sentence.mode_indicator)
    mode = "".join(sentence.data[11:12] if sentence.sentence_type == "RMC" else sentence.data[6:7])
    return sentence.status == "A" and (not mode or mode in _MEASURED_MODES)
