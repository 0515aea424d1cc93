"""Synthetic surveys of an idealised array, for use where no measured survey is at hand."""

import numpy as np

from cellfix.maps.survey import Survey

_COLUMNS = 12
_BEAMS = 24
_SAMPLES_PER_ANGLE = 400


def synthetic_surveys(count: int, random: np.random.Generator) -> list[Survey]:
    """The strongest beam of a half-wavelength array under fading. Each gNB has its own phase and gain errors."""
    angles_deg = np.arange(-60.0, 61, 5)
    columns = np.arange(_COLUMNS)
    steering = np.exp(1j * np.pi * np.sin(np.radians(angles_deg))[:, None] * columns)
    codebook = np.exp(-1j * np.pi * columns[:, None] * np.linspace(-0.85, 0.85, _BEAMS))
    surveys = []
    for number in range(count):
        hardware = np.exp(1j * random.normal(0, 0.35, (_COLUMNS, 1))) * 10 ** (random.normal(0, 1, _BEAMS) / 20)
        gain_db = 20 * np.log10(np.abs(steering @ (codebook * hardware)) + 1e-3)
        ssb = (gain_db[:, None] + random.normal(0, 4, (len(angles_deg), _SAMPLES_PER_ANGLE, _BEAMS))).argmax(-1)
        angle_deg = angles_deg.repeat(_SAMPLES_PER_ANGLE)
        surveys.append(Survey(f"synthetic{number + 1}", angle_deg, ssb.ravel().astype(np.int32), np.ones(ssb.size)))
    return surveys
