"""Positions in a site's own metres, one row per CSI sample: fixes or their truth."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellfix.errors import InputError
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.tables.clocks import read_times
from cellfix.formats.tables.devices import read_devices
from cellfix.formats.tables.headers import Wanted
from cellfix.formats.tables.reader import Source, read_parts, read_table, source_path
from cellfix.site.frame import Floats


def has_local_positions(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> bool:
    """Whether the file is a table with x_m and y_m. Whatever else is wrong with it is left to its reader."""
    try:
        return "x_m" in next(read_parts(source, Wanted(source_path(source), ("x_m", "y_m"), (), options)))
    except InputError:
        return False


def is_local_track(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> bool:
    """Whether it is a track in a site's own metres. CSI fixes have no speed."""
    try:
        return "x_m" in next(read_parts(source, Wanted(source_path(source), ("x_m", "y_m", "speed_mps"), (), options)))
    except InputError:
        return False


class LocalPositions(NamedTuple):
    """NaN stands where the file has no value."""

    position_m: Floats  # [sample, 3]
    radius95_m: Floats
    time_s: Floats | None
    device: NDArray[np.object_]  # "" where unnamed
    status: NDArray[np.object_]
    reason: NDArray[np.object_]


def read_local_positions(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> LocalPositions:
    """A row for each sample."""
    # Reading the status keeps the rows of samples that have no position, and so the order.
    table = read_table(source, ("x_m", "y_m"), ("z_m", "radius95_m", "status", "reason", "time", "device"), options)
    table.require_rows("samples")
    position_m = np.stack([table.numbers(name) for name in ("x_m", "y_m", "z_m")], axis=1)
    time_s = read_times(table) if "time" in table and table.frame["time"].count() else None
    texts = (each.to_numpy() for each in (read_devices(table, ""), table.texts("status"), table.texts("reason")))
    return LocalPositions(position_m, table.numbers("radius95_m"), time_s, *texts)
