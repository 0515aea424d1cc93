"""The rows of a log that is a table, from a file or a stream."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cellfix.errors import InputError
from cellfix.formats.logs.layouts import CELL_FIELDS, Slot, WantedLog, find_layout, slot_column
from cellfix.formats.logs.rows import ROW_SCHEMA, LogRows, repeats
from cellfix.formats.options import ReadOptions
from cellfix.formats.tables.cell_columns import MAX_EARFCN, MAX_PCI, OTHER_RAT, read_arfcn, read_rat, read_ssb
from cellfix.formats.tables.clocks import read_clock
from cellfix.formats.tables.devices import read_devices
from cellfix.formats.tables.numbers import parse_numbers
from cellfix.formats.tables.positions import POSITION_COLUMNS, fix_rows, measured_positions
from cellfix.formats.tables.table import LINE, PLACEHOLDERS, RowError, Table
from cellfix.formats.tables.times import NO_ZONE
from cellfix.maps.reports import LTE, NR, UNKNOWN
from cellfix.site.frame import Floats

NO_CELL = "no PCI or cell identity"
_LONGEST_GROUP_S = 0.5
_MAX_LTE_PCI = 503
_MAX_ECI, _MAX_NCI = 2**28 - 1, 2**36 - 1
_WORST_SURVEY_ACCURACY_M = 50.0  # a phone that is less sure than this is placing itself by the network


def wanted_log(path: Path, options: ReadOptions) -> WantedLog:
    """The columns of a log."""
    return WantedLog(path, ("time",), ("device", "lat", "lon", *POSITION_COLUMNS, *CELL_FIELDS), options)


def table_rows(table: Table, default_device: str, *, with_fixes: bool = False) -> LogRows:
    """A row for each transmitter in each line, in the file's order."""
    layout = find_layout(table.all_headers, table.options)
    if (given := table.options.headers_for("device")) and "device" not in table:
        raise InputError(f"{table.path}: no header {given[0]!r}, given for device")
    table = table.drop(table.frame["time"].is_null(), "no time")  # as in the statistics that close an export
    time_s, zoneless = read_clock(table)
    time_s, zone_fault = time_s + table.options.time_offset_s, None
    if "group number" in table:
        time_s = _group_times_s(table, time_s)
    try:
        table.refuse(zoneless, "time", NO_ZONE)
    except RowError as fault:
        zone_fault = fault
    devices, (lat, lon) = _devices(table, default_device), measured_positions(table)
    lat[table.numbers("accuracy_m") > _WORST_SURVEY_ACCURACY_M] = np.nan
    lon[np.isnan(lat)] = np.nan
    lines = pl.DataFrame({LINE: table.lines, "device": devices, "time_s": time_s, "lat": lat, "lon": lon})

    parts, older = [], np.zeros(len(table), bool)
    for number, slot in enumerate(layout.slots):
        names = {slot_column(name, number): name for name in slot.columns}
        rows, columns, of_older = _slot_rows(table, slot, {name: column for column, name in names.items()})
        part = (lines if len(rows) == len(table) and (np.diff(rows) > 0).all() else lines[rows]).with_columns(**columns)
        parts.append(part.with_columns(pl.col("device").cast(pl.String) + slot.phone) if slot.phone else part)
        older |= of_older
    frame = pl.concat(part.select(ROW_SCHEMA.names()).cast(ROW_SCHEMA) for part in parts)
    if len(parts) > 1:
        frame = frame.sort(LINE, maintain_order=True)
        # A row may name one beam twice, as the serving and as the best.
        frame = frame.filter(~repeats(frame, LINE))
    empty = ~np.isin(table.lines, frame[LINE].to_numpy())
    dropped = Counter({"neither LTE nor NR": int((empty & older).sum()), NO_CELL: int((empty & ~older).sum())})
    fixes = None
    if with_fixes or table.options.own_positions or "age_ms" in table:
        fixes = fix_rows(table, devices, time_s, *measured_positions(table))
    return LogRows(frame, layout.format, table.dropped + dropped, zone_fault, fixes, "age_ms" in table)


def _group_times_s(table: Table, time_s: Floats) -> Floats:
    """Network Survey stamps the cells of one scan as it writes them. They take the time of the first."""
    last_group, last_s = table.carried.get("group", (np.nan, np.nan))
    group, time_s = np.append(last_group, table.numbers("group number")), np.append(last_s, time_s)
    same = (np.diff(group, prepend=np.nan) == 0) & (np.abs(np.diff(time_s, prepend=np.nan)) < _LONGEST_GROUP_S)
    time_s = time_s[np.maximum.accumulate(np.arange(len(time_s)) * ~same)]
    table.carried["group"] = group[-1], time_s[-1]
    return time_s[1:]


def _devices(table: Table, default: str) -> pl.Series:
    if "mission id" in table and "device" not in table:
        # Network Survey writes a file per technology. Its mission joins them, but holds the phone's serial number too.
        started = table.texts("mission id").str.extract(r"(\d{8}-\d{6})$")
        return ("survey-" + started).fill_null(default).cast(pl.Categorical)
    return read_devices(table, default)


def _slot_rows(
    whole: Table, slot: Slot, names: dict[str, str]
) -> tuple[NDArray[np.intp], dict[str, pl.Series], NDArray[np.bool_]]:
    """The table's rows in which a slot has a report, those reports, and where it holds an older technology."""
    frame = whole.frame.select(LINE, **names, row=pl.int_range(pl.len()))
    table = replace(whole, frame=frame, headers={name: whole.headers[column] for name, column in names.items()})
    older = read_rat(table) == OTHER_RAT
    table = _one_beam_a_row(table.drop(older, ""))
    identity = {"pci": table.integers("pci", MAX_PCI), "ssb": read_ssb(table), "arfcn": read_arfcn(table)}
    if slot.held:
        identity = {name: _held(table, names.get(name), values) for name, values in identity.items()}
    pci, ssb, arfcn = identity.values()
    cell_id, rsrp_dbm = _cell_ids(table), table.numbers("rsrp_dbm")
    rsrp_dbm[(rsrp_dbm == 0) | (np.abs(rsrp_dbm) >= 200)] = np.nan  # "not measured" must not be the strongest

    stated = read_rat(table) if slot.rat == UNKNOWN else np.full(len(table), slot.rat)
    if slot.usual_rat == LTE:  # a phone shows "5G" while its cell is still the LTE anchor
        stated[stated == NR] = UNKNOWN
    only_nr = (ssb >= 0) | (arfcn > MAX_EARFCN) | (pci > _MAX_LTE_PCI) | (cell_id > _MAX_ECI)
    rat = np.select([stated != UNKNOWN, only_nr, arfcn > 0], [stated, NR, LTE], slot.usual_rat)
    if "node" in table:
        node = table.integers("node", _MAX_NCI)
        cell_id = np.where((rat == LTE) & (node > 0) & (cell_id >= 0) & (cell_id < 256), 256 * node + cell_id, UNKNOWN)

    heard = (pci >= 0) | (cell_id >= 0)
    if "rsrp_dbm" in table and (slot.held or not slot.serving):  # an identity alone is left over from earlier
        heard &= ~np.isnan(rsrp_dbm) | ((ssb >= 0) & (not slot.held))
    serving = slot.serving & ~table.matches("serving", "^(false|no|0)$")
    columns = {"pci": pci, "ssb": np.where(rat == NR, ssb, UNKNOWN), "arfcn": arfcn, "rsrp_dbm": rsrp_dbm}
    columns |= {"rat": rat, "cell_id": cell_id, "serving": serving}
    reports = {name: pl.Series(values[heard]) for name, values in columns.items()}
    return table.frame["row"].to_numpy()[heard], reports, older


def _cell_ids(table: Table) -> NDArray[np.int64]:
    if "cell_id" in table and "pci" in table:  # beside a PCI, the column may hold the operator's own name for the cell
        numbers = parse_numbers(table.frame["cell_id"].cast(pl.String))
        table = replace(table, frame=table.frame.with_columns(cell_id=numbers))
    cell_id = table.integers("cell_id", _MAX_NCI)
    unset = np.isin(cell_id, (*PLACEHOLDERS, _MAX_ECI, _MAX_NCI)) | ((cell_id == 0) & ("node" not in table))
    return np.where(unset, UNKNOWN, cell_id)


def _held(table: Table, column: str | None, values: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each value goes on until the next, from one part of the table to the next too."""
    values = np.append(table.carried.get(("held", column), UNKNOWN), values)
    values = values[np.maximum.accumulate(np.arange(len(values)) * (values >= 0))]
    table.carried["held", column] = values[-1]
    return values[1:]


def _one_beam_a_row(table: Table) -> Table:
    """Nemo lists a cell's beams in one field, and their powers and types in others. The serving beam comes first."""
    if "ssb" not in table or table.frame["ssb"].dtype != pl.String or not table.matches("ssb", "[,;|]").any():
        return table
    # "12,5" alone is a number with a decimal comma.
    listed = (
        table.matches("ssb", r"[;|]|, |,.*,") | table.matches("rsrp_dbm", r"\d.*-") | table.matches("beam_type", ",")
    )
    patterns = {"ssb": r"[^,;|\s]+", "rsrp_dbm": r"-?\d+([.,]\d+)?|(?i:n/?a)", "beam_type": r"[^,;|]+"}
    names = [name for name in patterns if name in table]
    frame = table.frame.with_columns(
        pl.when(pl.lit(pl.Series(listed)))
        .then(pl.col(name).cast(pl.String).str.extract_all(patterns[name]))
        .otherwise(pl.concat_list(pl.col(name).cast(pl.String)))
        for name in names
    )
    for name in names[1:]:
        uneven = frame[name].list.len().fill_null(0) != frame["ssb"].list.len()
        table.refuse(uneven, name, "it must list one value for each beam")
    table = replace(table, frame=frame.explode(names))
    order = np.lexsort((~table.matches("beam_type", "serving"), table.lines))
    return replace(table, frame=table.frame[order])
