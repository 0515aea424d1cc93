"""Protractor surveys, as mm-NOLOC publishes them: dist (the gNB's name), Angle, Serving_SSB_Idx, weight."""

import numpy as np

from cellfix.errors import InputError
from cellfix.formats.files import file_stem
from cellfix.formats.logs import is_modem_log
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.tables.cell_columns import read_ssb
from cellfix.formats.tables.headers import MissingColumnsError, Wanted
from cellfix.formats.tables.reader import Source, read_parts, read_table, source_head, source_path
from cellfix.maps.survey import Survey


def is_survey(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> bool:
    """Whether the file gives beams by angle, as against a beam log with positions."""
    if is_modem_log(source_head(source)):
        return False
    try:
        table = next(read_parts(source, Wanted(source_path(source), ("angle_deg",), ("time", "pci", "lat"), options)))
    except MissingColumnsError:
        return False
    return not all(name in table for name in ("time", "pci", "lat"))


def read_surveys(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> list[Survey]:
    """One survey per gNB in the file. A file that names none is one gNB, named after it."""
    path = source_path(source)
    table = read_table(source, ("angle_deg", "ssb"), ("dist", "site", "weight"), options)
    table = table.drop(read_ssb(table) < 0, "no SSB index")
    angle_deg, weight = table.numbers("angle_deg", required=True), table.numbers("weight")
    table.refuse(np.abs(angle_deg) > 360, "angle_deg", "it must be degrees, within ±360")
    table.refuse((weight < 0) | (weight > 1e12), "weight", "it must be from 0 to 1e12")
    ssb, weight = read_ssb(table).astype(np.int32), np.nan_to_num(weight, nan=1.0)
    if not weight.any():
        raise InputError(f"{path}: the survey holds no beams")
    names = table.texts("site" if "site" in table else "dist").replace("", file_stem(path))
    groups = names.to_frame("name").with_row_index("row").group_by("name", maintain_order=True).agg("row")
    return [Survey(name, angle_deg[rows], ssb[rows], weight[rows]) for name, rows in groups.iter_rows()]
