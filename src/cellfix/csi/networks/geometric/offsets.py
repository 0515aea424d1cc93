"""Each antenna's fixed phase, from labelled samples. Links in sight agree on it, and others scatter."""

import numpy as np

from cellfix.site.frame import Floats

_ENOUGH = 10  # links, for a station to be calibrated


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
