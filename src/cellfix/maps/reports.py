"""What a phone or scanner heard."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cellfix.site.frame import Floats

SSB_COUNT = 64  # 3GPP TS 38.213 allows no more per cell
MMWAVE_MIN_ARFCN = 2_016_667  # 24.25 GHz, where FR2 starts (3GPP TS 38.104)
# Between the groups of bands: at 1, 2.25, 3 and 4.3 GHz, and where n258, n261 and n260 start.
BAND_STARTS = (200_000, 450_000, 600_000, 686_667, MMWAVE_MIN_ARFCN, 2_070_833, 2_229_166)
RATS = ("NR", "LTE")
NR, LTE = range(len(RATS))
UNKNOWN = -1  # a PCI, SSB index, ARFCN or cell identity that the log does not give


@dataclass(frozen=True, eq=False)
class Reports:
    """One device's reports in time order: a row per time and transmitter. Each has a PCI, a cell identity or both."""

    time_s: Floats  # Unix seconds
    pci: NDArray[np.int32]
    ssb: NDArray[np.int32]
    arfcn: NDArray[np.int32]
    lat: Floats  # the log's own position; NaN where it has none
    lon: Floats
    rsrp_dbm: NDArray[np.float32]  # NaN where unmeasured
    rat: NDArray[np.int8]  # an index into RATS
    cell_id: NDArray[np.int64]  # the global identity: ECI or NCI

    @classmethod
    def of(cls, time_s: ArrayLike, **columns: ArrayLike) -> Reports:
        """Reports from some of the columns. A single value stands for a whole column."""
        given = {"time_s": time_s, **columns}
        return cls(
            **{
                name: np.array(np.broadcast_to(given.get(name, absent), np.shape(time_s)), kind)
                for name, (kind, absent) in _COLUMNS.items()
            }
        )

    @classmethod
    def merged(cls, parts: Sequence[Reports]) -> Reports:
        """All the parts' rows by time. Rows of one time keep their order."""
        whole = cls(*(np.concatenate([getattr(part, entry.name) for part in parts]) for entry in fields(cls)))
        return whole[np.argsort(whole.time_s, kind="stable")]

    def unplaced(self) -> Reports:
        """Without the log's own positions."""
        unknown = np.broadcast_to(np.nan, len(self))
        return replace(self, lat=unknown, lon=unknown)

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, rows: NDArray | slice) -> Reports:
        return Reports(*(getattr(self, entry.name)[rows] for entry in fields(self)))


def strongest_beams(reports: Reports) -> Reports:
    """Each NR cell's strongest beam at each time, or its first if no power is known.

    A panel's carriers in one band count as one cell.
    """
    beams = reports[(reports.rat == NR) & (reports.pci != UNKNOWN) & (reports.ssb != UNKNOWN)]
    cell = (np.searchsorted(BAND_STARTS, beams.arfcn, "right"), beams.pci, beams.time_s)
    order = np.lexsort((-beams.rsrp_dbm, *cell))  # NaN sorts last, and ties keep their order
    repeats = np.logical_and.reduce([np.diff(key[order]) == 0 for key in cell])
    return beams[np.sort(np.delete(order, np.flatnonzero(repeats) + 1))]


_COLUMNS: dict[str, tuple[type, float]] = {
    "time_s": (np.float64, np.nan),
    "pci": (np.int32, UNKNOWN),
    "ssb": (np.int32, UNKNOWN),
    "arfcn": (np.int32, UNKNOWN),
    "lat": (np.float64, np.nan),
    "lon": (np.float64, np.nan),
    "rsrp_dbm": (np.float32, np.nan),
    "rat": (np.int8, NR),
    "cell_id": (np.int64, UNKNOWN),
}


@dataclass(frozen=True, eq=False)
class ReportLog:
    """The reports of each device, and a count of the rows left out, by reason."""

    devices: dict[str, Reports]
    dropped: Counter[str] = field(default_factory=Counter)
