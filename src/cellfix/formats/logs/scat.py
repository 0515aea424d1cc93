"""SCAT's pcap, in which each line of its text is a GSMTAP log packet."""

import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import dpkt

from cellfix.errors import InputError
from cellfix.formats.files import CUT_OFF, MAX_FILE_BYTES, check_size, open_bytes
from cellfix.formats.logs.rows import LogRows, modem_frame
from cellfix.formats.logs.scat_text import ScatParser

_GSMTAP_PORT = 4729
_OSMOCORE_LOG = 0x10
_LOG_HEADER_BYTES = 84
_LINK_LAYERS = {1: dpkt.ethernet.Ethernet, 113: dpkt.sll.SLL, 101: dpkt.ip.IP, 228: dpkt.ip.IP}


def read_scat(path: Path) -> LogRows:
    """Every measured beam and LTE cell."""
    dropped: Counter[str] = Counter()
    parser = ScatParser(dropped)
    heard = ((clock_s, each) for clock_s, line in _text_lines(path, dropped) for each in parser.feed(line))
    frame = modem_frame(path, heard)
    if frame.is_empty() and not dropped:
        raise InputError(
            f"{path}: the capture holds no measurements. SCAT saves them only when run as "
            "scat -t qc -u -C -F out.pcap, with a Qualcomm modem"
        )
    return LogRows(frame, "SCAT pcap", dropped)


def _text_lines(path: Path, dropped: Counter[str]) -> Iterator[tuple[float, str]]:
    for log in _log_packets(path, dropped):
        seconds, microseconds = struct.unpack_from(">II", log)
        for line in log[_LOG_HEADER_BYTES:].decode("utf-8", "replace").splitlines():
            yield seconds + microseconds / 1e6, line


def _log_packets(path: Path, dropped: Counter[str]) -> Iterator[bytes]:
    with open_bytes(path) as stream:
        try:
            reader = dpkt.pcap.UniversalReader(stream)
        except dpkt.Error, ValueError, struct.error:
            raise InputError(f"{path}: the capture's header is cut off or damaged") from None
        if (link_layer := _LINK_LAYERS.get(reader.datalink())) is None:
            raise InputError(f"{path}: its link type, {reader.datalink()}, is not one that SCAT writes")
        try:
            for _, packet in reader:
                check_size(path, stream.tell(), MAX_FILE_BYTES)
                yield from _log_payload(link_layer(packet), dropped)
        except dpkt.Error, struct.error:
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
