"""Finding a table's header row, and our columns in it, however they are spelled."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path

from cellfix.errors import InputError
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions

MAX_TITLE_ROWS = 100
RIVAL = "|"  # as in "pci|1": a second column that fits the name as well as the first
Columns = dict[str, list[int]]
_DEVICES = ("device", "ue", "handset", "terminal", "mobile", "dut")

# Each string is a rank of spellings, the most specific first. Headers of one rank must agree.
SPELLINGS: dict[str, tuple[str, ...]] = {
    "time": (
        *("time utc, utc time, timestamp utc, datetime utc", "time", "timestamp, datetime, device time", "utc"),
        "time s, time ms, time us, time ns, timestamp ms, timestamp us, timestamp ns, unix time, epoch",
        "UnixTimeMillis, utcTimeMillis, (UTC)TimeInMs, millisSinceGpsEpoch, gpst, local time",
    ),
    "date": ("date", "utc date, date utc", "day"),
    "device": (
        ", ".join(f"{thing} {word}" for thing in _DEVICES for word in ("", "id", "name", "label", "index")),
        *("phone id, phone name", "phone", "imei", "imsi", "msisdn, phone number, phone no, mobile number"),
        "device serial, serial number",
    ),
    "rat": ("rat", "technology, tech, system, radio access technology", "network tech", "network type, network mode"),
    "pci": (
        "5G KPI PCell RF Serving PCI, physical cell identity (NR SpCell)",
        "nr pci, pci nr, nr serving pci, serving nr pci, 5g pci, pci 5g, 5g nr pci, nr5g pci, nr phys cell id",
        "nr physical cell id, nr physical cell identity",
        "serving pci, serving cell pci",
        "pci, physical cell id, physical cell identity, phys cell id, phy cell id",
    ),
    "cell_id": ("raw cell id", "nci, nr cell id, nr cell identity", "eci", "cell id, cell identity"),
    "ssb": (
        "5G KPI PCell RF Serving SSB Idx, beam index (NR SpCell)",
        "serving ssb idx, serving ssb index, serving ssb",
        "ssb, ssb idx, ssb index, ssb id, ssb beam index, nr ssb, nr ssb idx, nr ssb index",
        *("beam index, beam idx", "beam"),
    ),
    "arfcn": (
        *("5G KPI PCell RF NR-ARFCN, NR-ARFCN (NR SpCell)", "ssb arfcn", "nr arfcn, narfcn, nr arfcn dl, 5g arfcn"),
        *("arfcn, arfcn dl, dl arfcn", "earfcn, earfcn dl, dl earfcn"),
    ),
    "rsrp_dbm": (
        "5G KPI PCell RF Serving SS-RSRP, RSRP (NR SpCell)",
        *("ss rsrp, ss rsrp dbm, nr ss rsrp", "sss rsrp, sss rsrp dbm", "ssb rsrp, nr rsrp, 5g rsrp", "rsrp dbm, rsrp"),
    ),
    "beam_type": ("beam type, beam type (NR SpCell)",),
    "serving": ("serving, serving cell, is serving",),
    "lat": ("lat, latitude, lat deg, latitude deg, LatitudeDegrees, latitude n/s", "gps lat, gps latitude"),
    "lon": (
        "lon, longitude, long, lng, lon deg, lng deg, longitude deg, LongitudeDegrees, longitude e/w",
        "gps lon, gps longitude",
    ),
    "lat_side": ("n/s, lat dir, lat ref, lat hemisphere, latitude dir, latitude ref, latitude hemisphere",),
    "lon_side": ("e/w, lon dir, lon ref, lon hemisphere, longitude dir, longitude ref, longitude hemisphere",),
    "fix": (
        "valid",
        "fix quality",
        "fix type",
        "fix status",
        "gps fix",
        "fix",
        "location source",
        "location",
        "provider",
    ),
    "mock": ("mock location, is mock, mock",),
    "age_ms": ("location age",),
    "accuracy_m": ("accuracy m, AccuracyMeters, horizontal accuracy, horizontal accuracy m, hacc", "accuracy"),
    "hdop": ("hdop",),
    "azimuth_deg": (
        "azimuth deg, azimuth, azimuth degrees, azimut, azi, az, ant azimuth, antenna azimuth",
        *("ant direction, antenna direction", "dir, direction, bearing"),
    ),
    "beamwidth_deg": ("beamwidth deg, beamwidth, horizontal beamwidth, h beamwidth, hbw, hpbw, ant beamwidth, ant bw",),
    "site": ("site", "site name", "site id", "gnb", "gnb id", "gnb name"),
    "beam_map": ("beam map",),
    "angle_deg": ("angle deg", "angle"),
    "weight": ("weight",),
    "route": ("route",),
    "x_m": ("x m", "x"),
    "y_m": ("y m", "y"),
    "z_m": ("z m", "z"),
}
# One mapping serves all of a command's files, so a file may lack these even when they are mapped.
_IN_SEVERAL_FILES = frozenset({"time", "date", "device", "rat", "pci", "arfcn", "lat", "lon"})
_UNIT = re.compile(r"(?i)\s*[(\[](deg(rees)?|°|dbm|m|wgs ?84|[dmyhs]+([-.,:/ ]+[dmyhsf]+)+)[)\]]\s*$")


@lru_cache(maxsize=4096)
def normalise(header: str) -> str:
    """A header without its letter case, spaces, punctuation or XCAL's optional prefix."""
    return re.sub(r"^\W*call\s*&|[\W_]", "", header.lower())


@lru_cache(maxsize=4096)
def _forms(header: str) -> frozenset[str]:
    return frozenset({normalise(header), normalise(_UNIT.sub("", header))} - {""})


@cache
def _rank(spellings: str) -> frozenset[str]:
    return frozenset(map(normalise, spellings.split(",")))


def find_columns(
    headers: Sequence[str],
    names: Iterable[str],
    options: ReadOptions = DEFAULT_OPTIONS,
    spellings: Mapping[str, tuple[str, ...]] = SPELLINGS,
) -> Columns:
    """The headers that fit each name best. For the time it is all that fit, since only their values can tell."""
    places: Columns = {}
    for index, header in enumerate(headers):
        for form in _forms(header):
            places.setdefault(form, []).append(index)

    def fitting(rank: Iterable[str]) -> list[int]:
        return sorted({index for form in places.keys() & rank for index in places[form]})

    found = {}
    for name in names:
        given = options.headers_for(name)
        exact = [index for index, header in enumerate(headers) if header.strip() in given]
        ranks = [fitting(_rank(rank)) for rank in spellings.get(name, (name,))]
        usual = list(dict.fromkeys(chain(*ranks))) if name == "time" else next(filter(None, ranks), [])
        if indices := exact or fitting(map(normalise, given)) or usual:
            found[name] = indices
    return found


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
    columns: dict[str, int]  # where each of our names is, and its rivals


@dataclass(frozen=True)
class Wanted:
    """The columns that a reader asks of a file."""

    path: Path
    required: Sequence[str]
    optional: Sequence[str]
    options: ReadOptions

    @property
    def names(self) -> list[str]:
        """A time may have its date in a column of its own."""
        names = [*self.required, *self.optional]
        return [*names, "date"] if "time" in names else names

    def columns(self, cells: Sequence[str]) -> Columns:
        """Where the wanted columns are, if these cells are the header."""
        return find_columns(cells, self.names, self.options)

    def missing(self, columns: Columns) -> list[str]:
        """What keeps a row with these columns from being the header."""
        return [name for name in (self.required or (() if columns else self.optional)) if name not in columns]

    def find_header(self, rows: Sequence[Sequence[str]]) -> Header:
        """The first row that names every required column."""
        found = []
        for index, row in enumerate(rows):
            found.append(columns := self.columns(row))
            if not self.missing(columns):
                self._check(row, columns)
                places = {
                    f"{name}{RIVAL}{rank}" if rank else name: place
                    for name, indices in columns.items()
                    for rank, place in enumerate(indices)
                }
                return Header(index, row, places)
        if not any(cell.strip() for row in rows for cell in row):
            raise InputError(f"{self.path}: the file is empty")
        best = max(range(len(rows)), key=lambda index: (len(found[index]), len(rows[index])))
        missing = self.missing(found[best])
        shown = ", ".join(repr(cell[:40]) for cell in rows[best][:12]) + (", ..." if len(rows[best]) > 12 else "")
        raise MissingColumnsError(
            f"{self.path}: no column for {' or '.join(missing)} among the headers {shown}; "
            f"if it has another name, pass --column {missing[0]}=HEADER",
            missing,
            rows[best],
        )

    def _check(self, cells: Sequence[str], columns: Columns) -> None:
        for name, indices in columns.items():
            if len({normalise(cells[index]) for index in indices}) < len(indices):
                numbers = " and ".join(str(index + 1) for index in indices[:5])
                raise InputError(f"{self.path}: columns {numbers} are all named {cells[indices[0]]!r}; keep one {name}")
        present = set(map(normalise, cells))
        for name in self.names:
            given = self.options.headers_for(name)
            if given and name not in _IN_SEVERAL_FILES and present.isdisjoint(map(normalise, given)):
                raise InputError(f"{self.path}: no header {given[0]!r}, given for {name}")
