"""The likelihood of one beam report over the particles (mm-NOLOC equations 8 to 10)."""

import numpy as np
from numpy import float32 as f32

from cellfix.beams.map import ANGLE_COUNT
from cellfix.tracking.beam_tables import BeamTables
from cellfix.tracking.belief import Belief
from cellfix.tracking.neighbourhood import Panel
from cellfix.tracking.particles import EAST, EAST_MPS, MOVING, NORTH, NORTH_MPS, Cloud
from cellfix.tracking.vector_math import Column, Indices, bearing_turns, kernel, log


def weigh_beam(
    belief: Belief, panel: Panel, tables: BeamTables, ssb: int, fresh: float, power: float, sector_power: float
) -> None:
    """Multiply the weights by (1 − fresh + fresh · P(ssb | angle))^power · P(panel | angle)^sector_power.

    `fresh` is the chance that the beam was chosen anew rather than held. All three are 1 in the paper.
    """
    cloud = belief.cloud
    _weigh(
        cloud.state,
        cloud.log_weight,
        cloud.index,
        (
            panel.east_m,
            panel.north_m,
            panel.azimuth_deg,
            *tables.ring_edges_m2,
            belief.time_sign * panel.beam_map.lead_s,
        ),
        tables.probability[ssb],
        tables.sector,
        (fresh, power, sector_power),
    )


def expected_beam(cloud: Cloud, tables: BeamTables, ssb: int) -> tuple[float, float]:
    """After `weigh_beam`: how likely the cloud found that beam, and that panel, before this time's reports."""
    return _expected(cloud.weight, cloud.index, tables.probability[ssb], tables.sector)


@kernel
def _weigh(
    state: Column,
    log_weight: Column,
    index: Indices,
    place: tuple[float, float, float, float, float, float],
    probability: Column,
    sector: Column,
    powers: tuple[float, float, float],
) -> None:
    east, north, east_mps, north_mps = state[EAST], state[NORTH], state[EAST_MPS], state[NORTH_MPS]
    moving, lead = state[MOVING], f32(place[5])
    x, y, inner_m2, outer_m2 = f32(place[0]), f32(place[1]), f32(place[3]), f32(place[4])
    shift = f32(1.5 - place[2] / 360 % 1 + 0.5 / ANGLE_COUNT + 1)
    for i in range(len(log_weight)):
        dx, dy = east[i] + lead * moving[i] * east_mps[i] - x, north[i] + lead * moving[i] * north_mps[i] - y
        turns = bearing_turns(dx, dy) + shift
        angle = min(np.int32((turns - np.floor(turns)) * f32(ANGLE_COUNT)), np.int32(ANGLE_COUNT - 1))
        range_m2 = dx * dx + dy * dy
        index[i] = angle + ANGLE_COUNT * (np.int32(range_m2 > inner_m2) + np.int32(range_m2 > outer_m2))
    fresh, power, sector_power = f32(powers[0]), f32(powers[1]), f32(powers[2])
    gain = np.empty(len(probability), f32)
    for entry in range(len(gain)):
        gain[entry] = power * log(f32(1) - fresh + fresh * probability[entry]) + sector_power * log(sector[entry])
    for i in range(len(log_weight)):
        log_weight[i] += gain[index[i]]


@kernel
def _expected(weight: Column, index: Indices, probability: Column, sector: Column) -> tuple[f32, f32]:
    total = beam = panel = f32(1e-30)
    for i in range(0, len(weight), 8):  # a sample is enough
        total += weight[i]
        beam += weight[i] * probability[index[i]]
        panel += weight[i] * sector[index[i]]
    return beam / total, panel / total
