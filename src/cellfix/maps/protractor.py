"""Beam maps from protractor surveys, and how far surveys differ (mm-NOLOC section 3)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cellfix.errors import InputError
from cellfix.maps.map import ANGLES_DEG, BeamMap
from cellfix.maps.reports import SSB_COUNT
from cellfix.maps.survey import Survey
from cellfix.site.cells import NO_ARFCN
from cellfix.site.frame import Floats, wrap_deg

PANEL_SECTOR_DEG = 60.0
POOL_NAME = "all"
_REACH_DEG = 15.0  # a surveyed angle says nothing about angles farther from it
_LISTED_AZIMUTH_ERROR_DEG = 3.0


def distributions(surveys: Sequence[Survey]) -> tuple[Floats, Floats]:
    """The surveyed angles, and each survey's share of each beam, [survey, angle, SSB index]; NaN if not surveyed."""
    angles_deg = np.unique(np.concatenate([wrap_deg(survey.angle_deg) for survey in surveys]))
    counts = np.zeros((len(surveys), len(angles_deg), SSB_COUNT))
    for count, survey in zip(counts, surveys, strict=True):
        np.add.at(count, (np.searchsorted(angles_deg, wrap_deg(survey.angle_deg)), survey.ssb), survey.weight)
    heard = counts.any(axis=(0, 2))
    if not heard.any():
        raise InputError(f"the survey of {surveys[0].name} holds no observation with a weight above zero")
    with np.errstate(invalid="ignore"):
        return angles_deg[heard], (counts / counts.sum(-1, keepdims=True))[:, heard]


def _sector_deg(survey: Survey) -> float:
    widest_deg = float(np.abs(survey.angle_deg).max())
    per_panel = survey.angle_deg.min() < 0 and widest_deg <= 90
    return max(widest_deg, PANEL_SECTOR_DEG) if per_panel else 180.0


def map_from_surveys(surveys: Sequence[Survey], arfcn: int = NO_ARFCN) -> BeamMap:
    """Pool the gNBs with equal weight, and interpolate linearly between the surveyed angles."""
    sectors_deg = {survey.name: _sector_deg(survey) for survey in surveys}
    if 180 in sectors_deg.values() and min(sectors_deg.values()) < 180:
        whole, panel = (pick(sectors_deg, key=sectors_deg.__getitem__) for pick in (max, min))
        raise InputError(f"{whole} surveys a whole gNB (0° to 360°) and {panel} one panel (±60°); make a map of each")
    angles_deg, shares = distributions(surveys)
    pool = np.nanmean(shares, axis=0)
    table = np.stack([np.interp(ANGLES_DEG, angles_deg, beam, period=360) for beam in pool.T], axis=-1)
    offset_deg = np.abs(wrap_deg(ANGLES_DEG[:, None] - angles_deg))
    sector_deg = max(sectors_deg.values())
    if sector_deg < 180:
        past_the_ends = (angles_deg[0] > ANGLES_DEG) | (angles_deg[-1] < ANGLES_DEG)
        table[past_the_ends] = pool[offset_deg.argmin(1)[past_the_ends]]
    table[offset_deg.min(1) > _REACH_DEG] = pool.mean(0)
    source = "surveys of " + ", ".join(survey.name for survey in surveys)
    return BeamMap(table[None].astype(np.float32), sector_deg, source, _LISTED_AZIMUTH_ERROR_DEG, arfcn=arfcn)


@dataclass(frozen=True, eq=False)
class Comparison:
    """The numbers behind mm-NOLOC's Figs. 5 and 6. The first entry is the pool of all the others."""

    names: tuple[str, ...]
    angles_deg: Floats
    shares: Floats  # [name, angle, SSB index]
    divergence: Floats  # [name, name]: Jensen-Shannon, base 2, mean over common angles; NaN with none


def compare_surveys(surveys: Sequence[Survey]) -> Comparison:
    """How far each gNB's beams differ from each other's, and from the pool's."""
    angles_deg, shares = distributions(surveys)
    shares = np.concatenate([np.nanmean(shares, axis=0)[None], shares])
    entropy = _entropy_bits(shares)
    by_angle = np.stack([_entropy_bits((one + shares) / 2) for one in shares]) - (entropy + entropy[:, None]) / 2
    divergence = np.ma.masked_invalid(by_angle).mean(-1).filled(np.nan)
    return Comparison((POOL_NAME, *(survey.name for survey in surveys)), angles_deg, shares, divergence)


def _entropy_bits(shares: Floats) -> Floats:
    return -(shares * np.log2(np.maximum(shares, 1e-300))).sum(-1)
