"""A survey covers a few gNBs. Each panel that a device passes is one more, whose beams refine the map for the next."""

import math
from dataclasses import dataclass, field
from functools import cache, reduce

import numpy as np

from cellfix.maps.map import ANGLE_COUNT, ANGLES_DEG, BeamMap
from cellfix.maps.reports import SSB_COUNT
from cellfix.tracking import params
from cellfix.tracking.particles import Summary
from cellfix.tracking.sensors.beam_angle.neighbourhood import Panel
from cellfix.tracking.sensors.beam_angle.tables import BeamTables, beam_tables, by_beam, robust
from cellfix.tracking.vector_math import Column

_MOST_PANELS = 64
_SLICES = 144
_CENTRES_DEG = ANGLES_DEG.reshape(_SLICES, -1).mean(1)


@cache
def _spread(spread_deg: float) -> Column:
    shares = np.exp(-0.5 * ((_CENTRES_DEG[:, None] - _CENTRES_DEG) / spread_deg) ** 2)
    return np.where(shares > 1e-6, shares, 0).astype(np.float32)


@dataclass(eq=False)
class _Draws:
    """The beams heard from one panel, [SSB index, slice of angle]."""

    beam_map: BeamMap
    counts: Column = field(default_factory=lambda: np.zeros((SSB_COUNT, _SLICES), np.float32))
    shares: Column | None = None  # None until worked out for these counts

    def as_shares(self) -> Column:
        if self.shares is None:
            nearby = self.counts.sum(0) @ _spread(params.ADAPTATION_SPREAD_DEG)
            self.shares = np.asarray(self.counts / (params.ADAPTATION_HALF_DRAWS + nearby), np.float32)
        return self.shares


@dataclass(eq=False)
class Adaptation:
    """The latest panels' beams, by row of the cell sheet."""

    draws: dict[int, _Draws] = field(default_factory=dict)

    def count(self, panel: Panel, ssb: int, drawn: float, device: Summary, turn_deg: float) -> None:
        """Note a fresh draw, if the device's angle from the panel is known well enough."""
        east_m, north_m = device.east_m - panel.east_m, device.north_m - panel.north_m
        if math.degrees(device.radius95_m) > params.ADAPTATION_WITHIN_DEG * math.hypot(east_m, north_m):
            return
        if panel.row not in self.draws:
            if len(self.draws) == _MOST_PANELS:
                del self.draws[next(iter(self.draws))]
            self.draws[panel.row] = _Draws(panel.beam_map)
        turns = math.atan2(east_m, north_m) / math.tau - (panel.azimuth_deg + turn_deg) / 360 + 0.5
        draws = self.draws[panel.row]
        draws.counts[ssb, int(turns % 1 * _SLICES) % _SLICES] += drawn
        draws.shares = None

    def tables_for(self, panel: Panel) -> BeamTables:
        """The map, mixed with what the other panels showed. A panel's own beams would only confirm the track."""
        tables = beam_tables(panel.beam_map, panel.beam_map.angle_error_deg)
        others = [draws for row, draws in self.draws.items() if draws.beam_map is panel.beam_map and row != panel.row]
        if not others or not panel.beam_map.angle_error_deg:
            return tables
        shares = reduce(np.add, [draws.as_shares() for draws in others]) @ _spread(params.ADAPTATION_SPREAD_DEG)
        by_angle = (shares / params.SURVEY_WORTH_PANELS).repeat(ANGLE_COUNT // _SLICES, axis=1)
        return tables._replace(probability=robust(by_beam(panel.beam_map) + by_angle[:, None], flatten=True))
