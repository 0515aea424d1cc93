"""How powers differ from the map: together across a cell's beams, and alike from one scan to the next."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy import float32 as f32

from cellfix.compiled import inlined, kernel
from cellfix.maps.radio.field import CHANCE, MEAN_DBM, VARIANCE_DB2
from cellfix.maps.radio.layer import Table
from cellfix.maps.radio.scans import Scans
from cellfix.maps.radio.transmitters import Transmitters
from cellfix.site.frame import Floats

LONGEST_CHANGE_S = 6.0  # between two scans, for the change of power to tell of speed
Part = tuple[f32, f32]  # of a residual: the share of it that remains since the last scan, and its variance
_FAST_SHARES = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
_PARKED_CORRELATIONS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9)
_FAST_SPACINGS = 2.0 ** np.arange(-4, 2.1, 0.5)
_SLOW_SPACINGS = 2.0 ** np.arange(2, 8.1, 0.5)
_CORRELATION_SPACINGS = 2.0 ** np.arange(-1, 7.1, 0.5)
_TRAVEL_QUANTILES = (0.04, 0.1, 0.2, 0.35, 0.55, 0.8)
_CHANGE_QUANTILES = (0.05, 0.15, 0.35, 0.6, 0.85)
_TURN = pl.col("scan").rank("dense").over("in_pass", "carrier").cast(pl.Int64)  # counts a carrier's scans
_PRIOR_SCANS = 15.0  # the worth of "speed makes no difference"


class Fading(NamedTuple):
    """A cell's residual is fast fading plus shadowing. Each keeps the share exp(−travel / its length)."""

    cell_share: float  # of a residual's variance, common to the cell's beams
    fast_share: float  # of that of the cell as a whole
    parked_correlation: float  # of the fast part, with no travel
    fast_m: float
    slow_m: float
    detection_m: float  # the travel over which being heard, against the odds, goes on
    travel_m: Floats  # rising distances between two scans
    change_edges_db: Floats  # of bins of the mean absolute change in power between them
    change_log_odds: Floats  # [bin, distance]: how much likelier than usual that change is after that distance

    @property
    def correlation_m(self) -> float:
        return self.fast_share * self.fast_m + (1 - self.fast_share) * self.slow_m


def learn_fading(
    scans: Scans, held_out: Scans, transmitters: Transmitters, expected: Table, spacing_m: float
) -> Fading:
    """From a survey's scans, and what was `expected` of the reports of some `held_out` ones."""
    residual = (held_out.rsrp_dbm - expected[:, MEAN_DBM]) / np.sqrt(expected[:, VARIANCE_DB2])
    cell = transmitters.cell[held_out.transmitter]
    known = _reports(held_out).with_columns(cell=cell, residual=np.clip(residual, -4, 4)).drop_nans()
    return Fading(
        _cell_share(known),
        *_correlation(known, spacing_m),
        _detection_m(held_out, expected, spacing_m),
        *_changes(_reports(scans).drop_nans()),
    )


def _reports(scans: Scans) -> pl.DataFrame:
    scan = scans.scan_of_report
    columns = {name: getattr(scans, name)[scan] for name in ("in_pass", "time_s", "along_m", "carrier")}
    return pl.DataFrame(columns | {"scan": scan, "transmitter": scans.transmitter, "rsrp_dbm": scans.rsrp_dbm})


def _cell_share(reports: pl.DataFrame) -> float:
    pairs = reports.select(one="residual", other=pl.col("residual").shift().over("scan", "cell")).drop_nulls()
    return float(np.clip(np.corrcoef(pairs.to_numpy().T)[0, 1], 0.2, 0.9)) if len(pairs) > 30 else 0.6


def _correlation(reports: pl.DataFrame, spacing_m: float) -> tuple[float, float, float, float]:
    """The fast share, parked correlation and two lengths under which each residual is best foretold."""
    cells = (
        reports.group_by("in_pass", "cell", "scan")
        .agg(pl.first("along_m"), pl.mean("residual"))
        .sort("in_pass", "cell", "scan")
        .select("residual", travel_m=pl.col("along_m").diff().over("in_pass", "cell").fill_null(1e9))
    )
    choice = [0.4, 0.8, spacing_m / 2, 8 * spacing_m]
    if len(cells) > 50:
        residual, travel_m = cells["residual"].cast(pl.Float64).to_numpy(), cells["travel_m"].to_numpy()
        residual = residual / (residual.std() + 1e-6)
        options = _FAST_SHARES, _PARKED_CORRELATIONS, spacing_m * _FAST_SPACINGS, spacing_m * _SLOW_SPACINGS
        for axis in [3, 0, 1, 2] * 3:
            tried = ([*choice[:axis], float(value), *choice[axis + 1 :]] for value in options[axis])
            choice = min(tried, key=lambda each: _misfit(residual, travel_m, *each))
    return choice[0], choice[1], choice[2], choice[3]


@inlined
def foretell(last: f32, slow: f32, doubt: f32, fast: Part, shadowing: Part) -> tuple[f32, f32, f32, f32]:
    """A Kalman filter's step, from the `last` residual and the estimate of its `slow` part, whose variance is `doubt`.

    Gives the mean and variance of the next residual, its covariance with the slow part, and that part's variance.
    """
    apart, fresh = shadowing[0] - fast[0], (f32(1) - shadowing[0] * shadowing[0]) * shadowing[1]
    variance = apart * apart * doubt + fresh + (f32(1) - fast[0] * fast[0]) * fast[1]
    covariance = shadowing[0] * apart * doubt + fresh
    return fast[0] * last + apart * slow, variance, covariance, shadowing[0] * shadowing[0] * doubt + fresh


@kernel
def _misfit(
    residual: Floats, travel_m: Floats, fast_share: float, parked: float, fast_m: float, slow_m: float
) -> float:
    total = last = slow = doubt = 0.0
    for n in range(len(residual)):
        fast = f32(parked * np.exp(-travel_m[n] / fast_m)), f32(fast_share)
        shadowing = f32(np.exp(-travel_m[n] / slow_m)), f32(1 - fast_share)
        mean, variance, covariance, before = foretell(f32(last), f32(slow), f32(doubt), fast, shadowing)
        last, gain = residual[n], covariance / variance
        slow, doubt = shadowing[0] * slow + gain * (last - mean), before - gain * covariance
        total += np.log(variance) + 8 * np.log1p((last - mean) ** 2 / (5 * variance))  # Student's t
    return total


def _detection_m(held_out: Scans, expected: Table, spacing_m: float) -> float:
    """A transmitter heard with chance p was heard in the scan before with chance p + (1 − p) · exp(−travel / this)."""
    carrier, turn = ("in_pass", "carrier"), pl.col("turn")
    reports = (
        _reports(held_out)
        .with_columns(chance=np.clip(expected[:, CHANCE], 0.01, 0.9), turn=_TURN)
        .with_columns(travel_m=pl.col("along_m").diff().over(carrier).first().over("scan"))
        .select("chance", "travel_m", again=(turn.diff().over(*carrier, "transmitter") == 1).fill_null(False))
        .drop_nulls()
    )
    chance, travel_m, again = reports.gather_every(len(reports) // 20_000 + 1).to_numpy().T

    def fit(length_m: float) -> float:
        likely = chance + (1 - chance) * 0.98 * np.exp(-travel_m / length_m)
        return float(np.log(np.where(again, likely, 1 - likely)).sum())

    return float(max(spacing_m * _CORRELATION_SPACINGS, key=fit)) if len(chance) > 30 else 8 * spacing_m


def _changes(reports: pl.DataFrame) -> tuple[Floats, Floats, Floats]:
    changes = (
        reports.with_columns(turn=_TURN)
        .select("scan", pl.col("turn", "time_s", "along_m", "rsrp_dbm").diff().over("in_pass", "transmitter").abs())
        .filter(pl.col("turn") == 1, pl.col("time_s") < LONGEST_CHANGE_S)
        .group_by("scan", maintain_order=True)
        .agg(pl.mean("along_m", "rsrp_dbm"))
    )
    if len(changes) < 50:
        return np.ones(1), np.empty(0), np.zeros((1, 1))
    travel_m, change_db = changes["along_m"].to_numpy(), changes["rsrp_dbm"].to_numpy()
    # Just above the quantiles, since powers in whole decibels tie with them.
    edges_db = np.unique(np.quantile(change_db, _CHANGE_QUANTILES)) + 1e-3
    travel_bin = np.unique(np.searchsorted(np.quantile(travel_m, _TRAVEL_QUANTILES), travel_m), return_inverse=True)[1]
    counts = np.zeros((len(edges_db) + 1, travel_bin.max() + 1))
    np.add.at(counts, (np.searchsorted(edges_db, change_db), travel_bin), 1)
    usual = (counts.sum(1, keepdims=True) + 1) / (counts.sum() + len(counts))
    log_odds = np.log((counts / usual + _PRIOR_SCANS) / (counts.sum(0) + _PRIOR_SCANS))
    return np.bincount(travel_bin, travel_m) / counts.sum(0), edges_db, log_odds
