"""What calibration found, in words."""

import numpy as np
from scipy.optimize import least_squares

from cellfix.csi.multipath.arrivals import Arrivals, tap_m
from cellfix.csi.multipath.solver import Solver
from cellfix.csi.offsets import lateness
from cellfix.site.frame import Floats
from cellfix.site.stations import LIGHT_SPEED

_ON_TIME_TAPS = 0.3
_BETTER_PLACE = 1.25  # times as many first paths on time


def describe_radios(solver: Solver, arrivals: Arrivals, position_m: Floats) -> list[str]:
    """The scale, then a line for each station. Delays are from the earliest station, and phases from port 0."""
    site, radios, tap = solver.site, solver.radios, tap_m(solver.site)
    placed, tap_ns = np.isfinite(site.station_positions_m[:, 0]), 1e9 * tap / LIGHT_SPEED
    ranges = np.linalg.norm(position_m[:, None] - site.station_positions_m, axis=2) / tap
    late = lateness(arrivals.first - radios.delay - ranges, _ON_TIME_TAPS)
    heard = np.isfinite(late).sum(axis=0)
    on_time = (np.abs(late) < _ON_TIME_TAPS).sum(axis=0) / heard.clip(1)
    gain_db = 20 * np.log10(np.abs(radios.gain).clip(1e-300))
    scale_db = np.median(gain_db[placed][site.antenna_polarisations[placed] >= 0])
    lines = [
        f"the CSI is {10 ** (scale_db / 20):.3g} times the channel, and links jitter by {radios.jitter * tap_ns:.1f} ns"
    ]
    for number, (station, array) in enumerate(zip(site.stations, site.arrays, strict=True)):
        if not heard[number]:
            lines.append(f"{station.name}: not calibrated, since it has no position or heard nothing")
            continue
        delay_ns, gain = (
            (radios.delay[number] - radios.delay[heard > 0].min()) * tap_ns,
            radios.gain[number, : array.ports],
        )
        lines.append(
            f"{station.name}: delay {delay_ns:.1f} ns; "
            f"port phases {' '.join(f'{each:.0f}' for each in np.angle(gain / gain[0], deg=True))}°; "
            f"gains {' '.join(f'{each - scale_db:+.1f}' for each in gain_db[number, : array.ports])} dB; "
            f"{on_time[number]:.0%} of its first paths are straight"
            + _better_place(site.station_positions_m[number], position_m, late[:, number] * tap, tap)
        )
    return lines


def _better_place(station_m: Floats, position_m: Floats, late_m: Floats, tap: float) -> str:
    """Words on where the station's first paths would have it, if that suits them much better than the site file."""
    position_m, late_m = position_m[np.isfinite(late_m)], late_m[np.isfinite(late_m)]
    length_m, change_m = late_m + np.linalg.norm(position_m - station_m, axis=1), np.zeros(3)

    def misfit(change_m: Floats) -> Floats:  # its x, y and delay
        return length_m - change_m[2] - np.linalg.norm(position_m - station_m - change_m * [1, 1, 0], axis=1)

    for scale in (3, 1, _ON_TIME_TAPS / 2):
        change_m = least_squares(misfit, change_m, loss="cauchy", f_scale=scale * tap).x
    before, after = ((np.abs(each) < _ON_TIME_TAPS * tap).sum() for each in (late_m, misfit(change_m)))
    if after < _BETTER_PLACE * before + 10:
        return ""
    x_m, y_m = station_m[:2] + change_m[:2]
    return f". Check its position_m: at x {x_m:.1f}, y {y_m:.1f} it would be {after / len(late_m):.0%}"
