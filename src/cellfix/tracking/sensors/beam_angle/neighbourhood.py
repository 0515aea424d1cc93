"""The part of the world around one device, in metres. A new one is made each time the device has moved on."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cellfix.maps.map import BeamMap
from cellfix.site.frame import LocalFrame
from cellfix.tracking import params
from cellfix.tracking.ground import OPEN_SKY_M, SIGHT_ANGLES, Ground, sight_lines
from cellfix.tracking.particles import Summary
from cellfix.tracking.vector_math import Column
from cellfix.tracking.world import World

_MOST_CACHED = 4096


@dataclass(eq=False)
class Site:
    """The panels on one pole."""

    east_m: float
    north_m: float
    ground: Ground
    panels: list[Panel] = field(default_factory=list)

    def distance_m(self, cloud: Summary) -> float:
        return math.hypot(cloud.east_m - self.east_m, cloud.north_m - self.north_m)

    @cached_property
    def key(self) -> int:
        """The same in every frame."""
        return self.panels[0].row

    @cached_property
    def sight_m(self) -> Column:
        """[SIGHT_ANGLES]: how far it sees each way; 0 where no panel faces."""
        reach_m = np.zeros(SIGHT_ANGLES, np.float32)
        for panel in self.panels:
            half_deg = panel.beam_map.sector_deg + params.SECTOR_MARGIN_DEG
            first = math.ceil((panel.azimuth_deg - half_deg + 180) * SIGHT_ANGLES / 360)
            reach_m[(first + np.arange(int(half_deg * SIGHT_ANGLES / 180))) % SIGHT_ANGLES] = OPEN_SKY_M
        if len(self.ground.depth_m):
            sight_lines(self.ground.depth_m, self.east_m, self.north_m, reach_m)
        return reach_m


@dataclass(frozen=True, eq=False)
class Panel:
    """A row of the cell sheet in the frame."""

    row: int
    east_m: float
    north_m: float
    azimuth_deg: float  # NaN if the calibration found that the cell is not here
    beam_map: BeamMap
    measured: bool = False  # by a calibration

    def distance_m(self, east_m: float, north_m: float) -> float:
        return math.hypot(east_m - self.east_m, north_m - self.north_m)

    def faces(self, east_m: float, north_m: float) -> bool:
        bearing_deg = math.degrees(math.atan2(east_m - self.east_m, north_m - self.north_m))
        return abs((bearing_deg - self.azimuth_deg + 180) % 360 - 180) <= self.beam_map.sector_deg


class Neighbourhood:
    """A frame, with the ground, sites and panels in it."""

    def __init__(self, world: World, frame: LocalFrame, ground: Ground) -> None:
        self.world, self.frame, self.ground = world, frame, ground
        self._candidates: dict[tuple[int, int], tuple[list[Panel], str]] = {}

    def panels(self, rows: list[int]) -> list[Panel]:
        """Rows of the cell sheet, with their azimuths turned into the frame."""
        if not rows or self.world.cells is None:
            return []
        lat, lon = self.world.cells.lat[rows], self.world.cells.lon[rows]
        places = np.stack([*self.frame.to_local(lat, lon), self.frame.north_deg(lat, lon)], axis=-1).tolist()
        return [
            Panel(
                row,
                east_m,
                north_m,
                self.world.azimuth_deg(row) + north_deg,
                self.world.map_of(row),
                self.world.is_measured(row),
            )
            for row, (east_m, north_m, north_deg) in zip(rows, places, strict=True)
        ]

    def sender(self, pci: int, arfcn: int, east_m: float, north_m: float) -> Panel | str:
        """The likeliest sender of a report heard at this place, or the reason why there is none."""
        if (found := self._candidates.get((pci, arfcn))) is None:
            all_rows, reason = self.world.candidates(pci, arfcn)
            rows = self._nearest(all_rows)
            found = [self._near[row] for row in rows] if self._near.keys() >= set(rows) else self.panels(rows), reason
            if len(self._candidates) < _MOST_CACHED:
                self._candidates[pci, arfcn] = found
        panels, reason = found
        if len(panels) > 1:
            return min(
                panels, key=lambda panel: panel.distance_m(east_m, north_m) * (3 - 2 * panel.faces(east_m, north_m))
            )
        return panels[0] if panels else reason

    def _nearest(self, rows: NDArray[np.intp]) -> list[int]:
        """Those that could be the nearest from somewhere around here."""
        if len(rows) < 2 or (cells := self.world.cells) is None:
            return rows.tolist()
        away_m = np.hypot(*self.frame.to_local(cells.lat[rows], cells.lon[rows]))
        return rows[away_m <= away_m.min() + 4 * params.FRAME_REACH_M].tolist()

    @cached_property
    def _near(self) -> dict[int, Panel]:
        rows = self.world.cells_around(self.frame, params.SITE_SEARCH_M).tolist()
        return {panel.row: panel for panel in self.panels(rows)}

    @cached_property
    def sites(self) -> list[Site]:
        """The sites that could be heard from here."""
        panels = [panel for panel in self._near.values() if not math.isnan(panel.azimuth_deg)]
        places_m = np.array([complex(panel.east_m, panel.north_m) for panel in panels])
        sites, free = [], np.ones(len(panels), bool)
        for number, panel in enumerate(panels):
            if free[number]:
                own = np.flatnonzero(free & (np.abs(places_m - places_m[number]) < params.SAME_SITE_M))
                sites.append(Site(panel.east_m, panel.north_m, self.ground, [panels[each] for each in own.tolist()]))
                free[own] = False
        return sites

    def sites_within(self, east_m: float, north_m: float, reach_m: float) -> list[Site]:
        """The nearest first."""
        ranges_m = np.abs(self._places_m - complex(east_m, north_m))
        return [self.sites[each] for each in ranges_m.argsort()[: np.count_nonzero(ranges_m < reach_m)].tolist()]

    @cached_property
    def _places_m(self) -> NDArray[np.complex128]:
        return np.array([complex(site.east_m, site.north_m) for site in self.sites], complex)

    @cached_property
    def site_of(self) -> dict[int, Site]:
        """Each of `sites`, by the rows of its panels."""
        return {panel.row: site for site in self.sites for panel in site.panels}
