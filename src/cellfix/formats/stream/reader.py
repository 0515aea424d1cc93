"""Measurements from a stream of lines: a table under its header, JSON Lines, or SCAT's text.

The lines that have arrived are decoded together, by the code that decodes files.
"""

import codecs
import csv
import json
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import compress
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cellfix.errors import InputError
from cellfix.formats.csi.local_tracks import LocalPosition
from cellfix.formats.gnss import table_fixes, wanted_fixes, wanted_local_fixes
from cellfix.formats.logs.layouts import PLAIN
from cellfix.formats.logs.rows import NO_TIME
from cellfix.formats.logs.scat_text import PACKET_START, ScatParser, is_scat_line
from cellfix.formats.logs.table_rows import NO_CELL, table_rows, wanted_log
from cellfix.formats.options import ReadOptions
from cellfix.formats.tables.delimited import ends_in_list, find_header_line
from cellfix.formats.tables.headers import Header, MissingColumnsError, Wanted
from cellfix.formats.tables.positions import covariances_m2
from cellfix.formats.tables.reader import to_table
from cellfix.formats.tables.table import LINE, RowError, Table
from cellfix.maps.reports import RATS
from cellfix.tracking.measurements import Beam, Measurement, Position

MAX_LINE_CHARACTERS = 65_536
DEFAULT_DEVICE = "live"
OWN = "own"  # the source of positions that stand in a radio log
MALFORMED = "malformed line"
BUFFERED = "SCAT's packets arrive in bursts, so their times are estimates; run it with PYTHONUNBUFFERED=1"
_PATH = Path("standard input")
_READ_BYTES = 2**20
_LONGEST_NAME = 200
_NUMBER = r"^\s*[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?\s*$"
_BURST_PACKETS = 4
_LONGEST_SCAT_STEP_S = 1.0

Numbered = tuple[int, str, Measurement]  # with its line among those that arrived together, and its device


class _Kind(NamedTuple):
    """A header, or a JSON record's keys."""

    wanted: Wanted
    header: Header
    separator: str


class StreamReader:
    """Tells each line's format from the line itself. One that cannot be read is counted in `dropped`."""

    def __init__(self, options: ReadOptions, warn: Callable[[str], None] = lambda message: None) -> None:
        self.options, self._warn = options, warn
        self.dropped: Counter[str] = Counter()
        self._log = wanted_log(_PATH, options)
        self._kinds = self._log, wanted_fixes(_PATH, options), wanted_local_fixes(_PATH, options)
        self._carried: dict[Hashable, Any] = {}
        self._table_kind: _Kind | None = None
        self._json_kind = lru_cache(maxsize=64)(self._find_json_kind)
        self._scat = ScatParser(self.dropped)
        self._scat_time_s, self._bursts = time.time(), 0

    def read(self, read_some: Callable[[int], bytes]) -> Iterator[tuple[str, Measurement]]:
        """Each measurement with its device, once its line is there. `read_some` waits only while nothing has come."""
        for lines in self._arrivals(read_some):
            found = sorted(self._decode(lines), key=itemgetter(0))
            named = [each[1:] for each in found if len(each[1]) <= _LONGEST_NAME]
            self.dropped[f"{MALFORMED}: the device's name is too long"] += len(found) - len(named)
            yield from named

    def _arrivals(self, read_some: Callable[[int], bytes]) -> Iterator[list[str]]:
        decoder, rest = codecs.getincrementaldecoder(self.options.encoding_of(_PATH))("replace"), ""
        while True:
            chunk = read_some(_READ_BYTES)
            try:
                *lines, rest = (rest + (decoder.decode(chunk) if chunk else "\n")).replace("\r", "\n").split("\n")
            except UnicodeError as fault:
                raise InputError(f"{_PATH}: it is not in the encoding that --encoding names ({fault})") from None
            rest = rest[: MAX_LINE_CHARACTERS + 1]
            fitting = [line.strip(" \ufeff") for line in lines if len(line) <= MAX_LINE_CHARACTERS]
            self.dropped["line that is too long"] += len(lines) - len(fitting)
            yield [line for line in fitting if line.strip(",;|\t")]
            if not chunk:
                return

    def _decode(self, lines: list[str]) -> Iterator[Numbered]:
        records: defaultdict[tuple[str, ...] | None, list[tuple[int, Sequence[Any]]]] = defaultdict(list)
        printed = []
        for number, line in enumerate(lines):
            try:
                if line.startswith("{"):
                    record = json.loads(line, parse_float=str, parse_int=str)
                    records[tuple(record)].append((number, list(map(_json_text, record.values()))))
                elif self._table_kind:
                    records[None].append((number, _cells(line, self._table_kind)))
                elif is_scat_line(line):
                    printed.append((number, line))
                else:
                    self._table_kind = self._find_table_kind(line)
                    self.dropped["line before any header with a time, and a cell or a position"] += not self._table_kind
            except InputError:
                raise
            except ValueError, RecursionError, csv.Error:
                self.dropped[MALFORMED] += 1
        yield from self._scat_reports(printed)
        for keys, rows in records.items():
            if kind := self._table_kind if keys is None else self._json_kind(keys):
                # Senders may differ in how they write the time, as the rows of one file do not.
                clock = kind.header.columns["time"]
                numeric = pl.Series([cells[clock] or "" for _, cells in rows], dtype=pl.String).str.contains(_NUMBER)
                for wanted in numeric.unique(maintain_order=True):
                    yield from self._sound_rows(kind, list(compress(rows, (numeric == wanted).to_list())))
            else:
                self.dropped["line with no time, or with no cell or position"] += len(rows)

    def _find_table_kind(self, line: str) -> _Kind | None:
        for wanted in self._kinds:
            try:
                return _Kind(wanted, *find_header_line(wanted, [line])[:2])
            except MissingColumnsError:
                continue
            except InputError:
                if any(character.isalpha() for character in line):
                    raise
        return None

    def _find_json_kind(self, keys: tuple[str, ...]) -> _Kind | None:
        for wanted in self._kinds:
            try:
                return _Kind(wanted, wanted.find_header([keys]), ",")
            except InputError:
                continue
        return None

    def _sound_rows(self, kind: _Kind, rows: list[tuple[int, Sequence[Any]]]) -> list[Numbered]:
        """A fault that would end a file only costs a stream its lines."""
        columns = {name: [cells[index] for _, cells in rows] for name, index in kind.header.columns.items()}
        if "device" in columns:
            columns["device"] = [name if name and name.strip() else DEFAULT_DEVICE for name in columns["device"]]
        schema = {LINE: pl.UInt32, **dict.fromkeys(columns, pl.String)}
        frame = pl.DataFrame({LINE: [number for number, _ in rows], **columns}, schema)
        while not frame.is_empty():
            carried = self._carried.copy()
            try:
                table = to_table(frame, kind.header, kind.separator, kind.wanted, carried)
                found = self._reports(table) if kind.wanted is self._log else self._positions(table)
            except RowError as fault:
                self.dropped[f"{MALFORMED}: {fault.cause}"] += len(set(fault.lines))
                frame = frame.filter(~pl.col(LINE).is_in(fault.lines))
                continue
            self._carried = carried
            return found
        return []

    def _positions(self, table: Table) -> list[Numbered]:
        fixes, dropped = table_fixes(table, DEFAULT_DEVICE)
        self.dropped.update(dropped)
        found = _numbered_positions(fixes, table, "")
        if "z_m" not in fixes.columns:
            return found
        return [(*each[:2], LocalPosition.at(each[2], z_m)) for each, z_m in zip(found, fixes["z_m"], strict=True)]

    def _reports(self, table: Table) -> list[Numbered]:
        rows = table_rows(table, DEFAULT_DEVICE, with_fixes="lat" in table)
        if rows.zone_fault:
            raise rows.zone_fault
        frame, found = rows.frame.filter(pl.col("time_s").is_not_nan()), []
        self.dropped[NO_TIME] += len(rows.frame) - len(frame)
        if rows.fixes is not None and self.options.own_positions:
            found = _numbered_positions(rows.fixes, table, OWN)
        elif rows.fixes is not None and rows.format == PLAIN:  # a line with a position and no cell is a fix
            fixes = rows.fixes.filter(~np.isin(rows.fixes[LINE], frame[LINE]))
            found = _numbered_positions(fixes.with_columns(pl.col("time_s") - self.options.time_offset_s), table, "")
            rows.dropped[NO_CELL] -= len(found)
        self.dropped.update(rows.dropped)
        columns = frame.with_columns(rat=pl.Series(RATS).gather(frame["rat"])).select(LINE, "device", *Beam._fields)
        numbers, devices, *fields = (column.to_list() for column in columns)
        return found + list(zip(numbers, devices, map(Beam, *fields, strict=True), strict=True))

    def _scat_reports(self, lines: list[tuple[int, str]]) -> Iterator[Numbered]:
        """SCAT prints no times. A packet is timed by its arrival; those of a burst share out the wait for it."""
        starts = [bool(PACKET_START.search(line)) for _, line in lines]
        now_s, left = max(time.time(), self._scat_time_s), sum(starts)
        step_s = min((now_s - self._scat_time_s) / max(left, 1), _LONGEST_SCAT_STEP_S)
        if left >= _BURST_PACKETS:
            self._bursts += 1
            if self._bursts == 2:  # the first may only have waited for us to start
                self._warn(BUFFERED)
        for (number, line), is_start in zip(lines, starts, strict=True):
            if is_start:
                left -= 1
                self._scat_time_s = now_s - left * step_s
            for pci, ssb, arfcn, rsrp_dbm, rat, _ in self._scat.feed(line):
                time_s = self._scat_time_s + self.options.time_offset_s
                yield number, DEFAULT_DEVICE, Beam(time_s, pci, ssb, arfcn, rsrp_dbm, RATS[rat])


def _cells(line: str, kind: _Kind) -> list[str]:
    cells, width = line.split(kind.separator), len(kind.header.cells)
    if '"' in line:
        cells = next(csv.reader([line], delimiter=kind.separator, strict=True))
    if len(cells) == width > 1:
        return cells
    if len(cells) == 1 or ("".join(cells[width:]) and not ends_in_list(kind.header)):
        raise ValueError("the row and the header differ in length")
    return cells + [""] * (width - len(cells))


def _json_text(value: object) -> str | None:
    return None if value is None else str(value).encode(errors="replace").decode()


def _numbered_positions(fixes: pl.DataFrame, table: Table, source: str) -> list[Numbered]:
    """Fixes that state a covariance, as CSI fixes do, are from another receiver than those that do not."""
    stated = set(table.lines[table.matches("cov_xx_m2", r"\d")].tolist())
    rows = zip(fixes.select(LINE, "device", "time_s", "lat", "lon").rows(), covariances_m2(fixes).tolist(), strict=True)
    return [
        (
            line,
            device,
            Position(time_s, lat, lon, covariance_m2=matrix, source=source or "covariance" * (line in stated)),
        )
        for (line, device, time_s, lat, lon), matrix in rows
    ]
