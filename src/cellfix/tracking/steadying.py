"""Each smoothed row has sampling noise of its own. A path of steady stretches and sharp changes is fitted to them all.

The path keeps near each row by that row's ellipse, so a corner is not cut where only the place along the street is in
doubt. Acceleration costs its logarithm, so one real turn is cheaper than a long wobble.
"""

import numpy as np

from cellfix.site.frame import Floats, wrap_deg
from cellfix.tracking import params
from cellfix.tracking.rows import AZIMUTH, LAT, LON, MAJOR, MINOR, SPEED, TIME

_M_PER_DEG = 111_200  # near enough for steps and shifts of a few metres
_LEAST_STEP_S = 0.05  # keeps the equations well conditioned


def steadied(rows: Floats) -> Floats:
    """The rows, moved onto that path."""
    from scipy.linalg import solveh_banded  # its import would slow every start

    if len(rows) < 3:
        return rows
    m_per_deg = _M_PER_DEG * np.stack([np.cos(np.radians(rows[:, LAT])), np.ones(len(rows))], axis=-1)
    steps_m = wrap_deg(np.diff(rows[:, [LON, LAT]], axis=0)) * m_per_deg[1:]
    step_s = np.maximum(np.diff(rows[:, TIME]), _LEAST_STEP_S)
    span_s = (step_s[:-1] + step_s[1:]) / 2
    # The second difference: what the rows before, at and after a bend add to its acceleration.
    before, after = 1 / (step_s[:-1] * span_s), 1 / (step_s[1:] * span_s)
    stencil = np.stack([before, -before - after, after])[..., None]

    def acceleration_mps2(shift_m: Floats) -> Floats:
        return np.diff((steps_m + np.diff(shift_m, axis=0)) / step_s[:, None], axis=0) / span_s[:, None]

    anchors, shift_m, bends = (
        _anchors(rows, np.gradient(np.cumsum([0, *step_s]))),
        np.zeros_like(m_per_deg),
        len(span_s),
    )
    measured_mps2, bend_mps2 = acceleration_mps2(shift_m), np.zeros((bends, 1))
    # The same bend at twice the speed takes four times the acceleration.
    squared_paces = np.maximum(rows[1:-1, [SPEED]] / params.WALK.pace_mps, 1) ** 2
    # Reweighted least squares, which stiffens by degrees so that noise is not taken for a turn.
    for steady_mps2 in np.geomspace(*params.STEADY_MPS2, params.STEADYING_PASSES):
        stiffness = params.STEADINESS * span_s[:, None] / (bend_mps2**2 + (squared_paces * steady_mps2) ** 2)
        bands, pull = anchors.copy(), np.zeros_like(shift_m)
        for row in range(3):
            pull[row : row + bends] -= stiffness * stencil[row] * measured_mps2
            for earlier in range(row + 1):
                bands[4 - 2 * (row - earlier), row : row + bends] += stiffness * stencil[row] * stencil[earlier]
        shift_m = solveh_banded(bands.reshape(5, -1), pull.ravel()).reshape(-1, 2)
        bend_mps2 = np.linalg.norm(acceleration_mps2(shift_m), axis=1, keepdims=True)
    east_deg, north_deg = (shift_m / m_per_deg).T
    rows[:, LAT], rows[:, LON] = np.clip(rows[:, LAT] + north_deg, -90, 90), wrap_deg(rows[:, LON] + east_deg)
    return rows


def _anchors(rows: Floats, span_s: Floats) -> Floats:
    """Each row's inverse ellipse times the time that it stands for, as upper bands [5, row, (east, north)]."""
    along, across = (span_s / np.clip(rows[:, axis], *params.STEADYING_AXES_M) ** 2 for axis in (MAJOR, MINOR))
    east, north = np.sin(np.radians(rows[:, AZIMUTH])), np.cos(np.radians(rows[:, AZIMUTH]))
    bands = np.zeros((5, len(rows), 2))
    bands[4, :, 0], bands[4, :, 1] = along * east**2 + across * north**2, along * north**2 + across * east**2
    bands[3, :, 1] = (along - across) * east * north
    return bands
