"""Drawing new particles in the angle domain from a beam (mm-NOLOC section 2.4)."""

import numpy as np

from cellfix.maps.map import ANGLE_COUNT, ANGLE_STEP_DEG, ANGLES_DEG
from cellfix.site.frame import Floats
from cellfix.tracking.ground import Ground, squares
from cellfix.tracking.sensors.beam_angle.detection import RANGES_M
from cellfix.tracking.sensors.beam_angle.neighbourhood import Panel
from cellfix.tracking.sensors.beam_angle.tables import BeamTables


def along_beam(
    panel: Panel, tables: BeamTables, ssb: int | None, heard_by_range: Floats, count: int, random: np.random.Generator
) -> Floats:
    """Positions [(east, north), particle] from P(angle | beam), even over the area in which the panel is heard."""
    likelihood = tables.sector if ssb is None else tables.probability[ssb] * tables.sector
    by_angle = likelihood.reshape(-1, ANGLE_COUNT).sum(0, dtype=float)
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
