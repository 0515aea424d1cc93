"""The columns that a track's file has beyond the positions, when there is something to put in them."""

import json
from collections import defaultdict

import numpy as np
import polars as pl
from pydantic import TypeAdapter, ValidationError

from cellfix.formats.tables.table import Table
from cellfix.tracking.findings import Finding

COVERAGE_SCHEMA = pl.Schema(
    {
        "serving_rat": pl.String(),
        "serving_arfcn": pl.Int64(),
        "serving_pci": pl.Int64(),
        "serving_cell_id": pl.Int64(),
        "serving_ssb": pl.Int64(),
        "serving_rsrp_dbm": pl.Float64(),
    }
)
FINDINGS = "tracker_findings"
EXTRA_COLUMNS = (*COVERAGE_SCHEMA, FINDINGS)

_FINDING_LIST = TypeAdapter(list[Finding])


def with_findings(table: pl.DataFrame, findings: dict[str, list[Finding]]) -> pl.DataFrame:
    """Each finding as JSON, in the first row with a position from its time on, which every format keeps."""
    if not findings:
        return table
    rows = table.select("device", "time", "^(lat|x_m)$").with_row_index().drop_nulls()
    by_row: defaultdict[int, list[dict[str, object]]] = defaultdict(list)
    for (device,), own in rows.partition_by("device", as_dict=True).items():
        time_s = own["time"].dt.epoch("us").to_numpy() / 1e6
        for finding in findings.get(device, ()):
            row = 0 if finding.time_s is None else min(int(np.searchsorted(time_s, finding.time_s)), len(own) - 1)
            by_row[own["index"][row]].append(finding._asdict())
    cells = {row: json.dumps(each, ensure_ascii=False, default=float) for row, each in by_row.items()}
    column = pl.int_range(pl.len()).replace_strict(cells, default=None, return_dtype=pl.String)
    return table.with_columns(column.alias(FINDINGS))


def read_findings(table: Table, devices: pl.Series, offset_s: float) -> dict[str, list[Finding]]:
    """What `with_findings` wrote, moved in time as the track is."""
    findings: defaultdict[str, list[Finding]] = defaultdict(list)
    cells = table.texts(FINDINGS)
    for row in (cells != "").arg_true():
        try:
            findings[devices[row]] += [
                each if each.time_s is None else each._replace(time_s=each.time_s + offset_s)
                for each in _FINDING_LIST.validate_json(cells[row])
            ]
        except ValidationError:
            table.refuse(np.arange(len(table)) == row, FINDINGS, "it is not as cellfix wrote it; empty the cell")
    return dict(findings)


def read_coverage(table: Table) -> pl.DataFrame:
    """The coverage columns, or none if the file has no value in any. Other tools' words for "none" become null."""
    if not any(name in table and table.frame[name].count() for name in COVERAGE_SCHEMA):
        return pl.DataFrame()
    texts = pl.DataFrame([table.texts(name).replace("", None) for name in COVERAGE_SCHEMA])
    numbers = pl.exclude("serving_rat").str.replace(",", ".").cast(pl.Float64, strict=False)
    return texts.with_columns(numbers).cast(COVERAGE_SCHEMA, strict=False)
