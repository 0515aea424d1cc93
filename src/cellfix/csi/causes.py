"""The likely cause of what a watch has seen."""

from collections.abc import Callable

import numpy as np

from cellfix.csi.channels import Csi
from cellfix.csi.methods import Estimator
from cellfix.csi.prints import holds_a_path
from cellfix.csi.watch import Watch
from cellfix.site.stations import LIGHT_SPEED

_LEAST_NAMED_SHARE = 0.3  # of the largest change in delay
_REPAIRS: dict[str, Callable[[Csi], Csi]] = {
    "the CSI is conjugated, or its real and imaginary parts are swapped": np.conj,
    "the subcarriers are in reverse order": lambda csi: csi[..., ::-1],
    "the subcarriers are in FFT order; name that axis fft_subcarrier": lambda csi: np.fft.fftshift(csi, axes=3),
    "the stations are in reverse order": lambda csi: csi[:, ::-1],
}


def changed_delays(watch: Watch) -> list[str]:
    if watch.scatters:
        return [
            "the first paths disagree with the fixes, so the radius was widened; most likely the CSI is from another "
            "band, or the stations' clocks are worse than in training"
        ]
    change_ns = (watch.correction_m - np.median(watch.correction_m)) / LIGHT_SPEED * 1e9
    return [
        f"the delay of {station.name} has changed by {own_ns:+.1f} ns since training, as with another cable. "
        "It was corrected and the radius widened; train again to be rid of both"
        for station, own_ns in zip(watch.site.stations, change_ns, strict=True)
        if abs(own_ns) > max(_LEAST_NAMED_SHARE * np.abs(change_ns).max(), 1.0)
    ]


def cause_of_rejection(csi: Csi, estimate: Estimator, amplitude: float) -> str:
    """Try each usual mistake's repair on some rejected samples, and name the one after which most fit a place."""
    if holds_a_path(csi).mean() < 0.5:
        return "they hold only noise, or their axes are not in the order given"
    power = np.square(np.abs(csi), dtype=float).mean(axis=(2, 3))
    ratio, repairs = np.sqrt(np.median(power[power > 0])) / amplitude, dict(_REPAIRS)
    if not 0.2 < ratio < 5:
        repairs[f"the CSI is {ratio:.2g} times the size of the training data's"] = lambda csi: csi / np.float32(ratio)
    shares = {cause: estimate(np.ascontiguousarray(repair(csi))).fixed.mean() for cause, repair in repairs.items()}
    if shares[best := max(shares, key=shares.__getitem__)] > 0.75:
        return best
    return "the CSI is from another site, band or order of stations, or several cables have changed"
