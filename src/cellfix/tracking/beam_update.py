"""The likelihood of beam reports over the particles (mm-NOLOC equations 8 to 10)."""

from dataclasses import dataclass

import numpy as np
from numpy import float32 as f32

from cellfix.maps.map import ANGLE_COUNT
from cellfix.tracking.beam_tables import BeamTables
from cellfix.tracking.neighbourhood import Panel
from cellfix.tracking.particles import EAST, EAST_MPS, FROZEN, MOVING, NORTH, NORTH_MPS, Cloud
from cellfix.tracking.persistence import Powers
from cellfix.tracking.vector_math import Column, Indices, bearing_turns, kernel, log

Place = tuple[float, float, float, float, float, float]  # east, north, azimuth, two ring edges squared, and lead


def _place(panel: Panel, tables: BeamTables, lead_s: float) -> Place:
    inner_m2, outer_m2 = tables.ring_edges_m2
    return panel.east_m, panel.north_m, panel.azimuth_deg, inner_m2, outer_m2, lead_s


def weigh_by_angle(
    cloud: Cloud, panel: Panel, tables: BeamTables, gain: Column, lead_s: float, frozen_odds: float = 0.0
) -> None:
    """Add `gain` [ring × angle] to the log weights, for where the particles will be after `lead_s`."""
    _weigh(cloud.state, cloud.log_weight, cloud.index, _place(panel, tables, lead_s), gain, frozen_odds)


@dataclass(eq=False)
class PanelEvidence:
    """One panel's reports that the particles have yet to be weighed by. A few in a row cost one pass over them."""

    panel: Panel
    tables: BeamTables
    gain: Column
    frozen_odds: float = 0.0
    count: int = 0
    total_lead_s: float = 0.0

    def add(
        self, cloud: Cloud, ssb: int, powers: Powers, sharp_share: float, lead_s: float
    ) -> tuple[float, float, float]:
        """Gather one report.

        Returns how likely the cloud found that beam before this step's reports, and that panel if its sector's
        edges are sharp and if they are soft.
        """
        self.count += 1
        self.total_lead_s += lead_s
        tables, scalars = self.tables, (*powers, sharp_share)
        place, probability = _place(self.panel, tables, lead_s), tables.probability[ssb]
        return _gather(
            cloud.sample, cloud.sample_weight, cloud.index, place, probability, tables.edges, scalars, self.gain
        )

    def apply(self, cloud: Cloud) -> None:
        weigh_by_angle(cloud, self.panel, self.tables, self.gain, self.total_lead_s / self.count, self.frozen_odds)


@kernel
def _fill_entries(state: Column, place: Place, index: Indices) -> None:
    east, north, east_mps, north_mps = state[EAST], state[NORTH], state[EAST_MPS], state[NORTH_MPS]
    moving, lead = state[MOVING], f32(place[5])
    x, y, inner_m2, outer_m2 = f32(place[0]), f32(place[1]), f32(place[3]), f32(place[4])
    shift = f32(1.5 - place[2] / 360 % 1 + 0.5 / ANGLE_COUNT + 1)
    for i in range(len(east)):
        dx, dy = east[i] + lead * moving[i] * east_mps[i] - x, north[i] + lead * moving[i] * north_mps[i] - y
        turns = bearing_turns(dx, dy) + shift
        angle = min(np.int32((turns - np.floor(turns)) * f32(ANGLE_COUNT)), np.int32(ANGLE_COUNT - 1))
        range_m2 = dx * dx + dy * dy
        index[i] = angle + ANGLE_COUNT * (np.int32(range_m2 > inner_m2) + np.int32(range_m2 > outer_m2))


@kernel
def _weigh(state: Column, log_weight: Column, index: Indices, place: Place, gain: Column, frozen_odds: float) -> None:
    _fill_entries(state, place, index)
    for i in range(len(log_weight)):
        log_weight[i] += gain[index[i]]
    if frozen_odds:
        add_scaled(log_weight, state[FROZEN], frozen_odds)


@kernel
def add_scaled(total: Column, values: Column, scale: float) -> None:
    for i in range(len(total)):
        total[i] += f32(scale) * values[i]


@kernel
def _gather(
    sample: Column,
    weight: Column,
    index: Indices,
    place: Place,
    probability: Column,
    edges: Column,
    scalars: tuple[float, ...],
    gain: Column,
) -> tuple[f32, f32, f32]:
    fresh, power, sector_power = f32(scalars[0]), f32(scalars[1]), f32(scalars[2])
    stray, confirmed_power, sharp_share = f32(scalars[3]), f32(scalars[4]), f32(scalars[5])
    sharp, soft = edges[0], edges[1]
    for entry in range(len(gain)):
        sector = soft[entry] + sharp_share * (sharp[entry] - soft[entry])
        gain[entry] += power * log(f32(1) - fresh + fresh * probability[entry]) + sector_power * log(sector)
    if confirmed_power:
        for entry in range(len(gain)):
            gain[entry] -= confirmed_power * log(f32(1) + stray / probability[entry])
    _fill_entries(sample, place, index)
    beam = if_sharp = if_soft = f32(0)
    for i in range(len(weight)):
        beam += weight[i] * probability[index[i]]
        if_sharp += weight[i] * sharp[index[i]]
        if_soft += weight[i] * soft[index[i]]
    return beam, if_sharp, if_soft
