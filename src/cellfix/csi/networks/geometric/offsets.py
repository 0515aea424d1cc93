"""The radios' fixed errors, from labelled samples: a delay for each station and a phase for each antenna.

Links in sight of their station agree on these errors, and the others scatter, so both are found as modes.
"""

import numpy as np

from cellfix.site.frame import Floats

_ENOUGH = 10  # links, for a station to be calibrated


def delay_offsets_m(excess_m: Floats, width_m: float) -> Floats:
    """[station], from each first path's length beyond the straight line [sample, station], NaN where unknown."""
    known = np.isfinite(excess_m)
    if known.sum(axis=0).max() < _ENOUGH:
        return np.zeros(excess_m.shape[1])
    # Differences between stations are free of the device's clock. The best reference agrees most with the others.
    pairs = np.array([[_mode(own - other, width_m) for own in excess_m.T] for other in excess_m.T])
    offset_m = pairs[(pairs[..., 1].sum(axis=1) - pairs[..., 1].diagonal()).argmax(), :, 0]
    shortest_m = np.where(known, excess_m - offset_m, np.inf).min(axis=1)
    return offset_m + np.median(shortest_m[known.any(axis=1)])


def _mode(values: Floats, width: float) -> tuple[float, int]:
    """The median of the fullest interval of this width, and how many values it holds."""
    ordered = np.sort(values[np.isfinite(values)])
    if len(ordered) < _ENOUGH:
        return 0.0, 0
    held = np.searchsorted(ordered, ordered + width) - np.arange(len(ordered))
    return float(np.median(ordered[held.argmax() :][: held.max()])), int(held.max())


def phase_offsets(unsteered: np.ndarray) -> Floats:
    """[antenna], from one station's first paths [sample, antenna], each divided by the straight line's phases."""
    if len(unsteered) < _ENOUGH:
        return np.zeros(unsteered.shape[1])
    unit, weight = unsteered / np.linalg.norm(unsteered, axis=1, keepdims=True), np.ones(len(unsteered))
    for sharpness in (4, 16, 64, 64):
        common = np.linalg.eigh((unit.T * weight) @ unit.conj())[1][:, -1]
        agreement = np.abs(unit @ common.conj())
        weight = (agreement / agreement.max()) ** sharpness
    return np.angle(common * common[0].conj())
