"""The offset between a receiver's clock and the beam log's, from a track that did not use that receiver."""

import numpy as np

from cellfix.site.frame import Floats, LocalFrame
from cellfix.tracking import params
from cellfix.tracking.findings import Finding
from cellfix.tracking.fixes import CLOCK_SLIPS_S, Fixes
from cellfix.tracking.rows import LAT, LON, RADIUS, TIME

_STEP_S = 0.25
_MISFIT = 6.0  # the cost of a fix that fits nowhere, or that falls outside the track's time


def clock_late_s(rows: Floats, fixes: Fixes) -> float:
    """How late the fixes are stamped, or 0 unless they fit the track far better so than as they are."""
    within = np.flatnonzero((fixes.time_s >= rows[0, TIME]) & (fixes.time_s <= rows[-1, TIME]))
    within = within[np.unique(np.floor(fixes.time_s[within]), return_index=True)[1]]
    if len(within) < params.CLOCK_LEAST_FIXES:
        return 0.0
    frame = LocalFrame(*rows[0, [LAT, LON]])
    late_s = np.arange(-params.CLOCK_MOST_S, params.CLOCK_MOST_S + _STEP_S, _STEP_S)
    time_s, track_m = fixes.time_s[within] - late_s[:, None], frame.to_local(rows[:, LAT], rows[:, LON])
    fixes_m = frame.to_local(fixes.lat[within], fixes.lon[within])
    apart_m2 = sum(
        (np.interp(time_s, rows[:, TIME], track) - fix) ** 2 for track, fix in zip(track_m, fixes_m, strict=True)
    )
    track_m2 = np.interp(time_s, rows[:, TIME], (rows[:, RADIUS] / 2.45) ** 2)
    fix_m2 = np.trace(fixes.covariance_m2[within], axis1=1, axis2=2) / 2 + 1e-4
    variance_m2 = track_m2 + fix_m2
    # Student's t with 4 degrees of freedom.
    cost = 3 * np.log1p(apart_m2 / variance_m2 / 4) + np.log(variance_m2 / (np.median(track_m2) + fix_m2))
    cost = np.minimum(cost, _MISFIT).mean(1)
    best, independent = cost.argmin(), len(within) / params.CLOCK_DECORRELATION_S
    on_time = cost[np.abs(late_s) <= params.CLOCK_ERROR_S / 2].min()  # the track itself may lead or lag a little
    if (on_time - cost[best]) * independent < params.CLOCK_LOG_ODDS or cost[best] > 0.75 * _MISFIT:
        return 0.0
    usual_s = np.array([sign * slip_s for slip_s in CLOCK_SLIPS_S for sign in (1, -1)], float)
    as_good = (np.interp(usual_s, late_s, cost) - cost[best]) * independent < params.USUAL_SLIP_LOG_ODDS
    return float(usual_s[as_good][0] if as_good.any() else late_s[best])


def clock_finding(late_s: float, corrected: bool) -> Finding:
    action = "which the track allows for" if corrected else f"so add {late_s:+.3g} to --time-offset, or use --smooth"
    return Finding(
        "clock", f"the fixes' clock is {abs(late_s):.3g} s {'late' if late_s > 0 else 'early'}, {action}", None, late_s
    )
