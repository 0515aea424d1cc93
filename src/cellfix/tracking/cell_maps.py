"""Which beam map each cell uses."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from cellfix.errors import InputError
from cellfix.maps.map import BeamMap
from cellfix.maps.reports import MMWAVE_MIN_ARFCN, SSB_COUNT
from cellfix.site.cells import NO_ARFCN, Cells

DEFAULT_MAP = ""
ALL_ROUND = "\0all round"  # ends the name of an omnidirectional cell's map; no path can hold it


def assign_maps(cells: Cells | None, given: Sequence[BeamMap]) -> tuple[Cells | None, dict[str, BeamMap]]:
    """The maps by name, and the cells with one of those names each. Maps that the sheet names are loaded."""
    maps = {name: BeamMap.load(name) for name in sorted(set(cells.beam_map if cells else ()) - {DEFAULT_MAP})}
    if len(given) > 1:
        by_band = {f"\0band {number}": each for number, each in enumerate(given)}
        cells, maps = _by_band(cells, by_band), maps | by_band
    elif given:
        maps[DEFAULT_MAP] = given[0]
    if cells is None or not np.isnan(cells.azimuth_deg).any():
        return cells, maps
    all_round = np.isnan(cells.azimuth_deg)
    names = tuple(name + ALL_ROUND * bool(flag) for name, flag in zip(cells.beam_map, all_round, strict=True))
    maps |= {name + ALL_ROUND: _without_direction(each) for name, each in maps.items() if name + ALL_ROUND in names}
    return replace(cells, azimuth_deg=np.nan_to_num(cells.azimuth_deg), beam_map=names), maps


def _by_band(cells: Cells | None, maps: dict[str, BeamMap]) -> Cells:
    """A cell that names no map takes that of its carrier's band. If it lists no carrier, it stands in every band."""
    if cells is None or not all(each.has_angles for each in maps.values()):
        raise InputError("several maps combine only by angles, with --cells; join radio maps with calibrate --from")
    for first, second in permutations(maps.values(), 2):
        if first.accepts(MMWAVE_MIN_ARFCN if second.arfcn == NO_ARFCN else second.arfcn):
            raise InputError(
                f"the maps from {first.source} and from {second.source} are for one band; give each its own with "
                "calibrate --arfcn, or name each cell's map in the sheet's beam_map column"
            )
    blank = np.array(cells.beam_map) == DEFAULT_MAP
    takers = {name: blank & each.accepts(cells.arfcn) for name, each in maps.items()}
    pairs = [(row, name) for name, mask in takers.items() for row in np.flatnonzero(mask)]
    pairs += [(row, cells.beam_map[row]) for row in np.flatnonzero(~np.any(list(takers.values()), axis=0))]
    rows = [row for row, _ in pairs]
    columns = {name: getattr(cells, name)[rows] for name in ("pci", "lat", "lon", "azimuth_deg", "arfcn")}
    return replace(
        cells, **columns, site=tuple(cells.site[row] for row in rows), beam_map=tuple(name for _, name in pairs)
    )


def _without_direction(beam_map: BeamMap) -> BeamMap:
    """For the same band, with every beam as likely at every angle."""
    flat = np.full_like(beam_map.probability, 1 / SSB_COUNT)
    return replace(beam_map, probability=flat, sector_deg=180.0, panels=np.empty((0, 4)), routes=np.empty((0, 3)))
