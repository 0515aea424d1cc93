"""SCAT's pcap, in which each line of its text is a GSMTAP log packet."""

import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import dpkt

from cellfix.errors import InputError
from cellfix.formats.beam_rows import Beam, BeamRows, modem_frame, modem_time_s
from cellfix.formats.files import CUT_OFF, MAX_FILE_BYTES, check_size, open_bytes
from cellfix.formats.scat_text import ScatParser

_GSMTAP_PORT = 4729
_OSMOCORE_LOG = 0x10
_LOG_HEADER_BYTES = 84
_LINK_LAYERS = {1: dpkt.ethernet.Ethernet, 113: dpkt.sll.SLL, 101: dpkt.ip.IP, 228: dpkt.ip.IP}


def read_scat(path: Path) -> BeamRows:
    """The strongest beam of every cell in every measurement."""
    parser = ScatParser()
    frame = modem_frame(path, _timed_beams(path, parser))
    if frame.is_empty() and not parser.dropped:
        raise InputError(
            f"{path}: the capture holds no 5G beam measurements. SCAT saves them only when run as "
            "scat -C -F out.pcap, with a Qualcomm modem that is on a 5G cell"
        )
    return BeamRows(frame, "SCAT pcap", parser.dropped)


def _timed_beams(path: Path, parser: ScatParser) -> Iterator[tuple[float | None, Beam]]:
    time_s = None
    for line_time_s, line in _text_lines(path, parser.dropped):
        if "Beam " in line:
            time_s = line_time_s  # a report has the time of its own lines, not of the next line that closes it
        yield from ((time_s, beam) for beam in parser.feed(line))
    if parser.flush():  # its strongest beam may be among the lines that were lost
        parser.dropped[CUT_OFF] = 1


def _text_lines(path: Path, dropped: Counter[str]) -> Iterator[tuple[float | None, str]]:
    for log in _log_packets(path, dropped):
        seconds, microseconds = struct.unpack_from(">II", log)
        for line in log[_LOG_HEADER_BYTES:].decode("utf-8", "replace").splitlines():
            yield modem_time_s(seconds + microseconds / 1e6), line


def _log_packets(path: Path, dropped: Counter[str]) -> Iterator[bytes]:
    with open_bytes(path) as stream:
        try:
            reader = dpkt.pcap.UniversalReader(stream)
        except (dpkt.Error, ValueError, struct.error):
            raise InputError(f"{path}: the capture's header is cut off or damaged") from None
        if (link_layer := _LINK_LAYERS.get(reader.datalink())) is None:
            raise InputError(f"{path}: its link type, {reader.datalink()}, is not one that SCAT writes")
        try:
            for _, packet in reader:
                check_size(path, stream.tell(), MAX_FILE_BYTES)
                yield from _log_payload(link_layer(packet), dropped)
        except (dpkt.Error, struct.error):
            if stream.read(1):
                raise InputError(f"{path}: the capture is damaged near byte {stream.tell():,}") from None
            dropped[CUT_OFF] = 1


def _log_payload(layer: dpkt.Packet, dropped: Counter[str]) -> Iterator[bytes]:
    while isinstance(layer, dpkt.Packet) and not isinstance(layer, dpkt.udp.UDP):
        layer = layer.data
    if not isinstance(layer, dpkt.udp.UDP) or layer.dport != _GSMTAP_PORT:
        return
    gsmtap = bytes(layer.data)
    if len(gsmtap) + 8 < layer.ulen:
        dropped[CUT_OFF] = 1
    elif len(gsmtap) > 2 and gsmtap[0] == 2 and gsmtap[2] == _OSMOCORE_LOG:
        log = gsmtap[4 * gsmtap[1] :]
        if len(log) > _LOG_HEADER_BYTES:
            yield log
