"""How late each station's first paths are at given positions: what shows that a cable has changed."""

from typing import NamedTuple

import numpy as np

from cellfix.csi.channels import Csi, direct_paths, element_gains
from cellfix.csi.model import Usual
from cellfix.csi.multipath.arrivals import MIN_SUBCARRIERS, find_arrivals, tap_m
from cellfix.site.frame import Floats
from cellfix.site.stations import Site

_FEWEST_LINKS = 10  # in a mode
_AGREEING_SHARE = 0.25  # of the samples, that two stations' mode is taken from
_SHADOW_DB = -5.0  # a first path this much weaker than the others is taken to be blocked


class FirstPaths(NamedTuple):
    """[sample, station], NaN where there is none."""

    excess_m: Floats  # beyond the straight line, with the device's clock still in it
    level_db: Floats  # above the straight line's, beside the sample's other links


class Shifts(NamedTuple):
    late_m: Floats  # [station]: how much later than the others its links are, in the mode; 0 if unknown
    error_m: Floats  # [station], of that
    scatter_m: float  # the width of a typical mode


def can_time(site: Site) -> bool:
    return site.subcarriers >= MIN_SUBCARRIERS and np.isfinite(site.station_positions_m[:, 0]).sum() >= 3


def first_paths(site: Site, csi: Csi, position_m: Floats) -> FirstPaths:
    arrivals = find_arrivals(csi, np.array([array.ports for array in site.arrays]))
    range_m = np.linalg.norm(position_m[:, None] - site.station_positions_m, axis=2)
    excess_m, slants = arrivals.first * tap_m(site) - range_m, [array.shape[0] for array in site.arrays]
    with np.errstate(invalid="ignore", divide="ignore"):
        due = (np.abs(element_gains(site, direct_paths(site, position_m))) ** 2).sum(axis=1).reshape(range_m.shape)
        level_db = np.where(np.isnan(excess_m), -np.inf, 10 * np.log10(arrivals.power[..., 0] * slants / due))
        level_db -= np.sort(level_db, axis=1)[:, -2:-1]
    return FirstPaths(excess_m, np.where(np.isfinite(level_db), level_db, np.nan))


def measure_usual(seen: FirstPaths) -> Usual:
    level_db = np.ma.median(np.ma.masked_invalid(seen.level_db), axis=0).filled(0)
    late_m = station_shifts(unblocked(seen, Usual(late_m=(0,) * len(level_db), level_db=level_db.tolist()))).late_m
    return Usual(late_m=late_m.tolist(), level_db=level_db.tolist())


def unblocked(seen: FirstPaths, usual: Usual) -> Floats:
    """The excess beyond the usual. Behind a rack a first path is late too, but a cable does not weaken it."""
    return np.where(seen.level_db - usual.level_db > _SHADOW_DB, seen.excess_m - usual.late_m, np.nan)


def station_shifts(excess: Floats) -> Shifts:
    """From the differences between stations, which are free of the device's clock."""
    stations, rows = excess.shape[1], np.arange(len(excess))[:, None]
    gaps = np.sort((excess[:, :, None] - excess[:, None]).reshape(len(excess), -1), axis=0)
    count, pairs = np.isfinite(gaps).sum(axis=0), np.arange(stations**2)
    held = max(int(_AGREEING_SHARE * len(excess)), _FEWEST_LINKS)
    widths = np.take_along_axis(gaps, (rows + held).clip(max=len(gaps) - 1), axis=0) - gaps
    start = np.where(rows + held < count, widths, np.inf).argmin(axis=0)
    known, width = (count > 1.3 * held) & (pairs % (stations + 1) > 0), widths[start, pairs]
    if not known.any():
        return Shifts(np.zeros(stations), np.full(stations, np.inf), 0.0)
    mode = np.nan_to_num(gaps[start + held // 2, pairs]).reshape(stations, -1)
    error = np.where(known, 2 * width / count.clip(1) ** (1 / 3) + 1e-3, np.inf).reshape(stations, -1)
    weight, seen = error**-2, np.isfinite(error.min(axis=1))
    late = np.linalg.solve(np.diag(weight.sum(axis=1) + 1e-6) - weight, (weight * mode).sum(axis=1))
    late, error = seen * (late - np.median(late[seen])), np.sort(error, axis=1)[:, 1]
    return Shifts(late * np.isfinite(error), error, float(np.percentile(width[known], 30)))
