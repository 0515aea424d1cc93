"""What is known before any device is tracked: cells, beam maps and buildings, indexed by place."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
import shapely
from numpy.typing import NDArray

from cellfix.errors import InputError
from cellfix.maps.map import BeamMap
from cellfix.site.buildings import Buildings
from cellfix.site.cells import Cells
from cellfix.site.frame import Floats, LocalFrame
from cellfix.site.nearby import NearbyIndex
from cellfix.tracking.cell_maps import ALL_ROUND, assign_maps
from cellfix.tracking.ground import BARE_GROUND, HALF_SIDE_M, Ground, draw_ground

if TYPE_CHECKING:
    from cellfix.maps.radio.map import RadioMap


@dataclass(frozen=True, eq=False)
class World:
    """Shared by all devices. `maps` is keyed like the cells' `beam_map`."""

    cells: Cells | None
    maps: Mapping[str, BeamMap]
    buildings: Buildings | None = None
    radio: RadioMap | None = None

    @classmethod
    def of(
        cls, cells: Cells | None, beam_map: BeamMap | Sequence[BeamMap] | None, buildings: Buildings | None = None
    ) -> World:
        """Load the maps that the cells name, beside the given one, or the given one for each band."""
        cells, maps = assign_maps(cells, [beam_map] if isinstance(beam_map, BeamMap) else beam_map or [])
        if cells is not None and not maps:
            raise InputError("the cells need a beam map: give --beam-map, which cellfix calibrate makes")
        radio = next((each.radio for each in reversed(maps.values()) if each.radio), None)
        maps = {name: each for name, each in maps.items() if each.has_angles}
        return cls(cells if maps else None, maps, buildings, radio)

    @property
    def shared(self) -> tuple[object, ...]:
        """What copies of a model need not copy."""
        return self, self.radio, *self.maps.values()

    @property
    def has_routes(self) -> bool:
        return len(self._routes) > 0

    @property
    def radius_scales(self) -> Floats:
        """Live and smoothed: the widest that a map calls for."""
        return np.array([beam_map.radius_scales for beam_map in self.maps.values()] or [np.ones(2)]).max(axis=0)

    @property
    def vehicle_share(self) -> float | None:
        """Of the passes of the maps' surveys, if known."""
        shares = [beam_map.vehicle_share for beam_map in self.maps.values() if 0 < beam_map.vehicle_share < 1]
        return float(np.mean(shares)) if shares else None

    def frame_at(self, row: int) -> LocalFrame:
        """A frame whose origin is a cell."""
        assert self.cells is not None
        return LocalFrame(float(self.cells.lat[row]), float(self.cells.lon[row]))

    def map_of(self, row: int) -> BeamMap:
        """The beam map of a cell that has one."""
        assert self.cells is not None
        return self.maps[self.cells.beam_map[row]]

    def azimuth_deg(self, row: int) -> float:
        """A cell's azimuth as calibrated, or else as listed. NaN if the calibration found it to stand elsewhere."""
        assert self.cells is not None
        listed_deg = float(self.cells.azimuth_deg[row])
        return self._measured_azimuths.get(self._panel_key(row), listed_deg) if self._measured_azimuths else listed_deg

    def is_measured(self, row: int) -> bool:
        """Whether a calibration has checked this row of the sheet."""
        return bool(self._measured_azimuths) and self._panel_key(row) in self._measured_azimuths

    def _panel_key(self, row: int) -> tuple:
        cells = self.cells
        assert cells is not None
        by_place = cells.beam_map[row], int(cells.pci[row]), round(cells.lat[row] * 1e6), round(cells.lon[row] * 1e6)
        return by_place if by_place in self._measured_azimuths else (*by_place[:2], float(cells.azimuth_deg[row]))

    def candidates(self, pci: int, arfcn: int) -> tuple[NDArray[np.intp], str]:
        """The cells that could have sent a report, and the reason to skip it if there are none."""
        nothing = np.empty(0, np.intp)
        if self.cells is None:
            return nothing, "beam report, with no cells and beam map given"
        in_band = [number for number, beam_map in enumerate(self.maps.values()) if beam_map.accepts(arfcn)]
        if not in_band:
            return nothing, "report from another band than the beam map's"
        if not len(rows := self.cells.candidates(pci, arfcn)):
            return nothing, "PCI, or its ARFCN, not in the cell sheet"
        return rows[
            [number in in_band for number in self._map_number[rows].tolist()]
        ], "cell with no beam map for its band"

    def cells_around(self, frame: LocalFrame, distance_m: float) -> NDArray[np.intp]:
        """The rows of the cells near the frame's origin that have a map for their band."""
        rows = self._cell_index.around(frame, distance_m)
        return rows[self._map_number[rows] >= 0]

    def walls_around(self, frame: LocalFrame, distance_m: float) -> Floats:
        """Walls [wall, (east, north) × 2] in the frame, each with the inside of its building on the left."""
        if self.buildings is None:
            return np.empty((0, 4))
        footprints = shapely.get_parts(self.buildings.footprints[self._building_index.around(frame, distance_m)])
        points, ring = shapely.get_coordinates(
            shapely.get_rings(shapely.orient_polygons(footprints)), return_index=True
        )
        points_m = np.stack(frame.to_local(points[:, 1], points[:, 0]), axis=-1)
        return np.concatenate([points_m[:-1], points_m[1:]], axis=1)[ring[:-1] == ring[1:]]

    def routes_around(self, frame: LocalFrame, distance_m: float) -> Floats:
        """Learned route points [point, (east, north, heading in radians)] in the frame."""
        lat, lon, heading_deg = self._routes[self._route_index.around(frame, distance_m)].T
        return np.stack([*frame.to_local(lat, lon), np.radians(heading_deg)], axis=-1)

    @cached_property
    def all_round(self) -> dict[int, int]:
        """The rows of the omnidirectional cells, with their PCIs."""
        cells = self.cells
        return (
            {row: int(cells.pci[row]) for row, name in enumerate(cells.beam_map) if ALL_ROUND in name} if cells else {}
        )

    @cached_property
    def all_round_pcis(self) -> frozenset[int]:
        return frozenset(self.all_round.values())

    @cached_property
    def route_width_m(self) -> float:
        """How far devices stray from the learned routes."""
        return max((beam_map.route_width_m for beam_map in self.maps.values() if len(beam_map.routes)), default=1.0)

    @cached_property
    def _map_number(self) -> NDArray[np.intp]:
        """Each cell's place among the maps, or -1 if it has none for its carrier's band."""
        numbers = np.full(len(self.cells or ()), -1)
        if self.cells:
            names = np.array(self.cells.beam_map, object)
            for number, (name, beam_map) in enumerate(self.maps.items()):
                numbers[(names == name) & beam_map.accepts(self.cells.arfcn)] = number
        return numbers

    @cached_property
    def _measured_azimuths(self) -> dict[tuple, float]:
        """By map, PCI, and the position or else the azimuth that the sheet lists."""
        measured: dict[tuple, float] = {}
        for name, beam_map in self.maps.items():
            for pci, lat, lon, azimuth_deg in beam_map.panels.tolist():
                measured[name, int(pci), round(lat * 1e6), round(lon * 1e6)] = azimuth_deg
            for pci, listed_deg, azimuth_deg in beam_map.azimuths.tolist():
                measured[name, int(pci), listed_deg] = azimuth_deg
        return measured

    @cached_property
    def _cell_index(self) -> NearbyIndex:
        return NearbyIndex(shapely.points(self.cells.lon, self.cells.lat) if self.cells else np.empty(0, object))

    @cached_property
    def _building_index(self) -> NearbyIndex:
        assert self.buildings is not None
        return NearbyIndex(self.buildings.footprints)

    @cached_property
    def _routes(self) -> Floats:
        return np.concatenate([np.empty((0, 3)), *(beam_map.routes for beam_map in self.maps.values())])

    @cached_property
    def _route_index(self) -> NearbyIndex:
        return NearbyIndex(shapely.points(self._routes[:, 1::-1]))


@lru_cache(maxsize=1)
def ground_around(world: World, frame: LocalFrame) -> Ground:
    """The rasters around a frame's origin. Each part asks for them in turn when the frame moves."""
    if world.buildings is None and not world.has_routes:
        return BARE_GROUND
    walls_m, routes = world.walls_around(frame, HALF_SIDE_M), world.routes_around(frame, HALF_SIDE_M)
    return draw_ground(walls_m, routes, world.route_width_m)
