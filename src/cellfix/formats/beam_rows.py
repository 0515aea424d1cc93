"""What every beam-log reader gives, and its way to a BeamLog: sorted, with one beam per time and cell."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from cellfix.beams.reports import MMWAVE_MIN_ARFCN, BeamLog, BeamReports
from cellfix.formats.files import MAX_ROWS, check_size, file_stem

MAX_PCI = 1007  # 3GPP TS 38.211
MAX_ARFCN = 3_279_165  # 3GPP TS 38.104
OUT_OF_ORDER = "earlier than the row before (kept, and sorted)"


class Beam(NamedTuple):
    """One beam in a modem's measurement."""

    pci: int
    ssb: int
    arfcn: int
    rsrp_dbm: float | None
    serving: bool


@dataclass(frozen=True, eq=False)
class BeamRows:
    """A log's rows: device, time_s, lat, lon and the fields of Beam."""

    frame: pl.DataFrame
    format: str
    dropped: Counter[str] = field(default_factory=Counter)
    zone_fault: str | None = None  # the error to raise before these times are taken for UTC

    def tidied(self) -> "BeamRows":
        """By device and time, with the strongest beam of each cell. A panel's mmWave carriers count as one cell."""
        frame = self.frame
        backward = frame.select((pl.col("time_s").diff().over("device") < 0).sum()).item()
        cell = [pl.col("device").to_physical(), pl.col("time_s"), pl.col("pci"), pl.col("arfcn") >= MMWAVE_MIN_ARFCN]
        order = pl.arg_sort_by([*cell, ~pl.col("serving"), -pl.col("rsrp_dbm")], nulls_last=True, maintain_order=True)
        frame = frame[frame.select(order).to_series()]
        kept = frame.filter(pl.any_horizontal(key.ne_missing(key.shift()) for key in cell))
        counts = {OUT_OF_ORDER: backward, "repeats a cell at the same time (strongest kept)": len(frame) - len(kept)}
        return BeamRows(kept, self.format, self.dropped + Counter(counts), self.zone_fault)

    def to_log(self) -> BeamLog:
        """The rows of each device."""
        columns = ("time_s", "pci", "ssb", "arfcn", "lat", "lon")
        devices = {
            str(device): BeamReports(*(rows[name].to_numpy(writable=True) for name in columns))
            for (device,), rows in self.frame.partition_by("device", as_dict=True).items()
        }
        return BeamLog(dict(sorted(devices.items())), self.dropped)


def modem_frame(path: Path, beams: Iterable[tuple[float, Beam]]) -> pl.DataFrame:
    """The rows of a modem's log, which is one device with no positions."""
    schema = pl.Schema(
        [("time_s", pl.Float64), *((name, pl.Int32) for name in Beam._fields[:3]), ("rsrp_dbm", pl.Float32)]
    )
    schema["serving"] = pl.Boolean()
    frame, rows = pl.DataFrame(schema=schema), ((time_s, *beam) for time_s, beam in beams)
    while batch := list(islice(rows, 100_000)):
        frame = frame.vstack(pl.DataFrame(batch, schema=schema, orient="row"))
        check_size(path, len(frame), MAX_ROWS, "reports")
    nowhere = pl.lit(float("nan"))
    return frame.with_columns(device=pl.lit(file_stem(path), pl.Categorical), lat=nowhere, lon=nowhere)
