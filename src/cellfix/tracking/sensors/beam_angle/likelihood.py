"""The likelihood of beam reports over the particles (mm-NOLOC equations 8 to 10)."""

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import kernel
from cellfix.maps.map import ANGLE_COUNT
from cellfix.tracking.particles import EAST, EAST_MPS, MOVING, NORTH, NORTH_MPS, STATIC, Particles
from cellfix.tracking.sensors.beam_angle.neighbourhood import Panel
from cellfix.tracking.sensors.beam_angle.persistence import Tempering
from cellfix.tracking.sensors.beam_angle.tables import BeamTables
from cellfix.tracking.vector_math import Column, Indices, bearing_turns, log

Place = tuple[float, float, float, float, float, float]  # east, north, azimuth, two ring edges squared, and lead


def _place(panel: Panel, tables: BeamTables, lead_s: float) -> Place:
    inner_m2, outer_m2 = tables.ring_edges_m2
    return panel.east_m, panel.north_m, panel.azimuth_deg, inner_m2, outer_m2, lead_s


def weigh_by_angle(
    particles: Particles, log_weight: Column, panel: Panel, tables: BeamTables, gain: Column, lead_s: float
) -> None:
    """Add `gain` [ring × angle] to the log weights, for where the particles will be after `lead_s`."""
    _weigh(particles.state, log_weight, particles.index, _place(panel, tables, lead_s), gain)


class PanelLikelihood:
    """One panel's reports that the particles have yet to be weighed by. A few in a row cost one pass over them."""

    def __init__(self, panel: Panel, tables: BeamTables) -> None:
        self.panel, self.tables, self.gain = panel, tables, np.zeros(len(tables.sector), f32)
        self.static_log_odds = self._total_lead_s = 0.0
        self._count = 0

    def add(
        self, particles: Particles, ssb: int, time_s: float, tempering: Tempering, sharp_share: float
    ) -> tuple[float, float, float]:
        """Gather one report.

        Returns how likely the cloud found that beam before this step's reports, and that panel if its sector's
        edges are sharp and if they are soft.
        """
        lead_s = time_s - particles.time_s + particles.time_sign * self.panel.beam_map.lead_s
        self._count += 1
        self._total_lead_s += lead_s
        tables, scalars = self.tables, (*tempering, sharp_share)
        place, probability = _place(self.panel, tables, lead_s), tables.probability[ssb]
        return _gather(*particles.sample(), particles.index, place, probability, tables.edges, scalars, self.gain)

    def apply(self, particles: Particles, log_weight: Column) -> None:
        weigh_by_angle(particles, log_weight, self.panel, self.tables, self.gain, self._total_lead_s / self._count)
        if self.static_log_odds:
            add_scaled(log_weight, particles.state[STATIC], self.static_log_odds)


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
def _weigh(state: Column, log_weight: Column, index: Indices, place: Place, gain: Column) -> None:
    _fill_entries(state, place, index)
    for i in range(len(log_weight)):
        log_weight[i] += gain[index[i]]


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
    fresh, exponent, sector_exponent = f32(scalars[0]), f32(scalars[1]), f32(scalars[2])
    stray, confirmed_exponent, sharp_share = f32(scalars[3]), f32(scalars[4]), f32(scalars[5])
    sharp, soft = edges[0], edges[1]
    for entry in range(len(gain)):
        sector = soft[entry] + sharp_share * (sharp[entry] - soft[entry])
        gain[entry] += exponent * log(f32(1) - fresh + fresh * probability[entry]) + sector_exponent * log(sector)
    if confirmed_exponent:
        for entry in range(len(gain)):
            gain[entry] -= confirmed_exponent * log(f32(1) + stray / probability[entry])
    _fill_entries(sample, place, index)
    beam = if_sharp = if_soft = f32(0)
    for i in range(len(weight)):
        beam += weight[i] * probability[index[i]]
        if_sharp += weight[i] * sharp[index[i]]
        if_soft += weight[i] * soft[index[i]]
    return beam, if_sharp, if_soft
