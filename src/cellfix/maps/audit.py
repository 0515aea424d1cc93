"""Each cell's real azimuth, and whether it stands where it is listed, judged against all the other cells."""

from dataclasses import dataclass

import numpy as np

from cellfix.maps.map import ANGLE_COUNT, ANGLES_DEG, angle_bin, blur_angles
from cellfix.maps.reports import SSB_COUNT
from cellfix.maps.sightings import Sightings, smooth_counts
from cellfix.site.frame import Floats, wrap_deg

LEAST_CELLS = 3  # of two that disagree, either could be wrong
_ROUNDS = 4
_BANDWIDTH_DEG = 3.0
_EVIDENCE_PER_BEAM = 1.5  # independent observations per pair of a beam and a 10° slice, at most
_USUAL_ERROR_DEG = 4.0
_GROSS_ERROR_SHARE = 0.002
_MOVED_LOG_ODDS = 14.0
_SEARCH_SAMPLE = 120
_SEARCH_SIDE = 21


@dataclass(frozen=True, eq=False)
class Audit:
    """By row of the cell sheet."""

    azimuth_deg: Floats
    misplaced_m: dict[int, float]  # about how far from its listed position a cell fits the reports


def audit_cells(sightings: Sightings, listed_deg: Floats, sector_deg: float) -> Audit:
    """Turn each cell until its beams best agree with the others'. The typical cell is taken to be listed right."""
    order = np.argsort(sightings.cell, kind="stable")
    rows, starts = np.unique(sightings.cell[order], return_index=True)
    result = Audit(listed_deg.copy(), {})
    if len(rows) < LEAST_CELLS:
        return result
    own = dict(zip(rows.tolist(), (sightings[part] for part in np.split(order, starts[1:])), strict=True))
    reach_m = 1.3 * float(np.median([np.percentile(each.range_m, 95) for each in own.values()]))
    in_sector = 0.03 + blur_angles(np.abs(ANGLES_DEG) <= sector_deg, 3.0, axis=0)[:, None]
    prior = np.log(np.exp(-0.5 * (ANGLES_DEG / _USUAL_ERROR_DEG) ** 2) + _GROSS_ERROR_SHARE)
    evidence = {row: _evidence_per_weight(each) for row, each in own.items()}
    for round_number in range(_ROUNDS):
        pool = sightings[~np.isin(sightings.cell, list(result.misplaced_m))].counts(result.azimuth_deg)
        turn_deg, misfit = np.zeros(len(listed_deg)), {}
        for row, each in own.items():
            if row in result.misplaced_m:
                continue
            others = smooth_counts(np.maximum(pool - each.counts(result.azimuth_deg), 0), _BANDWIDTH_DEG)
            log_table = np.log((0.9 * others + 0.1 / SSB_COUNT) * in_sector)
            spectrum = np.fft.rfft(each.counts(listed_deg), axis=0) * np.fft.rfft(log_table, axis=0).conj()
            fit = evidence[row] * np.fft.fftshift(np.fft.irfft(spectrum.sum(1), ANGLE_COUNT))
            turn_deg[row] = ANGLES_DEG[(fit + prior).argmax()]
            if round_number == _ROUNDS - 2:
                misfit[row] = _better_place_m(each, log_table, listed_deg[row], reach_m, evidence[row], prior)
        result.azimuth_deg[rows] = (listed_deg[rows] + wrap_deg(turn_deg[rows] - np.median(turn_deg[rows]))) % 360
        result.misplaced_m.update({row: away_m for row, away_m in misfit.items() if away_m})
    return result


def _evidence_per_weight(own: Sightings) -> float:
    """Beams stick, and each panel differs from the pool, so more reports from one direction soon add nothing."""
    distinct = len(np.unique((own.bearing_deg // 10) * SSB_COUNT + own.ssb))
    slices = len(np.unique(own.bearing_deg // 10))
    return min(_EVIDENCE_PER_BEAM * min(distinct, 3 * slices) / float(own.weight.sum()), 1.0)


def _better_place_m(
    own: Sightings, log_table: Floats, listed_deg: float, reach_m: float, evidence: float, prior: Floats
) -> float:
    """The distance to a place that explains the reports far better than the listed one, or 0 if there is none."""
    total = np.cumsum(own.weight)
    sample = own[np.searchsorted(total, (np.arange(_SEARCH_SAMPLE) + 0.5) / _SEARCH_SAMPLE * total[-1])]
    heard_at = sample.east_m + 1j * sample.north_m

    def fit(places: np.ndarray, stride: int) -> Floats:
        offset = heard_at - places[:, None]
        angle = angle_bin(np.degrees(np.arctan2(offset.real, offset.imag)) - listed_deg)
        turns = np.arange(0, ANGLE_COUNT, stride)
        by_turn = log_table[(angle[..., None] - turns + ANGLE_COUNT // 2) % ANGLE_COUNT, sample.ssb[:, None]].mean(1)
        too_far = np.minimum(np.log1p((np.abs(offset) / reach_m) ** 6), 6).mean(1, keepdims=True)
        return (evidence * total[-1] * (by_turn - too_far) + prior[turns]).max(1)

    side = np.linspace(-1, 1, _SEARCH_SIDE)
    grid = (side[:, None] + 1j * side).ravel()
    coarse = heard_at.mean() + reach_m * grid
    fine = coarse[fit(coarse, 20).argmax()] + 0.25 * reach_m * grid[::3]
    scores = fit(fine, 8)
    return float(abs(fine[scores.argmax()])) if scores.max() - fit(np.zeros(1), 2)[0] > _MOVED_LOG_ODDS else 0.0
