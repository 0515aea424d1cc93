"""The Fix rows of Android's GnssLogger."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from cellfix.errors import InputError
from cellfix.formats.files import CUT_OFF, read_lines
from cellfix.formats.tables.headers import find_columns
from cellfix.formats.tables.positions import unmeasured
from cellfix.formats.tables.records import records_table
from cellfix.formats.tables.table import Table

_NAMES = ("time", "lat", "lon", "accuracy_m", "provider", "mock")
# The fused provider is made from the others, so to use two would count the same evidence twice.
_PROVIDERS = (("gps", "gnss"), ("flp", "fused"))


def read_gnsslogger(path: Path) -> Table:
    """The fixes of the best provider in the log: the satellites', or else the fused, or else the network's."""
    dropped: Counter[str] = Counter()
    table = records_table(path, _NAMES, _fix_rows(path, dropped), "line", dropped)
    table = table.drop(unmeasured(table)["mock location"], "mock location")
    providers = table.texts("provider").str.to_lowercase()
    for names in _PROVIDERS:
        if (chosen := providers.is_in(names)).any():
            return table.drop(~chosen, f"not from the {names[0].upper()} provider")
    return table


def _fix_rows(path: Path, dropped: Counter[str]) -> Iterator[tuple[int, dict[str, str]]]:
    columns: dict[str, int] = {}
    width = 0
    for number, line in read_lines(path):
        if not line.lstrip("# ").startswith("Fix,"):
            continue
        cells = line.strip().split(",")
        if line.startswith("#"):
            columns, width = {name: places[0] for name, places in find_columns(cells, _NAMES).items()}, len(cells)
        elif len(cells) < width and not line.endswith("\n"):
            dropped[CUT_OFF] = 1
        elif not {"time", "lat", "lon"} <= columns.keys() or not max(columns.values()) < len(cells) <= width:
            raise InputError(f"{path}, line {number}: this row does not fit a '# Fix,' header with time and position")
        else:
            yield number, {name: cells[index] for name, index in columns.items()}
