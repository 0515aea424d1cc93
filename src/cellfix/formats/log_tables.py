"""Beam logs that are tables: our own columns, scanners' exports and XCAL's."""

from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from cellfix.errors import InputError
from cellfix.formats.beam_rows import MAX_ARFCN, MAX_PCI, BeamRows
from cellfix.formats.files import file_stem
from cellfix.formats.headers import MissingColumnsError
from cellfix.formats.options import ReadOptions
from cellfix.formats.tables import Table, read_table_parts
from cellfix.formats.times import NO_ZONE
from cellfix.maps.reports import SSB_COUNT

HOW_TO_RECORD = (
    "To record beams, export XCAL's '5G KPI PCell RF Serving SSB Idx' unbinned, run scat -C -F out.pcap, or enable "
    "5G_NR_ML1_Searcher_Measurement_Database_Update_Ext in MobileInsight, while the phone is on a 5G cell."
)
_NO_SSB = 255
_AVERAGED = "a beam's index is a whole number: the export has averaged it over time bins; export without binning"


def read_ssb(table: Table) -> np.ndarray:
    """The SSB indices, with -1 where there is none."""
    ssb = table.integers("ssb", _NO_SSB, _AVERAGED)
    ssb[ssb == _NO_SSB] = -1
    table.refuse(ssb >= SSB_COUNT, "ssb", f"an SSB index runs from 0 to {SSB_COUNT - 1}; is this the handset's beam?")
    return ssb


def read_devices(table: Table, default: str) -> pl.Series:
    """Each row's device, or `default` in all if no row names one."""
    names = table.texts("device")
    if (names == "").all():
        return pl.repeat(default, len(table), dtype=pl.Categorical, eager=True)
    table.refuse(names == "", "device", "other rows name their device, so this one must too")
    return names.cast(pl.Categorical)


def read_log_table(path: Path, options: ReadOptions) -> BeamRows:
    """The rows that have a time, a PCI and a beam."""
    tables = read_table_parts(path, ("time", "pci", "ssb"), ("device", "arfcn", "rsrp_dbm", "lat", "lon"), options)
    try:
        parts = [_beam_rows(table) for table in tables]
    except MissingColumnsError as fault:
        if "ssb" not in fault.missing:
            raise
        raise InputError(f"{fault}. {_why_no_beams(fault.headers)} {HOW_TO_RECORD}") from None
    frame = pl.concat(part.frame for part in parts)
    if (frame["device"] == "").all():
        frame = frame.with_columns(device=pl.lit(file_stem(path), pl.Categorical))
    elif (frame["device"] == "").any():
        raise InputError(f"{path}: some rows name their device and others do not; fill the column")
    zone_fault = next((part.zone_fault for part in parts if part.zone_fault), None)
    return BeamRows(frame, parts[0].format, sum((part.dropped for part in parts), Counter[str]()), zone_fault)


def _beam_rows(table: Table) -> BeamRows:
    if (given := table.options.headers_for("device")) and "device" not in table:
        raise InputError(f"{table.path}: no header {given[0]!r}, given for device")
    table = table.drop(table.frame["time"].is_null(), "no time")  # as in the statistics that close an export
    table = table.drop(read_ssb(table) < 0, "no SSB index")
    table = table.drop(table.integers("pci", MAX_PCI) < 0, "no PCI")
    time_s, zoneless = table.clock_times()
    zone_fault = None
    try:
        table.refuse(zoneless, "time", NO_ZONE)
    except InputError as fault:
        zone_fault = str(fault)
    lat, lon = table.positions()
    rsrp_dbm = table.numbers("rsrp_dbm")
    rsrp_dbm[(rsrp_dbm == 0) | (np.abs(rsrp_dbm) > 200)] = np.nan  # "not measured" must not win the maximum
    arfcn = table.integers("arfcn", MAX_ARFCN)
    frame = pl.DataFrame(
        {
            "device": read_devices(table, ""),
            "time_s": time_s,
            "pci": table.integers("pci", MAX_PCI),
            "ssb": read_ssb(table),
            "arfcn": np.where(arfcn == 0, -1, arfcn),
            "rsrp_dbm": pl.Series(rsrp_dbm.astype(np.float32), nan_to_null=True),
            "lat": lat,
            "lon": lon,
        }
    ).with_columns(serving=True)
    name = "XCAL export" if "KPI" in table.headers["ssb"].upper() else "table"
    return BeamRows(frame, name, table.dropped, zone_fault)


def _why_no_beams(headers: list[str]) -> str:
    if any("ssb" in header and "mod" in header for header in headers):
        return "An index modulo 8 cannot tell mmWave's 64 beams apart."
    if {"operatorname", "networktech"} & set(headers):
        return "This looks like a phone app's log, and Android's public API gives apps no SSB index."
    if any("kpi" in header for header in headers):
        return "This XCAL export was made without the 5G serving cell's SSB index."
    return "The log has no beams; phone apps cannot log them, as Android's public API gives no SSB index."
