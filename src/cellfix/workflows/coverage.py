"""The serving cell, beam and power at each row of a track, from the radio logs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from cellfix.errors import InputError
from cellfix.evaluation.scores import track_times_s
from cellfix.formats.logs import read_log_rows
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.tables.reader import Source, source_path
from cellfix.formats.tracks.extras import COVERAGE_SCHEMA
from cellfix.maps.reports import RATS, UNKNOWN
from cellfix.tracking.track import Track
from cellfix.workflows.inputs import as_list
from cellfix.workflows.overlap import require_overlap

_SWEEP_S = 0.015  # a scanner stamps the beams of one sweep a few milliseconds apart
_LONGEST_SWEEP_S = 0.2
_HOLD_S = (2.0, 10.0)  # a carrier's last report stands for 1.5 of its longer intervals, within these
_CARRIER = ("rat", "arfcn")
_IDENTITY = ("arfcn", "pci", "cell_id", "ssb")


def with_coverage(track: Track, logs: Source | Sequence[Source], options: ReadOptions = DEFAULT_OPTIONS) -> Track:
    """The track with the columns of COVERAGE_SCHEMA, which are null where the device had no serving cell.

    Among several cells that a log gives as serving, as a scanner's does, NR comes before LTE and then the strongest.
    """
    sources = [each for each in as_list(logs) if str(source_path(each)) not in track.failed]
    if not sources:
        raise InputError("coverage comes from a radio log, and none was given")
    name = str(source_path(sources[0]))
    reports = pl.concat(_serving_reports(each, options) for each in sources)
    heard, tracked = (each["device"].unique().sort().to_list() for each in (reports, track.table))
    if len(heard) == 1 == len(tracked):  # a lone device is named after its file, so the names may differ
        reports = reports.with_columns(device=pl.lit(tracked[0]))
    elif set(heard).isdisjoint(tracked):
        raise InputError(f"{name}: its devices with a serving cell, {heard[:3]}, are not the track's, {tracked[:3]}")
    require_overlap(name, reports["time_s"], "the track", track_times_s(track.table), lead_s=0.001)
    by_device = reports.partition_by("device", as_dict=True)
    parts = [
        rows.with_columns(_serving_at(track_times_s(rows), by_device.get(device, reports.clear())).get_columns())
        for device, rows in track.table.partition_by("device", as_dict=True).items()
    ]
    return replace(track, table=pl.concat(parts))


def _serving_reports(source: Source, options: ReadOptions) -> pl.DataFrame:
    rows = read_log_rows(source, options)
    if rows.zone_fault:
        raise rows.zone_fault
    power = pl.col("rsrp_dbm").cast(pl.Float64).round(2).fill_nan(None)
    return rows.frame.filter("serving").select(pl.col("device").cast(pl.String), "time_s", "rat", *_IDENTITY, power)


def _serving_at(time_s: np.ndarray, reports: pl.DataFrame) -> pl.DataFrame:
    """Of each carrier's latest sweep, the best report. Scanners visit carriers in turn, so one sweep would not do."""
    moments = pl.DataFrame({"time_s": time_s + _SWEEP_S}).with_row_index()
    best = moments.select("index").with_columns(reports.clear(len(moments)).drop("time_s").get_columns())
    for carrier in reports.sort("time_s", maintain_order=True).partition_by(_CARRIER):
        sweeps = _best(carrier.with_columns(sweep=_sweep_starts_s(carrier["time_s"].to_numpy())), "sweep").drop("sweep")
        hold_s = np.clip(
            1.5 * np.quantile(np.diff(sweeps["time_s"]), 0.9, method="lower") if len(sweeps) > 1 else 0, *_HOLD_S
        )
        latest = moments.join_asof(sweeps, on="time_s", tolerance=float(hold_s), check_sortedness=False)
        best = _best(pl.concat([best, latest.drop("time_s")]), "index")
    named = best.with_columns(
        pl.col("rat").replace_strict(dict(enumerate(RATS))), pl.col(_IDENTITY).replace(UNKNOWN, None)
    )
    return named.select(pl.col(name.removeprefix("serving_")).alias(name) for name in COVERAGE_SCHEMA).cast(
        COVERAGE_SCHEMA
    )


def _sweep_starts_s(time_s: np.ndarray) -> np.ndarray:
    """Reports with no pause between them are one sweep, unless they go on for longer than any sweep does."""
    burst_s = np.maximum.accumulate(np.where(np.diff(time_s, prepend=-np.inf) > _SWEEP_S, time_s, -np.inf))
    return burst_s + (time_s - burst_s) // _LONGEST_SWEEP_S * _LONGEST_SWEEP_S


def _best(reports: pl.DataFrame, within: str) -> pl.DataFrame:
    ranked = reports.sort(
        within, "rat", "rsrp_dbm", descending=[False, False, True], nulls_last=True, maintain_order=True
    )
    return ranked.filter(pl.col(within).is_first_distinct())
