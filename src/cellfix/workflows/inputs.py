"""Workflows take either a file or what its reader gives."""

import os
from collections.abc import Sequence
from typing import Any

from cellfix.formats.options import ReadOptions
from cellfix.formats.site.buildings import read_buildings
from cellfix.formats.site.cells import read_cells
from cellfix.maps.map import BeamMap
from cellfix.site.buildings import Buildings
from cellfix.site.cells import Cells
from cellfix.storage import PathLike


def as_list(items: object) -> list[Any]:
    """One item or several, as a list."""
    return list(items) if isinstance(items, Sequence) and not isinstance(items, str) else [items]


def load_site(
    cells: PathLike | Cells | None,
    beam_map: PathLike | BeamMap | None,
    buildings: PathLike | Buildings | None,
    options: ReadOptions,
) -> tuple[Cells | None, BeamMap | None, Buildings | None]:
    """Read whichever of these are files."""
    return (
        read_cells(cells, options) if isinstance(cells, str | os.PathLike) else cells,
        BeamMap.load(beam_map) if isinstance(beam_map, str | os.PathLike) else beam_map,
        read_buildings(buildings) if isinstance(buildings, str | os.PathLike) else buildings,
    )
