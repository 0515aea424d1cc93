"""Drawing new particles: around a fix, or in the angle domain from a beam (mm-NOLOC section 2.4)."""

import numpy as np

from cellfix.maps.map import ANGLE_COUNT, ANGLE_STEP_DEG, ANGLES_DEG
from cellfix.site.frame import Floats
from cellfix.tracking.audibility import RANGES_M
from cellfix.tracking.beam_tables import BeamTables
from cellfix.tracking.ground import NO_DIRECTION, Ground, squares
from cellfix.tracking.motion import Motion
from cellfix.tracking.neighbourhood import Panel
from cellfix.tracking.particles import EAST, EAST_MPS, FROZEN, MOVING, NORTH, NORTH_MPS, PACE, UNSTEADY
from cellfix.tracking.vector_math import Column

_STOPPED_SHARE = 0.1
_ALONG_STREET_SHARE = 0.8
_FAST_SHARE = 0.03


def around(place_m: Floats, covariance_m2: Floats, count: int, random: np.random.Generator) -> Floats:
    """Gaussian positions [(east, north), particle]."""
    return place_m[:, None] + np.linalg.cholesky(covariance_m2 + 1e-4 * np.eye(2)) @ random.normal(size=(2, count))


def along_beam(
    panel: Panel, tables: BeamTables, ssb: int, heard_by_range: Floats, count: int, random: np.random.Generator
) -> Floats:
    """Positions [(east, north), particle] from P(angle | beam), even over the area in which the panel is heard."""
    by_angle = (tables.probability[ssb] * tables.sector).reshape(-1, ANGLE_COUNT).sum(0, dtype=float)
    angle_deg = random.choice(ANGLES_DEG, count, p=by_angle / by_angle.sum())
    bearing = np.radians(panel.azimuth_deg + angle_deg + ANGLE_STEP_DEG * random.uniform(-0.5, 0.5, count))
    area = np.cumsum((heard_by_range - heard_by_range.min() + 1e-9) * np.gradient(RANGES_M**2))
    range_m = np.interp(random.uniform(0, area[-1], count), area, RANGES_M)
    return np.stack([panel.east_m + range_m * np.sin(bearing), panel.north_m + range_m * np.cos(bearing)])


def outdoors(positions_m: Floats, ground: Ground, count: int) -> Floats:
    """`count` of the positions, those outside buildings first."""
    if not len(ground.depth_m):
        return positions_m[:, :count]
    return positions_m[:, np.argsort(ground.depth_m[squares(*positions_m)] > 1, kind="stable")[:count]]


def set_moving(state: Column, positions_m: Floats, motion: Motion, ground: Ground, random: np.random.Generator) -> None:
    """Overwrite `state` with particles at these positions, with velocities from the prior."""
    count = state.shape[1]
    heading = np.asarray(random.uniform(0, 2 * np.pi, count))
    if len(ground.direction):
        street = ground.direction[squares(*positions_m)]
        along = (street != NO_DIRECTION) & (random.random(count) < _ALONG_STREET_SHARE)
        heading = np.where(
            along, street + np.pi * random.integers(2, size=count) + random.normal(0, 0.02, count), heading
        )
    speed_mps = motion.pace_mps * np.exp(motion.pace_spread * random.normal(size=count))
    speed_mps = np.where(random.random(count) < _FAST_SHARE, random.uniform(0, motion.top_speed_mps, count), speed_mps)
    state[:] = 0
    state[[EAST, NORTH]] = positions_m
    state[UNSTEADY] = np.exp(motion.noise_spread * random.normal(size=count))
    if motion.stop_rate:
        state[MOVING] = random.random(count) > _STOPPED_SHARE
        state[FROZEN] = (state[MOVING] == 0) & (random.random(count) < 0.7)
        speed_mps = np.where(state[MOVING] == 0, np.minimum(speed_mps, 2), speed_mps)
    else:
        state[MOVING] = 1
    state[PACE] = speed_mps
    state[EAST_MPS], state[NORTH_MPS] = speed_mps * np.sin(heading), speed_mps * np.cos(heading)
