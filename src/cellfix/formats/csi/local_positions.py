"""Positions in a site's own metres, one row per CSI sample: fixes or their truth."""

import numpy as np

from cellfix.errors import InputError
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.tables.headers import Wanted
from cellfix.formats.tables.reader import Source, read_parts, read_table, source_path
from cellfix.site.frame import Floats


def has_local_positions(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> bool:
    """Whether the file is a table with x_m and y_m. Whatever else is wrong with it is left to its reader."""
    try:
        return "x_m" in next(read_parts(source, Wanted(source_path(source), ("x_m", "y_m"), (), options)))
    except InputError:
        return False


def read_local_positions(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> tuple[Floats, Floats]:
    """Positions [sample, 3] and radius95_m, with NaN where the file has none."""
    # Reading the status keeps the rows of samples that have no position, and so the order.
    table = read_table(source, ("x_m", "y_m"), ("z_m", "radius95_m", "status"), options)
    table.require_rows("samples")
    return np.stack([table.numbers(name) for name in ("x_m", "y_m", "z_m")], axis=1), table.numbers("radius95_m")
