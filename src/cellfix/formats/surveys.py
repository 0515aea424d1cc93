"""Protractor surveys, as mm-NOLOC publishes them: dist (the gNB's name), Angle, Serving_SSB_Idx, weight."""

from pathlib import Path

import numpy as np

from cellfix.errors import InputError
from cellfix.formats.files import file_stem, read_head
from cellfix.formats.headers import MissingColumnsError
from cellfix.formats.log_tables import read_ssb
from cellfix.formats.logs import is_modem_log
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.tables import read_table, read_table_parts
from cellfix.maps.survey import Survey
from cellfix.storage import PathLike


def is_survey(path: PathLike, options: ReadOptions = DEFAULT_OPTIONS) -> bool:
    """Whether the file gives beams by angle, as against a beam log with positions."""
    if is_modem_log(read_head(Path(path))):
        return False
    try:
        table = next(read_table_parts(path, ("angle_deg",), ("time", "pci", "lat"), options))
    except MissingColumnsError:
        return False
    return not all(name in table for name in ("time", "pci", "lat"))


def read_surveys(path: PathLike, options: ReadOptions = DEFAULT_OPTIONS) -> list[Survey]:
    """One survey per gNB in the file. A file that names none is one gNB, named after it."""
    path = Path(path)
    table = read_table(path, ("angle_deg", "ssb"), ("dist", "site", "weight"), options)
    table = table.drop(read_ssb(table) < 0, "no SSB index")
    angle_deg, weight = table.numbers("angle_deg", required=True), table.numbers("weight")
    table.refuse(np.abs(angle_deg) > 360, "angle_deg", "it must be degrees, within ±360")
    table.refuse((weight < 0) | (weight > 1e12), "weight", "it must be from 0 to 1e12")
    ssb, weight = read_ssb(table), np.nan_to_num(weight, nan=1.0)
    if not weight.any():
        raise InputError(f"{path}: the survey holds no beams")
    names = table.texts("site" if "site" in table else "dist").replace("", file_stem(path))
    groups = names.to_frame("name").with_row_index("row").group_by("name", maintain_order=True).agg("row")
    return [Survey(name, angle_deg[rows], ssb[rows], weight[rows]) for name, rows in groups.iter_rows()]
