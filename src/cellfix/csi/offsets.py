"""Stations' fixed delays, given positions. Links in sight agree on them and the others scatter, so they are modes."""

import numpy as np

from cellfix.site.frame import Floats

_ENOUGH = 10  # links, for a station to be calibrated


def delay_offsets(excess: Floats, width: float) -> Floats:
    """[station], from each first path's length beyond the straight line [sample, station], NaN where unknown."""
    known = np.isfinite(excess)
    if known.sum(axis=0).max() < _ENOUGH:
        return np.zeros(excess.shape[1])
    # Differences between stations are free of the device's clock. The best reference agrees most with the others.
    pairs = np.array([[_mode(own - other, width) for own in excess.T] for other in excess.T])
    offset = pairs[(pairs[..., 1].sum(axis=1) - pairs[..., 1].diagonal()).argmax(), :, 0]
    shortest = np.where(known, excess - offset, np.inf).min(axis=1)
    return offset + np.median(shortest[known.any(axis=1)])


def lateness(excess: Floats, width: float) -> Floats:
    """[sample, station]: each such excess, less the clock that most links agree on. No link can be early."""
    filled = np.nan_to_num(excess, nan=1e9)
    gaps = (filled[:, None] - filled[..., None]) / width
    support = np.where(gaps < -1.7, -1, np.exp(-(gaps**2))).sum(axis=2) - 1e9 * np.isnan(excess)
    return excess - np.take_along_axis(np.nan_to_num(excess), support.argmax(axis=1)[:, None], axis=1)


def _mode(values: Floats, width: float) -> tuple[float, int]:
    """The median of the fullest interval of this width, and how many values it holds."""
    ordered = np.sort(values[np.isfinite(values)])
    if len(ordered) < _ENOUGH:
        return 0.0, 0
    held = np.searchsorted(ordered, ordered + width) - np.arange(len(ordered))
    return float(np.median(ordered[held.argmax() :][: held.max()])), int(held.max())
