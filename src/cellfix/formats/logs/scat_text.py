"""SCAT's text for a Qualcomm modem's NR and LTE measurements, parsed a line at a time."""

import re
from collections import Counter

from cellfix.formats.logs.rows import Heard, if_measured, measured_dbm
from cellfix.maps.reports import LTE, NR, UNKNOWN

# Older versions of SCAT print the same lines without the colons.
PACKET_START = re.compile(r"NR ML1 Meas Packet|LTE [SN]Cell: EARFCN")
_DBM = r"(-?\d{1,4}\.\d+)"
_LAYER = re.compile(r"Layer \d+: NR-ARFCN:? (\d{1,10}), SCell PCI:? +(\d{1,10})/")
_CELL = re.compile(r"Cell \d+: PCI:? +(\d{1,10}),")
_BEAMLESS = re.compile(rf" RSRP:? {_DBM},.*Num Beams:? 0")
_BEAM = re.compile(r"Beam \d+: SSB\[(\d{1,10})\]")
_POWERS = re.compile(rf", RSRP:? {_DBM}/{_DBM},.{{0,80}}\(Nr2Nr\):? {_DBM}/.{{0,60}}\(L2Nr\):? {_DBM}/")
_LTE_SERVING = re.compile(rf"LTE SCell: EARFCN:? (\d{{1,10}}), PCI:? +(\d{{1,10}}), Measured RSRP:? {_DBM},")
_LTE_CARRIER = re.compile(r"LTE NCell: EARFCN:? (\d{1,10}),")
_LTE_NEIGHBOUR = re.compile(rf"Neighbor cell \d+: PCI:? +(\d{{1,10}}), RSRP:? {_DBM},")
_LINES = (PACKET_START, _LAYER, _CELL, _BEAM, _LTE_NEIGHBOUR)
_LONGEST_LINE = 1000


def is_scat_line(line: str) -> bool:
    """Whether the line is part of a measurement."""
    return any(pattern.search(line[:_LONGEST_LINE]) for pattern in _LINES)


class ScatParser:
    """Turns lines into reports, and ignores those that hold no measurement.

    The Layer line's own SSB is never used: SCAT cuts it to 4 bits, and mmWave needs 6.
    """

    def __init__(self, dropped: Counter[str]) -> None:
        self._dropped = dropped
        self._carrier: tuple[int, int] | None = None  # ARFCN and serving PCI
        self._pci: int | None = None

    def feed(self, line: str) -> list[Heard]:
        """The report in this line, if it has one."""
        line = line[:_LONGEST_LINE]
        if beam := _BEAM.search(line):
            if self._pci is None or not (powers := _POWERS.search(line, beam.end())):
                self._dropped["stray or damaged beam line"] += 1
                return []
            first_dbm, second_dbm, filtered_dbm, lte_filtered_dbm = map(float, powers.groups())
            power_dbm = measured_dbm([filtered_dbm], [lte_filtered_dbm], [first_dbm, second_dbm])
            return self._report(self._pci, int(beam[1]), power_dbm, NR)
        if cell := _CELL.search(line):
            self._pci = int(cell[1])
            power = _BEAMLESS.search(line)
            return self._report(self._pci, UNKNOWN, float(power[1]), NR) if power else []
        if neighbour := _LTE_NEIGHBOUR.search(line):
            return self._report(int(neighbour[1]), UNKNOWN, float(neighbour[2]), LTE)
        if carrier := _LAYER.search(line) or _LTE_SERVING.search(line):
            self._carrier, self._pci = (int(carrier[1]), int(carrier[2])), None
            return self._report(int(carrier[2]), UNKNOWN, float(carrier[3]), LTE) if carrier.re is _LTE_SERVING else []
        if PACKET_START.search(line):
            carrier = _LTE_CARRIER.search(line)
            self._carrier, self._pci = (int(carrier[1]), UNKNOWN) if carrier else None, None
        return []

    def _report(self, pci: int, ssb: int, power_dbm: float, rat: int) -> list[Heard]:
        if self._carrier is None:
            self._dropped["cell line with no carrier"] += 1
            return []
        arfcn, serving_pci = self._carrier
        return if_measured(Heard(pci, ssb, arfcn, measured_dbm([power_dbm]), rat, pci == serving_pci), self._dropped)
