"""Radio logs in any known format, told apart by their content."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from cellfix.errors import InputError
from cellfix.formats.files import describe_dropped, file_stem
from cellfix.formats.logs.rows import Log, LogRows
from cellfix.formats.logs.table_rows import table_rows, wanted_log
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.tables.positions import COVARIANCE_COLUMNS, to_fix_log
from cellfix.formats.tables.reader import Source, read_parts, source_head, source_path
from cellfix.maps.reports import ReportLog
from cellfix.tracking.fixes import DEFAULT_ACCURACY_M, FixLog, circular_covariance

_PCAP_MAGIC = (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\xa1\xb2\x3c\x4d", b"\n\r\r\n")
_DIAG_MAGIC = (b"\x10\x00", b"\x98\x01", b"\x7e\x10\x00")  # how Qualcomm's log packets start
_RAW_SUFFIXES = (".qmdl", ".qmdl2", ".mi2log", ".dlf", ".sdm")


def read_log(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> Log:
    """Read a table (ours, a drive test's, a scanner's or a phone app's), a SCAT pcap or MobileInsight XML."""
    rows = read_log_rows(source, options)
    if rows.zone_fault:
        raise rows.zone_fault
    return rows.to_log()


def is_modem_log(head: bytes) -> bool:
    """Whether a file that starts so is a capture or XML, not a table."""
    return head.startswith(_PCAP_MAGIC) or head.lstrip().startswith(b"<") or b"<dm_log_packet>" in head


def read_log_rows(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> LogRows:
    """The log as one tidy table, even if its zone is unknown."""
    path, head = source_path(source), source_head(source)
    if is_modem_log(head):
        from cellfix.formats.logs.mobileinsight import read_mobileinsight
        from cellfix.formats.logs.scat import read_scat

        rows = read_scat(path) if head.startswith(_PCAP_MAGIC) else read_mobileinsight(path)
        rows = replace(rows, frame=rows.frame.with_columns(pl.col("time_s") + options.time_offset_s))
    elif head.startswith(_DIAG_MAGIC) or (path.suffix.lower() in _RAW_SUFFIXES and b"\0" in head):
        raise InputError(
            f"{path}: it is a modem's raw log. Decode it with SCAT (scat -t qc -d FILE.qmdl -C -F out.pcap) "
            "or, if it is a .mi2log, with MobileInsight, to XML"
        )
    elif b"SCell PCI:" in head or b"LTE SCell: EARFCN" in head:
        raise InputError(
            f"{path}: SCAT's printed text has no times; record with scat -C -F out.pcap, or use cellfix live"
        )
    else:
        named, parts = set(), []
        for table in read_parts(source, wanted_log(path, options)):
            parts.append(table_rows(table, file_stem(path)))
            named |= {"device" in table and table.frame["device"].null_count() < len(table)} if len(table) else set()
        if len(named) > 1:
            raise InputError(f"{path}: some rows name their device and others do not; fill the column")
        rows = LogRows.joined(parts)
    rows = rows.tidied()
    if rows.frame.is_empty():
        raise InputError(f"{path}: it holds no LTE or NR reports ({describe_dropped(rows.dropped)})")
    return rows


def own_fixes(log: ReportLog) -> FixLog:
    """The positions inside a log. Tools repeat the last fix on every row, so only a changed position is a new fix."""
    if isinstance(log, Log) and log.fixes:
        return log.fixes
    east, cross, _, north = circular_covariance(DEFAULT_ACCURACY_M).flat
    frame = pl.concat(
        pl.DataFrame({"device": device, "time_s": reports.time_s, "lat": reports.lat, "lon": reports.lon}).filter(
            ~np.isnan(reports.lat)
        )
        for device, reports in log.devices.items()
    ).with_columns(**dict(zip(COVARIANCE_COLUMNS, (east, cross, north), strict=True)))
    return to_fix_log(frame, "the log", Counter(), held=True)
