"""The likelihood of beam reports over the particles (mm-NOLOC equations 8 to 10)."""

import math

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import borrowing, borrowing_kernel
from cellfix.maps.map import ANGLE_COUNT, MAX_RINGS
from cellfix.tracking.particles import EAST, EAST_MPS, MOVING, NORTH, NORTH_MPS, Particles
from cellfix.tracking.sensors.beam_angle.neighbourhood import Panel
from cellfix.tracking.sensors.beam_angle.persistence import Tempering
from cellfix.tracking.sensors.beam_angle.sheet_errors import TURNS, SiteErrors, average_tables
from cellfix.tracking.sensors.beam_angle.tables import BeamTables
from cellfix.tracking.vector_math import Column, Indices, bearing_turns, log, stack_zeros

Place = tuple[float, float, float, float, float, float]  # east, north, azimuth, two ring edges squared, and lead
_ENTRIES = MAX_RINGS * ANGLE_COUNT
_AS_LISTED = np.eye(TURNS, dtype=f32)[0]


def _place(panel: Panel, tables: BeamTables, lead_s: float) -> Place:
    inner_m2, outer_m2 = tables.ring_edges_m2
    return panel.east_m, panel.north_m, panel.azimuth_deg, inner_m2, outer_m2, lead_s


def by_angle(particles: Particles, panel: Panel, tables: BeamTables, gain: Column, lead_s: float) -> Column:
    """`gain` [ring × angle] where each particle will be after `lead_s`. The result is in the particles' scratch."""
    _look_up(particles.state, particles.index, _place(panel, tables, lead_s), gain, found := particles.scratch[0])
    return found


class PanelLikelihood:
    """One panel's reports that the particles have yet to be weighed by. A few in a row cost one pass over them."""

    def __init__(self, panel: Panel, tables: BeamTables, site: SiteErrors | None) -> None:
        self.panel, self.tables, self.site, self.gain = panel, tables, site, np.zeros(len(tables.sector), f32)
        self.static_log_odds = self._total_s = 0.0
        self.variance = 0.0  # of the gain over the cloud: how much it would change
        self.since_s = math.inf
        self._count = 0

    def add(
        self, particles: Particles, ssb: int, time_s: float, tempering: Tempering, sharp_share: float
    ) -> tuple[float, float, float]:
        """Gather one report.

        Returns how likely the cloud found that beam before this step's reports, and that panel if its sector's
        edges are sharp and if they are soft.
        """
        if not self._count:
            self.since_s = time_s
        self._count += 1
        self._total_s += time_s
        tables, sample = self.tables, particles.sample()
        turn_shares = self.site.turn_shares if self.site else _AS_LISTED
        scalars, place = (
            (*tempering, sharp_share, tables.by_chance[ssb]),
            _place(self.panel, tables, self._lead_s(particles, time_s)),
        )
        beam, if_sharp, if_soft, self.variance = _gather(
            *sample, particles.index, place, tables.probability[ssb], tables.edges, turn_shares, scalars, self.gain
        )
        return beam, if_sharp, if_soft

    def of_particles(self, particles: Particles) -> Column:
        """The log likelihood of each one's place."""
        lead_s = self._lead_s(particles, self._total_s / self._count)
        return by_angle(particles, self.panel, self.tables, self.gain, lead_s)

    def _lead_s(self, particles: Particles, time_s: float) -> float:
        return time_s - particles.time_s + particles.time_sign * self.panel.beam_map.lead_s


@borrowing
def _fill_entries(state: Column, place: Place, index: Indices) -> None:
    east, north, east_mps, north_mps = state[EAST], state[NORTH], state[EAST_MPS], state[NORTH_MPS]
    moving, lead = state[MOVING], f32(place[5])
    x, y, inner_m2, outer_m2 = f32(place[0]), f32(place[1]), f32(place[3]), f32(place[4])
    shift = f32(1.5 - place[2] / 360 + 0.5 / ANGLE_COUNT + 1)
    for i in range(len(east)):
        dx, dy = east[i] + lead * moving[i] * east_mps[i] - x, north[i] + lead * moving[i] * north_mps[i] - y
        turns = bearing_turns(dx, dy) + shift
        angle = min(np.int32((turns - np.floor(turns)) * f32(ANGLE_COUNT)), np.int32(ANGLE_COUNT - 1))
        range_m2 = dx * dx + dy * dy
        index[i] = angle + ANGLE_COUNT * (np.int32(range_m2 > inner_m2) + np.int32(range_m2 > outer_m2))


@borrowing_kernel
def _look_up(state: Column, index: Indices, place: Place, gain: Column, found: Column) -> None:
    _fill_entries(state, place, index)
    for i in range(len(found)):
        found[i] = gain[index[i]]


@borrowing_kernel
def _gather(
    sample: Column,
    weight: Column,
    index: Indices,
    place: Place,
    table: Column,
    edges: Column,
    turn_shares: Column,
    scalars: tuple[float, ...],
    gain: Column,
) -> tuple[f32, f32, f32, f32]:
    fresh, exponent, sector_exponent = f32(scalars[0]), f32(scalars[1]), f32(scalars[2])
    stray, confirmed_exponent, sharp_share = f32(scalars[3]), f32(scalars[4]), f32(scalars[5])
    probability, sharp, soft = stack_zeros(_ENTRIES), stack_zeros(_ENTRIES), stack_zeros(_ENTRIES)
    average_tables(table, edges, turn_shares, scalars[6], probability, sharp, soft)
    for entry in range(len(gain)):
        sector = soft[entry] + sharp_share * (sharp[entry] - soft[entry])
        gain[entry] += exponent * log(f32(1) - fresh + fresh * probability[entry]) + sector_exponent * log(sector)
        gain[entry] -= confirmed_exponent * log(f32(1) + stray / probability[entry])
    _fill_entries(sample, place, index)
    beam = if_sharp = if_soft = mean = square = f32(0)
    for i in range(len(weight)):
        beam += weight[i] * probability[index[i]]
        if_sharp += weight[i] * sharp[index[i]]
        if_soft += weight[i] * soft[index[i]]
        mean += weight[i] * gain[index[i]]
        square += weight[i] * gain[index[i]] * gain[index[i]]
    return beam, if_sharp, if_soft, square - mean * mean
