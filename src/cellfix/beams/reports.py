"""What a phone heard."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cellfix.site.frame import Floats

SSB_COUNT = 64  # 3GPP TS 38.213 allows no more per cell
MMWAVE_MIN_ARFCN = 2_016_667  # 24.25 GHz, where FR2 starts (3GPP TS 38.104)


@dataclass(frozen=True, eq=False)
class BeamReports:
    """One device's reports in time order: a row per time and cell, holding that cell's strongest beam."""

    time_s: Floats  # Unix seconds
    pci: NDArray[np.int32]
    ssb: NDArray[np.int32]  # 0 to SSB_COUNT - 1
    arfcn: NDArray[np.int32]  # NO_ARFCN where unknown
    lat: Floats  # the log's own position; NaN where it has none
    lon: Floats

    def __len__(self) -> int:
        return len(self.time_s)


@dataclass(frozen=True, eq=False)
class BeamLog:
    """The reports of each device, and a count of the rows left out, by reason."""

    devices: dict[str, BeamReports]
    dropped: Counter[str] = field(default_factory=Counter)
