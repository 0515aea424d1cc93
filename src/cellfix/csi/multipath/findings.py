"""What calibration found, in words."""

import numpy as np

from cellfix.csi.multipath.arrivals import Arrivals, tap_m
from cellfix.csi.multipath.solver import Solver
from cellfix.csi.offsets import lateness
from cellfix.site.frame import Floats
from cellfix.site.stations import LIGHT_SPEED

_ON_TIME_TAPS = 0.3
_SUSPECT_SHARE = 0.4  # of the typical station's share of first paths that are on time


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
            + ", so check its position_m"
            * bool(on_time[number] < _SUSPECT_SHARE * np.median(on_time[heard > 0]))
        )
    return lines
