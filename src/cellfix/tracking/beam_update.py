"""The likelihood of one beam report over the particles (mm-NOLOC equations 8 to 10)."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from cellfix.beams.map import ANGLE_COUNT, ANGLES_DEG, MAX_RINGS, BeamMap, blur_angles
from cellfix.beams.reports import SSB_COUNT
from cellfix.tracking.neighbourhood import Panel
from cellfix.tracking.particles import EAST, NORTH, Cloud
from cellfix.tracking.vector_math import Column, Indices, bearing_turns, kernel, log

WILD_SHARE = 0.08
BLUR = 1.0
_BEHIND_PANEL = 0.02
_SECTOR_EDGE_DEG = 0.7


class BeamTables(NamedTuple):
    """A beam map laid out for the particle loop."""

    probability: Column  # [SSB index, ring × angle], with a floor for wild beams
    sector: Column  # [ring × angle]: the chance of hearing the panel at all
    ring_edges_m2: tuple[float, ...]
    by_chance: list[float]  # [SSB index]: the chance of the report from a random direction


@lru_cache(maxsize=64)
def beam_tables(beam_map: BeamMap, as_published: bool) -> BeamTables:
    """The published method takes the map as it is. The default one allows for each panel's own azimuth error."""
    error_deg = 0.0 if as_published else beam_map.angle_error_deg
    table = blur_angles(beam_map.probability, BLUR * error_deg)
    table = (1 - WILD_SHARE) * table + WILD_SHARE * (1 / SSB_COUNT + table.mean(axis=(0, 1))) / 2
    inside = blur_angles(np.abs(ANGLES_DEG) <= beam_map.sector_deg, max(_SECTOR_EDGE_DEG * error_deg, 2), axis=0)
    sector = np.tile(_BEHIND_PANEL + (1 - _BEHIND_PANEL) * inside, len(table))
    probability = table.reshape(-1, SSB_COUNT).T
    edges_m = [*beam_map.ring_edges_m.tolist(), *[1e9] * MAX_RINGS][: MAX_RINGS - 1]
    return BeamTables(
        np.ascontiguousarray(probability, f32),
        sector.astype(f32),
        tuple(edge_m**2 for edge_m in edges_m),
        (probability * sector).mean(1).tolist(),
    )


def weigh_beam(
    cloud: Cloud, panel: Panel, tables: BeamTables, ssb: int, fresh: float, power: float, sector_power: float
) -> None:
    """Multiply the weights by (1 − fresh + fresh · P(ssb | angle))^power · P(panel | angle)^sector_power.

    `fresh` is the chance that the beam was chosen anew rather than held. All three are 1 in the paper.
    """
    _weigh(
        cloud.state,
        cloud.log_weight,
        cloud.index,
        (panel.east_m, panel.north_m, panel.azimuth_deg, *tables.ring_edges_m2),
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
    place: tuple[float, float, float, float, float],
    probability: Column,
    sector: Column,
    powers: tuple[float, float, float],
) -> None:
    east, north = state[EAST], state[NORTH]
    x, y, inner_m2, outer_m2 = f32(place[0]), f32(place[1]), f32(place[3]), f32(place[4])
    shift = f32(1.5 - place[2] / 360 % 1 + 0.5 / ANGLE_COUNT + 1)
    for i in range(len(log_weight)):
        dx, dy = east[i] - x, north[i] - y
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
def _expected(weight: Column, index: Indices, probability: Column, sector: Column) -> tuple[float, float]:
    total = beam = panel = f32(1e-30)
    for i in range(0, len(weight), 8):  # a sample is enough
        total += weight[i]
        beam += weight[i] * probability[index[i]]
        panel += weight[i] * sector[index[i]]
    return beam / total, panel / total
