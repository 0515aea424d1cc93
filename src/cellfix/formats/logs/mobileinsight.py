"""MobileInsight's decoded XML."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring

from cellfix.errors import InputError
from cellfix.formats.files import CUT_OFF, MAX_FILE_BYTES, check_size, open_bytes
from cellfix.formats.logs.rows import Heard, LogRows, if_measured, measured_dbm, modem_frame
from cellfix.formats.tables.cell_columns import MAX_ARFCN, MAX_PCI
from cellfix.formats.tables.times import parse_clock
from cellfix.maps.reports import LTE, NR, SSB_COUNT, UNKNOWN

NR_MEASUREMENT = "5G_NR_ML1_Searcher_Measurement_Database_Update_Ext"
LTE_MEASUREMENT = "LTE_PHY_Connected_Mode_Intra_Freq_Meas"
MAX_PACKET_BYTES = 16 * 2**20
_OPENING, _CLOSING = b"<dm_log_packet", b"</dm_log_packet>"
# In order of trust; versions 2.6 and 2.7 name each differently.
_POWER_KEYS = (
    ("NR2NR Filtered Tx Beam RSRP L3", "Nr2NrFilteredBeamRsrpL3"),
    ("L2 NR Filtered Tx Beam RSRP", "L2NrFilteredTxBeamRsrpL3"),
    ("RSRP 0", "RSRP 1", "RX Beam Info-RSRPs[0]", "RX Beam Info-RSRPs[1]"),
)


def read_mobileinsight(path: Path) -> LogRows:
    """Every measured beam and LTE cell. The beam-management packet's 4-bit index is not used."""
    dropped: Counter[str] = Counter()
    frame = modem_frame(path, _timed_reports(path, dropped))
    if frame.is_empty() and not dropped:
        raise InputError(
            f"{path}: it holds no measurements; in MobileInsight, enable {NR_MEASUREMENT} or {LTE_MEASUREMENT}"
        )
    return LogRows(frame, "MobileInsight XML", dropped)


def _packets(path: Path, dropped: Counter[str]) -> Iterator[bytes]:
    """Each packet's XML. Logs often have no root element, and a packet alone can declare no entities."""
    rest = b""
    with open_bytes(path) as stream:
        while block := stream.read(2**20):
            *pieces, rest = (rest + block).split(_CLOSING)
            check_size(path, len(rest), MAX_PACKET_BYTES, "bytes in one MobileInsight packet")
            check_size(path, stream.tell(), MAX_FILE_BYTES)
            yield from (piece[piece.rfind(_OPENING) :] + _CLOSING for piece in pieces)
    if _OPENING + b">" in rest:
        dropped[CUT_OFF] = 1


def _timed_reports(path: Path, dropped: Counter[str]) -> Iterator[tuple[float, Heard]]:
    for number, text in enumerate(_packets(path, dropped), 1):
        on_lte = LTE_MEASUREMENT.encode() in text
        if not on_lte and NR_MEASUREMENT.encode() not in text:
            continue
        try:
            packet = fromstring(text)
            clock_s = parse_clock(_pairs(packet).get("timestamp", ""))[0]
        except (ParseError, InputError) as fault:
            raise InputError(f"{path}, packet {number}: its XML or its timestamp is damaged: {fault}") from None
        carriers = _holders(packet, "E-ARFCN" if on_lte else "Raster ARFCN")
        if not carriers:
            dropped["packet of a version that MobileInsight does not decode"] += 1
        for carrier in carriers:
            yield from ((clock_s, each) for each in (_lte_cells if on_lte else _nr_beams)(carrier, dropped))


def _lte_cells(carrier: Element, dropped: Counter[str]) -> list[Heard]:
    fields, reports = _pairs(carrier), []
    neighbours = [(cell, "Physical Cell ID") for cell in map(_pairs, _holders(carrier, "Physical Cell ID"))]
    for cell, key in [(fields, "Serving Physical Cell ID"), *neighbours]:
        if "RSRP(dBm)" in cell:  # the cells that were only detected have none
            power_dbm = measured_dbm([_number(cell, "RSRP(dBm)")])
            heard = Heard(_index(cell, key), UNKNOWN, _index(fields, "E-ARFCN"), power_dbm, LTE, cell is fields)
            reports += if_measured(heard, dropped)
    return reports


def _nr_beams(carrier: Element, dropped: Counter[str]) -> list[Heard]:
    fields = _pairs(carrier)
    arfcn, serving_pci, serving_ssb = (
        _index(fields, key) for key in ("Raster ARFCN", "Serving Cell PCI", "Serving SSB")
    )
    reports = []
    for cell in _holders(carrier, "PCI"):
        pci = _index(_pairs(cell), "PCI")
        for beam in map(_pairs, _holders(cell, "SSB Index")):
            power_dbm = measured_dbm(*([_number(beam, key) for key in keys] for keys in _POWER_KEYS))
            reports += if_measured(
                Heard(pci, _index(beam, "SSB Index"), arfcn, power_dbm, NR, pci == serving_pci), dropped
            )
    stated = 0 <= serving_pci <= MAX_PCI and 0 <= serving_ssb < SSB_COUNT and 0 < arfcn <= MAX_ARFCN
    if stated and not any(report.serving for report in reports):
        reports.insert(0, Heard(serving_pci, serving_ssb, arfcn, math.nan, NR, True))
    return reports


def _holders(element: Element, key: str) -> list[Element]:
    """The outermost containers that hold a key. Searching by key makes lists and dicts of cells alike."""
    found, pending = [], [element]
    while pending:
        candidate = pending.pop()
        if any(child.get("key") == key for child in candidate):
            found.append(candidate)
        else:
            pending.extend(reversed(candidate))
    return found


def _pairs(element: Element) -> dict[str, str]:
    return {pair.get("key", ""): (pair.text or "").strip() for pair in element}


def _number(fields: dict[str, str], key: str) -> float:
    try:
        return float(fields[key])
    except KeyError, ValueError:  # version 2.7 writes NA
        return math.nan


def _index(fields: dict[str, str], key: str) -> int:
    number = _number(fields, key)
    return int(number) if number.is_integer() else -1
