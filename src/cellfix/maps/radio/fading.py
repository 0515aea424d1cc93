"""How powers differ from the map: together across a cell's beams, and alike from one scan to the next."""

from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from cellfix.maps.radio.field import CHANCE, MEAN_DBM, VARIANCE_DB2
from cellfix.maps.radio.layer import Table
from cellfix.maps.radio.scans import Scans
from cellfix.maps.radio.transmitters import Transmitters
from cellfix.site.frame import Floats

LONGEST_CHANGE_S = 6.0  # between two scans, for the change of power to tell of speed
_NEAR_CORRELATIONS = (0.3, 0.5, 0.6, 0.7, 0.8, 0.87)
_CORRELATION_SPACINGS = 2.0 ** np.arange(-1, 7.1, 0.5)
_TRAVEL_QUANTILES = (0.04, 0.1, 0.2, 0.35, 0.55, 0.8)
_CHANGE_QUANTILES = (0.05, 0.15, 0.35, 0.6, 0.85)
_TURN = pl.col("scan").rank("dense").over("in_pass", "carrier").cast(pl.Int64)  # counts a carrier's scans
_PRIOR_SCANS = 15.0  # the worth of "speed makes no difference"


class Fading(NamedTuple):
    """A cell's residual keeps the share `near_correlation` · exp(−travel / `correlation_m`) from scan to scan."""

    cell_share: float  # of a residual's variance, common to the cell's beams
    near_correlation: float
    correlation_m: float
    detection_m: float  # the travel over which being heard, against the odds, goes on
    travel_m: Floats  # rising distances between two scans
    change_edges_db: Floats  # of bins of the mean absolute change in power between them
    change_log_odds: Floats  # [bin, distance]: how much likelier than usual that change is after that distance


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


def _correlation(reports: pl.DataFrame, spacing_m: float) -> tuple[float, float]:
    cells = reports.group_by("scan", "cell", maintain_order=True).agg(
        pl.col("in_pass", "along_m").first(), pl.mean("residual")
    )
    before = pl.col("residual", "along_m").shift().over("in_pass", "cell").name.prefix("last_")
    pairs = cells.select("residual", "along_m", before).drop_nulls()
    if len(pairs) < 30:
        return _NEAR_CORRELATIONS[-1], 8 * spacing_m
    now, along_m, last, last_m = pairs.gather_every(len(pairs) // 5000 + 1).to_numpy().T
    variance = now.var() + 1e-6

    def misfit(choice: tuple[float, float]) -> float:
        kept = choice[0] * np.exp((last_m - along_m) / choice[1])
        return float((np.log(1 - kept**2) + (now - kept * last) ** 2 / (variance * (1 - kept**2))).sum())

    near, length_m = min(product(_NEAR_CORRELATIONS, spacing_m * _CORRELATION_SPACINGS), key=misfit)
    return near, float(length_m)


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
