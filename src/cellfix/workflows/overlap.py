"""Catching inputs that cannot belong together: on different clocks, or in different places."""

import numpy as np
from numpy.typing import ArrayLike

from cellfix.errors import InputError
from cellfix.formats.tables.times import ROLLOVER_S, format_time
from cellfix.site.frame import bearing_and_distance
from cellfix.tracking.fixes import CLOCK_SLIPS_S

START_FIX_LEAD_S = 120.0  # a fix this long before a log still says where it starts
_NEAR_M = 100_000.0


def require_overlap(
    first_name: str,
    first_times_s: ArrayLike,
    second_name: str,
    second_times_s: ArrayLike,
    *,
    lead_s: float = START_FIX_LEAD_S,
) -> None:
    """Fail unless the two share some time, or the second ends at most `lead_s` before the first starts.

    The first is the one that --time-offset moves: the beam log, or the track.
    """
    first, second = np.asarray(first_times_s, float), np.asarray(second_times_s, float)
    if not first.size or not second.size or (second.min() <= first.max() and second.max() >= first.min() - lead_s):
        return
    if abs(first.min() - second.min() - ROLLOVER_S) < 30 * 86_400:
        raise InputError(
            f"{second_name}: its dates are 1,024 weeks before those of {first_name}. The receiver missed a GPS week "
            "rollover: add 7,168 days to its dates"
        )
    offset_s, cause = _likely_offset(first, second, lead_s)
    raise InputError(
        f"{first_name} ({format_time(first.min())} to {format_time(first.max())}) and {second_name} "
        f"({format_time(second.min())} to {format_time(second.max())}) share no time. {cause}: if so, pass "
        f"--time-offset={offset_s:.10g}, on top of any offset already given"
    )


def _likely_offset(first: np.ndarray, second: np.ndarray, lead_s: float) -> tuple[float, str]:
    """Of the usual slips between clocks, the one that makes the two overlap and best lines up their starts."""
    gap_s = second.min() - first.min()

    def overlaps(offset_s: float) -> bool:
        return second.min() <= first.max() + offset_s and second.max() >= first.min() + offset_s - lead_s

    slips = [sign * slip_s for slip_s in CLOCK_SLIPS_S for sign in (1, -1) if overlaps(sign * slip_s)]
    if slips and abs(gap_s) < 60:
        slip_s = min(slips, key=lambda offset_s: abs(offset_s - gap_s))
        return slip_s, f"One clock may not count leap seconds ({CLOCK_SLIPS_S[abs(slip_s)]})"
    for step_s in (3600, 1800, 900):
        zones = [count * step_s for count in range(-26 * 3600 // step_s, 26 * 3600 // step_s + 1)]
        if fitting := list(filter(overlaps, zones)):
            zone_s = min(fitting, key=lambda offset_s: abs(offset_s - gap_s))
            return zone_s, f"Their clocks may be {abs(zone_s) / 3600:g} h apart, as with a wrong --zone"
    return round(gap_s, 1), "They may be different recordings, or else have started together"


def require_unswapped(
    first_name: str,
    first_lat: ArrayLike,
    first_lon: ArrayLike,
    second_name: str,
    second_lat: ArrayLike,
    second_lon: ArrayLike,
) -> None:
    """Fail if two sets of positions are far apart, yet together once one has its latitude and longitude swapped."""
    lat, lon = np.asarray(first_lat, float), np.asarray(first_lon, float)
    other_lat, other_lon = np.asarray(second_lat, float), np.asarray(second_lon, float)
    known, other_known = np.flatnonzero(~np.isnan(lat)), np.flatnonzero(~np.isnan(other_lat))
    if not len(known) or not len(other_known):
        return
    row = known[len(known) // 2]
    others = other_known[:: len(other_known) // 2000 + 1]

    def near(at_lat: float, at_lon: float) -> bool:
        return bool((bearing_and_distance(at_lat, at_lon, other_lat[others], other_lon[others])[1] < _NEAR_M).any())

    if abs(lon[row]) <= 90 and not near(lat[row], lon[row]) and near(lon[row], lat[row]):
        raise InputError(
            f"{first_name} is near latitude {lat[row]:.3f}, longitude {lon[row]:.3f}, and {second_name} near the "
            "reverse: one of them has latitude and longitude swapped"
        )
