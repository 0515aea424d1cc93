"""Workflows take a file, a folder of files, a data frame, or what a reader gives."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cellfix.errors import InputError
from cellfix.formats.options import ReadOptions
from cellfix.formats.outputs import MAP, PICTURE, REPORT, TRACK
from cellfix.formats.site.buildings import read_buildings
from cellfix.formats.site.cells import read_cells
from cellfix.formats.tables.reader import Source
from cellfix.maps.map import BeamMap
from cellfix.site.buildings import Buildings
from cellfix.site.cells import Cells
from cellfix.storage import PathLike

Maps = PathLike | BeamMap | list[Any] | tuple[Any, ...] | None  # one map, or one for each band


def as_list(items: object) -> list[Any]:
    """One item or several, as a list in which each folder has become its files."""
    several = items if isinstance(items, Sequence) and not isinstance(items, str) else [items]
    return [each for item in several for each in _files_of(item)]


def _files_of(item: object) -> list[Any]:
    """Of a folder and those inside it, but for hidden files and our own results."""
    if not isinstance(item, str | os.PathLike) or not Path(item).is_dir():
        return [item]
    files = [
        file
        for file in sorted(Path(item).rglob("*"))
        if file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(item).parts)
        and not any(kind.is_at(file) for kind in (TRACK, MAP, REPORT, PICTURE))
    ]
    if not files:
        raise InputError(f"{item}: the folder holds no file to read")
    return files


def load_site(
    cells: Source | Cells | None,
    beam_map: Maps,
    buildings: PathLike | Buildings | None,
    options: ReadOptions,
) -> tuple[Cells | None, BeamMap | list[BeamMap] | None, Buildings | None]:
    """Read whichever of these are files."""
    given = [] if beam_map is None else beam_map if isinstance(beam_map, list | tuple) else [beam_map]
    maps = [each if isinstance(each, BeamMap) else BeamMap.load(each) for each in given]
    return (
        cells if cells is None or isinstance(cells, Cells) else read_cells(cells, options),
        maps[0] if len(maps) == 1 else maps or None,
        read_buildings(buildings) if isinstance(buildings, str | os.PathLike) else buildings,
    )
