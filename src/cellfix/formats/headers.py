"""Finding a table's header row, and our columns in it, however they are spelled."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from cellfix.errors import InputError
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions

MAX_TITLE_ROWS = 100
_XCAL = "5G KPI PCell RF "

# Each name also stands for itself. Where a file has several of a name's spellings, the earliest here wins.
SPELLINGS: dict[str, tuple[str, ...]] = {
    "time": (
        *("timestamp", "datetime", "time utc", "utc time", "timestamp utc", "utc", "time s", "time ms"),
        *("timestamp ms", "unix time", "epoch", "UnixTimeMillis", "utcTimeMillis", "local time", "(UTC)TimeInMs"),
    ),
    "date": (),
    "device": ("device id", "device name", "ue", "ue id", "phone"),
    "pci": (
        *(_XCAL + "Serving PCI", "nr pci", "serving pci", "nr serving pci", "5g pci", "physical cell id"),
        *("physical cell identity", "phys cell id", "phy cell id", "nr phys cell id"),
    ),
    "ssb": (
        *(_XCAL + "Serving SSB Idx", "serving ssb idx", "serving ssb index", "serving ssb", "ssb idx", "ssb index"),
        *("ssb id", "ssb beam index", "nr ssb index", "beam index", "beam idx", "beam"),
    ),
    "arfcn": (_XCAL + "NR-ARFCN", "nr arfcn", "ssb arfcn", "arfcn dl", "dl arfcn", "nr arfcn dl"),
    "rsrp_dbm": (
        *(_XCAL + "Serving SS-RSRP [dBm]", _XCAL + "Serving SS-RSRP", "ss rsrp dbm", "ss rsrp", "sss rsrp dbm"),
        *("sss rsrp", "ssb rsrp", "nr rsrp", "rsrp"),
    ),
    "lat": ("latitude", "lat deg", "latitude deg", "LatitudeDegrees", "gps lat", "gps latitude", "site lat"),
    "lon": (
        *("longitude", "long", "lng", "lon deg", "longitude deg", "LongitudeDegrees", "gps lon", "gps longitude"),
        "site lon",
    ),
    "accuracy_m": ("accuracy", "AccuracyMeters", "horizontal accuracy", "horizontal accuracy m", "hacc"),
    "azimuth_deg": ("azimuth", "azimuth degrees", "azimut", "azi", "az", "dir", "direction", "bearing"),
    "site": ("site name", "site id", "gnb", "gnb id", "gnb name"),
    "beam_map": (),
    "angle_deg": ("angle",),
    "weight": (),
    "route": (),
    "x_m": ("x",),
    "y_m": ("y",),
    "z_m": ("z",),
}
# One mapping serves all of a command's files, so a file may lack these even when they are mapped.
_IN_SEVERAL_FILES = frozenset({"time", "date", "device", "pci", "arfcn", "lat", "lon"})


@lru_cache(maxsize=4096)
def normalise(header: str) -> str:
    """A header without its letter case, spaces, punctuation or XCAL's optional prefix."""
    return re.sub(r"^\W*call\s*&|[\W_]", "", header.lower())


def _matches(headers: Sequence[str], names: Iterable[str], options: ReadOptions) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for index, header in enumerate(headers):
        places.setdefault(normalise(header), []).append(index)
    places.pop("", None)
    found = {}
    for name in names:
        given = options.headers_for(name)
        exact = [index for index, header in enumerate(headers) if header.strip() in given]
        spelled = (places.get(normalise(spelling)) for spelling in (*given, name, *SPELLINGS.get(name, ())))
        if indices := exact or next((each for each in spelled if each), []):
            found[name] = indices
    return found


def match_columns(
    headers: Sequence[str], names: Iterable[str], options: ReadOptions = DEFAULT_OPTIONS
) -> dict[str, int]:
    """The position among `headers` of each of `names` that is there."""
    return {name: indices[0] for name, indices in _matches(headers, names, options).items()}


class MissingColumnsError(InputError):
    """A table lacks required columns. Readers look at `headers` to explain why."""

    def __init__(self, message: str, missing: Sequence[str] = (), headers: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.missing = list(missing)
        self.headers = [normalise(header) for header in headers]


@dataclass(frozen=True)
class Header:
    """A header row."""

    row: int  # its position among the rows that were searched
    cells: Sequence[str]
    columns: dict[str, int]  # where each of our names is


@dataclass(frozen=True)
class Wanted:
    """The columns that a reader asks of a file."""

    path: Path
    required: Sequence[str]
    optional: Sequence[str]
    options: ReadOptions

    def find_header(self, rows: Sequence[Sequence[str]]) -> Header:
        """The first row that names every required column."""
        found = []
        for index, row in enumerate(rows):
            found.append(columns := _matches(row, [*self.required, *self.optional], self.options))
            if columns and all(name in columns for name in self.required):
                self._check(rows[index], columns)
                return Header(index, rows[index], {name: indices[0] for name, indices in columns.items()})
        if not any(cell.strip() for row in rows for cell in row):
            raise InputError(f"{self.path}: the file is empty")
        best = max(range(len(rows)), key=lambda index: (len(found[index]), len(rows[index])))
        missing = [name for name in self.required or self.optional if name not in found[best]]
        shown = ", ".join(repr(cell[:40]) for cell in rows[best][:12]) + (", ..." if len(rows[best]) > 12 else "")
        raise MissingColumnsError(
            f"{self.path}: no column for {' or '.join(missing)} among the headers {shown}; "
            f"if it has another name, pass --column {missing[0]}=HEADER",
            missing,
            rows[best],
        )

    def _check(self, cells: Sequence[str], columns: dict[str, list[int]]) -> None:
        for name, indices in columns.items():
            if len(indices) > 1:
                numbers = " and ".join(str(index + 1) for index in indices[:5])
                raise InputError(f"{self.path}: columns {numbers} are all named {cells[indices[0]]!r}; keep one {name}")
        present = set(map(normalise, cells))
        for name in (*self.required, *self.optional):
            given = self.options.headers_for(name)
            if given and name not in _IN_SEVERAL_FILES and present.isdisjoint(map(normalise, given)):
                raise InputError(f"{self.path}: no header {given[0]!r}, given for {name}")
