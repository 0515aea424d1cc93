"""What a phone or scanner heard."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cellfix.site.frame import Floats

SSB_COUNT = 64  # 3GPP TS 38.213 allows no more per cell
MMWAVE_MIN_ARFCN = 2_016_667  # 24.25 GHz, where FR2 starts (3GPP TS 38.104)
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
    def of(cls, time_s: ArrayLike, **columns: ArrayLike) -> "Reports":
        """Reports from some of the columns. A single value stands for a whole column."""
        given = {"time_s": time_s, **columns}
        return cls(
            **{
                name: np.array(np.broadcast_to(given.get(name, absent), np.shape(time_s)), kind)
                for name, (kind, absent) in _COLUMNS.items()
            }
        )

    @classmethod
    def merged(cls, parts: Sequence["Reports"]) -> "Reports":
        """All the parts' rows by time. Rows of one time keep their order."""
        whole = cls(*(np.concatenate([getattr(part, entry.name) for part in parts]) for entry in fields(cls)))
        return whole[np.argsort(whole.time_s, kind="stable")]

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, rows: NDArray | slice) -> "Reports":
        return Reports(*(getattr(self, entry.name)[rows] for entry in fields(self)))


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
