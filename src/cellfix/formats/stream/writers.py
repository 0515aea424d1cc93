"""Fixes as lines: JSON Lines, or NMEA 0183 as gpsd reads it."""

import json
import os
from collections import Counter
from datetime import UTC, datetime
from functools import lru_cache, reduce
from operator import xor

from cellfix.formats.csi.local_tracks import SITE_FRAME
from cellfix.tracking.measurements import Fix

_METRES_PER_HDOP = 19.0  # how gpsd turns HDOP into a 95% horizontal error
_SATELLITES = "04"  # there are none, but gpsd takes a count of zero for no fix
_KNOTS_PER_MPS = 3600 / 1852
# RMC's validity and mode, and GGA's quality. A lost device is sent as having no fix.
_NMEA_STATUS = {"tracking": ("A", "A", 1), "coasting": ("A", "E", 6), "lost": ("V", "N", 0)}
# A template is several times quicker than encoding a dictionary for every line.
_JSON_FORMATS = {"lat": "%.8f", "lon": "%.8f", "status": '"%s"'}
_JSON_FIELDS = ", ".join(f'"{name}": {_JSON_FORMATS.get(name, "%.3f")}' for name in Fix._fields[1:])
_JSON_REST = '.%06dZ", ' + _JSON_FIELDS + "}\n"
_MOST_WAITING = 64


class LineSink:
    """Writes lines a few at a time. Flush it before waiting for input, so that no answer waits too."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._waiting: list[str] = []
        self.written = 0  # bytes

    def write(self, line: str) -> None:
        self._waiting.append(line)
        if len(self._waiting) == _MOST_WAITING:
            self.flush()

    def flush(self) -> None:
        left, self._waiting = "".join(self._waiting).encode(), []
        self.written += len(left)
        while left:
            left = left[os.write(self._descriptor, left) :]


@lru_cache(maxsize=1)  # reports that share a time mostly share a fix
def json_line(device: str, fix: Fix) -> str:
    """The columns of a track, rounded as in its file."""
    second, microseconds = divmod(round(fix.time_s * 1e6), 1_000_000)
    return _line_start(device, second) + _JSON_REST % (microseconds, *fix[1:])


@lru_cache(maxsize=256)
def _line_start(device: str, second: int) -> str:
    return f'{{"device": {json.dumps(device)}, "time": "{datetime.fromtimestamp(second, UTC).isoformat()[:-6]}'


def local_json_line(device: str, fix: Fix, z_m: float | None) -> str:
    """The same for a fix in SITE_FRAME, with x_m, y_m and z_m in place of lat and lon."""
    x_m, y_m = SITE_FRAME.to_local(fix.lat, fix.lon)
    place = f'"x_m": {x_m:.3f}, "y_m": {y_m:.3f}, "z_m": {json.dumps(z_m and round(z_m, 3))}'
    before, _, after = json_line(device, fix).rpartition(f'"lat": {fix.lat:.8f}, "lon": {fix.lon:.8f}')
    return before + place + after


class NmeaWriter:
    """NMEA has no device names, so it carries one device: the one named, or else the first."""

    def __init__(self, device: str | None, skipped: Counter[str]) -> None:
        self._device, self._skipped, self._hundredths = device, skipped, -1

    def __call__(self, device: str, fix: Fix) -> str:
        """GSA, RMC and GGA; the stream starts at RMC, for the date. gpsd takes a repeated time for a lost fix."""
        self._device = self._device or device
        if device != self._device:
            self._skipped["fix of another device than the one in the NMEA"] += 1
            return ""
        if (hundredths := round(fix.time_s * 100)) == self._hundredths:
            return ""
        first, self._hundredths = self._hundredths < 0, hundredths
        moment = datetime.fromtimestamp(hundredths // 100, UTC)
        clock = f"{moment:%H%M%S}.{hundredths % 100:02}"
        place = f"{_angle(fix.lat, 2, 'NS')},{_angle(fix.lon, 3, 'EW')}"
        valid, mode, quality = _NMEA_STATUS[fix.status]
        course = f"{fix.speed_mps * _KNOTS_PER_MPS:.2f},{fix.heading_deg:.1f}"
        hdop = min(max(fix.radius95_m / _METRES_PER_HDOP, 0.001), 99)
        bodies = [
            # gpsd settles a fix's error at its first sentence, so the HDOP must be there already.
            f"GPGSA,A,{1 + bool(quality)},{',' * 12},{hdop:.3f},",
            f"GPRMC,{clock},{valid},{place},{course},{moment:%d%m%y},,,{mode}",
            f"GPGGA,{clock},{place},{quality},{_SATELLITES},{hdop:.3f},,M,,M,,",
        ]
        return "".join(map(_sentence, bodies[first:]))


def _angle(degrees: float, digits: int, sides: str) -> str:
    whole, millionths = divmod(round(abs(degrees) * 60e6), 60_000_000)
    return f"{whole:0{digits}}{millionths / 1e6:09.6f},{sides[degrees < 0]}"


def _sentence(body: str) -> str:
    return f"${body}*{reduce(xor, body.encode()):02X}\r\n"
