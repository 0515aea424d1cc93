"""The likelihood of one carrier's scan: what each occupied place expects, then each particle's own residuals."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from cellfix.compiled import inlined, kernel
from cellfix.maps.radio.fading import foretell
from cellfix.maps.radio.field import CHANCE, MEAN_DBM, PRIOR_SCANS, VARIANCE_DB2, Scan, expect, unsurveyed
from cellfix.maps.radio.layer import NO_POWER, Table
from cellfix.maps.radio.scans import Numbers
from cellfix.tracking import params
from cellfix.tracking.sensors.radio_map.reader import MapReader, Spots
from cellfix.tracking.vector_math import Column, exp, log

OFFSET_DB, OFFSET_DB2, RESIDUALS = range(3)  # own rows: the receiver's offset and its variance; then rows for each cell
ROWS_PER_CELL = 3  # its last residual, and the mean and variance of that residual's slow part
OWN_ROWS = RESIDUALS + ROWS_PER_CELL * params.RADIO_TRACKED_CELLS
POWER, DETECTION_WEIGHT = range(2)  # columns of `reports`
FIRST, END, ROW, OWN_S, TRAVEL_M, GAP_S, SHAPE_WEIGHT, LEVEL_WEIGHT, OUTLIER_SHARE = range(9)  # columns of `cells`
_FIT, _RESIDUAL, _VARIANCE = range(3)
_UNSURVEYED_CELL_SHARE = 0.85
_UNSURVEYED_FRESH_SHARE = 0.5  # of the variance of a cell that was heard lately


class Heard(NamedTuple):
    """A scan with the worth of each part. The reports of a cell are the rows from its FIRST to its END."""

    scan: Scan
    reports: Table
    cells: Table  # ROW is the cell's first own row. Since then a particle has gone TRAVEL_M, and OWN_S at its speed
    silence_weight: float


@inlined
def _student(squared: f32, variance: f32, freedom: f32) -> f32:
    """The log density of Student's t with this variance, less a constant."""
    return f32(-0.5) * (log(variance) + (freedom + f32(1)) * log(f32(1) + squared / ((freedom - f32(2)) * variance)))


@kernel
def _fit_cells(reports: Table, cells: Table, expected: Table, cell_share: float, freedom: float, fits: Table) -> None:
    """For each cell: the log likelihood of being heard and of its beams' differences; its residual and variance."""
    for cell in range(len(cells)):
        rows = range(int(cells[cell, FIRST]), int(cells[cell, END]))
        detection, residual, precision, count = 0.0, 0.0, 0.0, 0
        for row in rows:
            detection += reports[row, DETECTION_WEIGHT] * log(expected[row, CHANCE] + f32(1e-3))
            count += reports[row, POWER] > NO_POWER
        for robust in range(1 + (count > 2)):
            centre, residual, precision, total = residual, 0.0, 1e-9, 1e-9
            for row in rows:
                if reports[row, POWER] > NO_POWER:
                    error_db, weight = reports[row, POWER] - expected[row, MEAN_DBM], 1 / expected[row, VARIANCE_DB2]
                    precision += weight
                    weight /= 1 + robust * (error_db - centre) ** 2 * weight / ((1 - cell_share) * freedom)
                    residual, total = residual + weight * error_db, total + weight
            residual /= total
        shape = 0.0
        for row in rows:
            if count > 1 and reports[row, POWER] > NO_POWER:
                squared = (reports[row, POWER] - expected[row, MEAN_DBM] - residual) ** 2 * count / (count - 1)
                variance = (1 - cell_share) * expected[row, VARIANCE_DB2]
                shape += _student(f32(squared), f32(variance), f32(freedom)) * (count - 1) / count
        fits[_FIT, cell] = detection / np.sqrt(len(rows)) + cells[cell, SHAPE_WEIGHT] * shape
        fits[_RESIDUAL, cell], fits[_VARIANCE, cell] = (
            residual,
            (cell_share * max(count, 1) + 1 - cell_share) / precision,
        )


@kernel
def _fit_spots(
    spots: Spots, heard_at: Numbers, tally: Table, heard: Heard, wide: Table, family: Numbers, scales: tuple[float, ...]
) -> tuple[Table, Column]:
    """[spot, column, cell] as `_fit_cells` gives, and the log likelihood of the silence. The last is of nowhere."""
    local_db, regional_db, cell_share, freedom = scales
    count, span, square = len(spots.span), spots.span, spots.square
    expected = np.empty((spots.squares + 1, len(wide), 3), f32)
    fits, silence = np.empty((count + 1, 3, len(heard.cells)), f32), np.empty((count + 1, 1), f32)
    for spot in range(count):
        regional, first, end, own = spot < spots.squares, span[spot, 0], span[spot, 1], min(spot, spots.squares)
        wider, noise_db = (wide, regional_db) if regional else (expected[square[spot]], local_db)
        quiet, weight = expect(
            heard_at[first:end], tally[first:end], noise_db, heard.scan, family, wider, expected[own]
        )
        silence[spot, 0] = quiet + (0 if regional else silence[square[spot], 0] * PRIOR_SCANS / (weight + PRIOR_SCANS))
        _fit_cells(heard.reports, heard.cells, expected[own], cell_share, freedom, fits[spot])
    _fit_cells(heard.reports, heard.cells, wide, _UNSURVEYED_CELL_SHARE, freedom, fits[count])
    return fits, silence


def weigh_scan(
    reader: MapReader,
    spots: Spots,
    own: Column,
    speed_mps: Column,
    weight: Column,
    log_likelihood: Column,
    heard: Heard,
    model: params.ScanModel,
) -> Column:
    """Add each particle's log likelihood over that of unsurveyed ground, and update its `own` rows.

    Returns, for each cell, the mean by `weight` of that ratio for the cell alone.
    """
    radio, wide = reader.radio, unsurveyed(len(heard.reports))
    scales = (
        radio.smoothing.noise_db,
        radio.regional_smoothing.noise_db,
        radio.fading.cell_share,
        model.degrees_of_freedom,
    )
    fits, silence = _fit_spots(spots, reader.heard, reader.tally, heard, wide, radio.transmitters.family, scales)
    return _weigh_particles(
        spots.of_particle,
        fits,
        silence,
        heard.cells,
        heard.silence_weight,
        f32(scales[0] ** 2),
        tuple(map(f32, radio.fading[:5])),
        model,
        own,
        speed_mps,
        weight,
        log_likelihood,
    )


@kernel
def _weigh_particles(
    spot: Numbers,
    fits: Table,
    silence: Table,
    cells: Table,
    silence_weight: float,
    noise: f32,
    fading: tuple[f32, ...],
    model: params.ScanModel,
    own: Column,
    speed_mps: Column,
    weight: Column,
    log_likelihood: Column,
) -> Column:
    count, freedom = len(spot), f32(model.degrees_of_freedom)
    cell_share, fast_share, parked, fast_m, slow_m = fading
    fast_m, slow_m = fast_m * f32(model.fading_lengths), slow_m * f32(model.fading_lengths)
    offset, offset_variance = own[OFFSET_DB], own[OFFSET_DB2]
    fit, residual, variance, ratios = (
        np.empty(count, f32),
        np.empty(count, f32),
        np.empty(count, f32),
        np.empty(len(cells), f32),
    )
    for i in range(count):
        log_likelihood[i] += f32(silence_weight) * silence[spot[i], 0]
    for cell in range(len(cells)):
        level_weight, outliers, row = cells[cell, LEVEL_WEIGHT], cells[cell, OUTLIER_SHARE], int(cells[cell, ROW])
        own_s, travel_m = cells[cell, OWN_S], cells[cell, TRAVEL_M]
        aged = cells[cell, GAP_S] / f32(model.shadowing_s)
        last, slow, doubt = own[row], own[row + 1], own[row + 2]
        usual = noise * (cell_share + (f32(1) - cell_share) / (cells[cell, END] - cells[cell, FIRST]))
        fresh_share = f32(1) if travel_m > slow_m else f32(_UNSURVEYED_FRESH_SHARE)
        nowhere = fits[-1, _FIT, cell] + level_weight * _student(
            fits[-1, _RESIDUAL, cell] ** 2 * fresh_share, fits[-1, _VARIANCE, cell] * fresh_share, freedom
        )
        for i in range(count):
            fit[i], residual[i], variance[i] = (
                fits[spot[i], _FIT, cell],
                fits[spot[i], _RESIDUAL, cell],
                fits[spot[i], _VARIANCE, cell],
            )
        mean_ratio = f32(0)
        for i in range(count):
            gone_m = travel_m + own_s * speed_mps[i]
            # What the map does not know of a place changes more slowly than the shadowing does.
            known = min(np.sqrt(usual / variance[i]), f32(1))
            kept = exp(-min(known * gone_m / slow_m + aged, f32(30)))
            fast = parked * exp(-min(gone_m / fast_m + aged, f32(30))), fast_share * usual
            shadowing = kept, max(variance[i] - fast[1], f32(0.1) * usual)
            mean, spread, covariance, before = foretell(
                last[i] - offset[i], slow[i] - offset[i], doubt[i], fast, shadowing
            )
            gain, innovation = (f32(1) - kept) * offset_variance[i], residual[i] - offset[i] - mean
            common = (f32(1) - kept) * gain
            spread, covariance = spread + common, covariance + common
            slow[i] += (f32(1) - kept) * (offset[i] - slow[i]) + covariance / spread * innovation
            doubt[i] = max(before + common - covariance * covariance / spread, f32(0))
            level = level_weight * _student(innovation * innovation, spread, freedom)
            ratio = exp(min(fit[i] + level - nowhere, f32(60)))
            mixed = (f32(1) - outliers) * ratio + outliers
            trust = level_weight * (f32(1) - outliers / mixed) / (f32(1) + innovation * innovation / (freedom * spread))
            offset[i] += trust * gain / spread * innovation
            offset_variance[i] -= trust * gain * gain / spread
            last[i] = residual[i]
            log_likelihood[i] += log(mixed)
            mean_ratio += weight[i] * ratio
        ratios[cell] = mean_ratio
    return ratios


@kernel
def weigh_change(
    speed_mps: Column, gap_s: float, travel_m: np.ndarray, log_odds: np.ndarray, log_likelihood: Column
) -> None:
    """Add `log_odds`, which are given at the distances `travel_m`, for how far each particle goes in the gap."""
    log_likelihood += f32(log_odds[0])
    for knot in range(1, len(travel_m)):
        from_m, per_m = f32(travel_m[knot - 1]), f32(1 / (travel_m[knot] - travel_m[knot - 1] + 1e-9))
        rise = f32(log_odds[knot] - log_odds[knot - 1])
        for i in range(len(speed_mps)):
            log_likelihood[i] += rise * min(max((f32(gap_s) * speed_mps[i] - from_m) * per_m, f32(0)), f32(1))
