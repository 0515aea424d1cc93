"""A survey covers a few gNBs. Each panel that a device passes is one more, whose beams refine the map for the next."""

import math
from dataclasses import dataclass, field

import numpy as np

from cellfix.maps.map import ANGLE_COUNT, ANGLES_DEG, BeamMap
from cellfix.maps.reports import SSB_COUNT
from cellfix.tracking import params
from cellfix.tracking.particles import Summary
from cellfix.tracking.sensors.beam_angle.neighbourhood import Panel
from cellfix.tracking.sensors.beam_angle.tables import BeamTables, beam_tables, robust
from cellfix.tracking.vector_math import Column

_MOST_PANELS = 64
_SLICES = 144
_SLICE_OF_ANGLE = np.arange(ANGLE_COUNT) * _SLICES // ANGLE_COUNT
_CENTRES_DEG = ANGLES_DEG.reshape(_SLICES, -1).mean(1)


@dataclass(eq=False)
class Adaptation:
    """The beams heard from the latest panels, [slice of angle, SSB index], by row of the cell sheet."""

    draws: dict[int, tuple[BeamMap, Column]] = field(default_factory=dict)

    def count(self, panel: Panel, ssb: int, drawn: float, device: Summary, turn_deg: float) -> None:
        """Note a fresh draw, if the device's angle from the panel is known well enough."""
        east_m, north_m = device.east_m - panel.east_m, device.north_m - panel.north_m
        if math.degrees(device.radius95_m) > params.ADAPTATION_WITHIN_DEG * math.hypot(east_m, north_m):
            return
        if panel.row not in self.draws:
            if len(self.draws) == _MOST_PANELS:
                del self.draws[next(iter(self.draws))]
            self.draws[panel.row] = panel.beam_map, np.zeros((_SLICES, SSB_COUNT), np.float32)
        turns = math.atan2(east_m, north_m) / math.tau - (panel.azimuth_deg + turn_deg) / 360 + 0.5
        self.draws[panel.row][1][int(turns % 1 * _SLICES) % _SLICES, ssb] += drawn

    def tables_for(self, panel: Panel) -> BeamTables:
        """The map, mixed with what the other panels showed. A panel's own beams would only confirm the track."""
        tables = beam_tables(panel.beam_map, panel.beam_map.angle_error_deg)
        others = [
            counts for row, (beam_map, counts) in self.draws.items() if beam_map is panel.beam_map and row != panel.row
        ]
        if not others or not panel.beam_map.angle_error_deg:
            return tables
        counts = np.stack(others)
        spread = np.exp(-0.5 * ((_CENTRES_DEG[:, None] - _CENTRES_DEG) / params.ADAPTATION_SPREAD_DEG) ** 2).astype(
            np.float32
        )
        nearby = counts.sum(-1) @ spread
        shares = spread @ (counts / (params.ADAPTATION_HALF_DRAWS + nearby)[..., None]).sum(0)
        mixed = params.SURVEY_WORTH_PANELS * panel.beam_map.probability + shares[_SLICE_OF_ANGLE]
        return tables._replace(probability=robust(mixed, flatten=True))
