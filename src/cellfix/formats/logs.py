"""Beam logs in any known format, told apart by their content."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from cellfix.errors import InputError
from cellfix.formats.beam_rows import BeamRows
from cellfix.formats.files import read_head
from cellfix.formats.log_tables import HOW_TO_RECORD, read_log_table
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.tables import describe_dropped
from cellfix.maps.reports import ReportLog
from cellfix.storage import PathLike
from cellfix.tracking.fixes import DEFAULT_ACCURACY_M, Fixes, FixLog, circular_covariance

_PCAP_MAGIC = (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d", b"\n\r\r\n")


def read_log(path: PathLike, options: ReadOptions = DEFAULT_OPTIONS) -> ReportLog:
    """Read a beam log: a table (ours, XCAL's or a scanner's), a SCAT pcap or MobileInsight XML."""
    rows = read_log_rows(path, options)
    if rows.zone_fault:
        raise InputError(rows.zone_fault)
    return rows.to_log()


def is_modem_log(head: bytes) -> bool:
    """Whether a file that starts so is a capture or XML, not a table."""
    return head.startswith(_PCAP_MAGIC) or head.lstrip().startswith(b"<") or b"<dm_log_packet>" in head


def read_log_rows(path: PathLike, options: ReadOptions = DEFAULT_OPTIONS) -> BeamRows:
    """The log as one tidy table, even if its zone is unknown."""
    path = Path(path)
    head = read_head(path)
    if head.startswith(_PCAP_MAGIC):
        from cellfix.formats.scat import read_scat

        rows = read_scat(path)
    elif is_modem_log(head):
        from cellfix.formats.mobileinsight import read_mobileinsight

        rows = read_mobileinsight(path)
    elif b"SCell PCI:" in head:
        raise InputError(
            f"{path}: SCAT's printed text has no times; record with scat -C -F out.pcap, or use cellfix live"
        )
    else:
        rows = read_log_table(path, options)
    rows = replace(rows, frame=rows.frame.with_columns(pl.col("time_s") + options.time_offset_s)).tidied()
    if rows.frame.is_empty():
        raise InputError(f"{path}: it holds no beam reports ({describe_dropped(rows.dropped)}). {HOW_TO_RECORD}")
    return rows


def own_fixes(log: ReportLog, source: str = "the log") -> FixLog:
    """The positions inside a log. Tools repeat the last fix on every row, so only a changed position is a new fix."""
    devices = {}
    for device, reports in log.devices.items():
        rows = np.flatnonzero(~np.isnan(reports.lat))
        rows = rows[
            (np.diff(reports.lat[rows], prepend=np.inf) != 0) | (np.diff(reports.lon[rows], prepend=np.inf) != 0)
        ]
        if len(rows):
            covariance_m2 = circular_covariance(np.full(len(rows), DEFAULT_ACCURACY_M))
            devices[device] = Fixes(reports.time_s[rows], reports.lat[rows], reports.lon[rows], covariance_m2)
    if not devices:
        raise InputError(f"{source}: it holds no positions of its own; leave out --own-positions")
    return FixLog(devices, source=source)
