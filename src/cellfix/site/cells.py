"""The operator's cell database."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cellfix.site.frame import Floats

NO_ARFCN = -1
FARTHEST_CELL_M = 1000.0  # no mmWave cell is heard from farther


@dataclass(frozen=True, eq=False)
class Cells:
    """One row per panel and carrier. A PCI may stand in many rows."""

    pci: NDArray[np.int32]
    lat: Floats
    lon: Floats
    azimuth_deg: Floats  # NaN for an omnidirectional cell
    arfcn: NDArray[np.int32]  # NO_ARFCN where unknown
    site: tuple[str, ...]  # "" where unnamed
    beam_map: tuple[str, ...]  # path of the cell's own map, or "" for the default map
    dropped: Counter[str] = field(default_factory=Counter)  # rows of the sheet left out, by reason

    def __len__(self) -> int:
        return len(self.pci)

    @cached_property
    def _pci_index(self) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
        order = np.argsort(self.pci, kind="stable")
        return order, self.pci[order]

    def candidates(self, pci: int, arfcn: int = NO_ARFCN) -> NDArray[np.intp]:
        """The rows that could have sent a report: those on its carrier, or with none listed."""
        order, sorted_pci = self._pci_index
        rows = order[np.searchsorted(sorted_pci, pci) : np.searchsorted(sorted_pci, pci, "right")]
        if arfcn == NO_ARFCN:
            return rows
        return rows[(self.arfcn[rows] == arfcn) | (self.arfcn[rows] == NO_ARFCN)]
