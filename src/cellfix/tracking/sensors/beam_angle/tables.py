"""A beam map, made robust and laid out for the particle loop."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from cellfix.maps.map import ANGLES_DEG, MAX_RINGS, BeamMap, blur_angles
from cellfix.maps.reports import SSB_COUNT
from cellfix.tracking import params
from cellfix.tracking.vector_math import Column


class BeamTables(NamedTuple):
    """A beam map laid out for the particle loop."""

    probability: Column  # [SSB index, ring × angle], with a floor for outliers
    sector: Column  # [ring × angle]: the chance of hearing the panel at all
    edges: Column  # [(sharp, soft), ring × angle]: the same, with each kind of edge
    ring_edges_m2: tuple[float, ...]
    by_chance: list[float]  # [SSB index]: the chance of the report from a random direction

    def __deepcopy__(self, _memo: dict) -> BeamTables:
        return self  # they never change


@lru_cache(maxsize=64)
def by_beam(beam_map: BeamMap) -> Column:
    """Its table as [SSB index, ring, angle]."""
    return np.ascontiguousarray(beam_map.probability.transpose(2, 0, 1), f32)


def robust(shares: Column, flatten: bool) -> Column:
    """[SSB index, ring × angle] from unnormalised shares [SSB index, ring, angle]."""
    table = shares.reshape(SSB_COUNT, -1)
    if flatten:  # this is several times quicker than a power of zeros
        table = np.exp(params.TABLE_EXPONENT * np.log(table + 1e-20))
    table = table * ((1 - params.BEAM_OUTLIER_SHARE) / table.sum(0))
    usual = table.mean(1, keepdims=True) / (1 - params.BEAM_OUTLIER_SHARE)
    table += params.BEAM_OUTLIER_SHARE * (1 / SSB_COUNT + usual) / 2
    return table


@lru_cache(maxsize=64)
def log_likelihoods(beam_map: BeamMap) -> Column:
    """[SSB index, ring × angle]: the log likelihood of a report in Algorithm 1."""
    tables = beam_tables(beam_map, 0.0)
    return np.log(tables.probability * tables.sector)


@lru_cache(maxsize=64)
def beam_tables(beam_map: BeamMap, error_deg: float) -> BeamTables:
    """`error_deg` is how far a panel may point from its azimuth. Above 0, other panels than these were surveyed."""
    probability = robust(by_beam(beam_map), flatten=error_deg > 0)
    facing = np.abs(ANGLES_DEG) <= beam_map.sector_deg
    inside = np.stack([blur_angles(facing, width * max(error_deg, 2), 0) for width in params.EDGE_WIDTHS])
    edges = np.tile(
        params.BEHIND_PANEL_SHARE + (1 - params.BEHIND_PANEL_SHARE) * inside, len(beam_map.probability)
    ).astype(f32)
    sector = edges.mean(0)
    edges_m = [*beam_map.ring_edges_m.tolist(), *[1e9] * MAX_RINGS][: MAX_RINGS - 1]
    return BeamTables(
        probability,
        sector,
        edges,
        tuple(edge_m**2 for edge_m in edges_m),
        (probability * sector).mean(1).tolist(),
    )
