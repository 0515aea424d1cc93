"""SCAT's text for a Qualcomm modem's 5G measurements, parsed a line at a time."""

import re
from collections import Counter

from cellfix.formats.beam_rows import Beam, measured_dbm, strongest_beam

# Older versions of SCAT print the same lines without the colons.
_LAYER = re.compile(r"Layer \d+: NR-ARFCN:? (\d{1,10}), SCell PCI:? +(\d{1,10})/")
_CELL = re.compile(r"Cell \d+: PCI:? +(\d{1,10}),(?:.*Num Beams: (\d{1,10}))?")
_BEAM = re.compile(r"Beam \d+: SSB\[(\d{1,10})\]")
_DBM = r"(-?\d{1,4}\.\d+)"
_POWERS = re.compile(rf", RSRP:? {_DBM}/{_DBM},.{{0,80}}\(Nr2Nr\):? {_DBM}/.{{0,60}}\(L2Nr\):? {_DBM}/")
_LONGEST_LINE = 1000


class ScatParser:
    """Turns Layer, Cell and Beam lines into each cell's strongest beam. Other lines are ignored.

    The Layer line's own SSB is never used: SCAT cuts it to 4 bits, and mmWave needs 6.
    """

    def __init__(self) -> None:
        self.dropped: Counter[str] = Counter()
        self._layer: tuple[int, int] | None = None  # ARFCN and serving PCI
        self._pci: int | None = None
        self._beams: list[tuple[int, float | None]] = []
        self._beams_promised = 0

    def feed(self, line: str) -> list[Beam]:
        """The reports that this line completes: none or one. A cell is complete at its last beam line."""
        line = line[:_LONGEST_LINE]
        if beam := _BEAM.search(line):
            return self._add_beam(int(beam[1]), _POWERS.search(line, beam.end()))
        if cell := _CELL.search(line):
            finished = self.flush()
            self._pci, self._beams_promised = int(cell[1]), min(int(cell[2] or 255), 255)
            return finished
        if (layer := _LAYER.search(line)) or "NR ML1 Meas Packet" in line:
            finished = self.flush()
            self._layer = (int(layer[1]), int(layer[2])) if layer else None
            return finished
        return []

    def flush(self) -> list[Beam]:
        """The report of a cell whose beam lines stopped early. Call it when the input ends."""
        pci, beams, self._pci, self._beams = self._pci, self._beams, None, []
        if pci is None:
            return []
        if self._layer is None:
            self.dropped["cell line with no layer line"] += 1
            return []
        arfcn, serving_pci = self._layer
        return strongest_beam(pci, arfcn, beams, pci == serving_pci, self.dropped)

    def _add_beam(self, ssb: int, powers: re.Match[str] | None) -> list[Beam]:
        if self._pci is None or powers is None:
            self.dropped["stray or damaged beam line"] += 1
            return []
        first_dbm, second_dbm, filtered_dbm, lte_filtered_dbm = map(float, powers.groups())
        self._beams.append((ssb, measured_dbm([filtered_dbm], [lte_filtered_dbm], [first_dbm, second_dbm])))
        return self.flush() if len(self._beams) >= self._beams_promised else []
