"""What every beam-log reader gives, and its way to a ReportLog: sorted, with one beam per time and cell."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from cellfix.formats.files import file_stem
from cellfix.formats.records import gather
from cellfix.formats.times import GPS_AHEAD_OF_UTC_S
from cellfix.maps.reports import MMWAVE_MIN_ARFCN, SSB_COUNT, ReportLog, Reports
from cellfix.site.cells import NO_ARFCN

MAX_PCI = 1007  # 3GPP TS 38.211
MAX_ARFCN = 3_279_165  # 3GPP TS 38.104
_BEFORE_5G_S = 1_483_228_800  # the start of 2017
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
        timed = self.frame["time_s"].is_not_nan().fill_null(False).to_numpy()
        device, time_s, pci, arfcn, rsrp_dbm, serving = (
            self.frame[name].to_physical().to_numpy()
            for name in ("device", "time_s", "pci", "arfcn", "rsrp_dbm", "serving")
        )
        cell = (arfcn >= MMWAVE_MIN_ARFCN, pci, time_s, device)
        order = np.lexsort((-rsrp_dbm, ~serving, *cell))  # NaN sorts last, and ties keep the file's order
        order = order[timed[order]]
        repeats = np.logical_and.reduce([np.diff(key[order]) == 0 for key in cell])
        rows = np.delete(order, np.flatnonzero(repeats) + 1)
        # Cells at one time keep the file's order, in which a live tracker would meet them.
        kept = self.frame[rows[np.lexsort((rows, time_s[rows], device[rows]))]]
        by_device = np.argsort(device, kind="stable")
        counts = {
            "no time, or a clock not yet set": len(self.frame) - len(order),
            OUT_OF_ORDER: int(((np.diff(time_s[by_device]) < 0) & (np.diff(device[by_device]) == 0)).sum()),
            "repeats a cell at the same time (strongest kept)": int(repeats.sum()),
        }
        return BeamRows(kept, self.format, self.dropped + Counter(counts), self.zone_fault)

    def to_log(self) -> ReportLog:
        """The rows of each device, once they are tidy."""
        names = ("time_s", "pci", "ssb", "arfcn", "lat", "lon", "rsrp_dbm")
        reports = Reports.of(**{name: self.frame[name].to_numpy() for name in names})
        starts = np.append(0, np.flatnonzero(np.diff(self.frame["device"].to_physical().to_numpy())) + 1).tolist()
        devices = {
            self.frame["device"][start]: reports[start:stop] for start, stop in pairwise([*starts, len(self.frame)])
        }
        return ReportLog(dict(sorted(devices.items())), self.dropped)


def modem_time_s(clock_s: float) -> float | None:
    """UTC from a modem's clock, which keeps GPS time. None until the network has set it: it starts in 1980."""
    return clock_s - GPS_AHEAD_OF_UTC_S if clock_s > _BEFORE_5G_S else None


def modem_frame(path: Path, beams: Iterable[tuple[float | None, Beam]]) -> pl.DataFrame:
    """The rows of a modem's log, which is one device with no positions."""
    schema = {"time_s": pl.Float64, "pci": pl.Int32, "ssb": pl.Int32, "arfcn": pl.Int32, "rsrp_dbm": pl.Float32}
    frame = gather(path, {**schema, "serving": pl.Boolean}, ((time_s, *beam) for time_s, beam in beams))
    nowhere = pl.lit(float("nan"))
    return frame.with_columns(device=pl.lit(file_stem(path), pl.Categorical), lat=nowhere, lon=nowhere)


def measured_dbm(*choices: Iterable[float]) -> float | None:
    """The highest power in the first choice that has one. Modems write about 0 for "not measured"."""
    for powers_dbm in choices:
        if measured := [power_dbm for power_dbm in powers_dbm if -200 < power_dbm < -1]:
            return max(measured)
    return None


def strongest_beam(
    pci: int, arfcn: int, beams: Iterable[tuple[int, float | None]], serving: bool, dropped: Counter[str]
) -> list[Beam]:
    """A cell's report from its (SSB, power) pairs, or else nothing and a count in `dropped`."""
    measured = [(power_dbm, ssb) for ssb, power_dbm in beams if power_dbm is not None and 0 <= ssb < SSB_COUNT]
    if not 0 <= pci <= MAX_PCI or not measured:
        dropped["no measured beam" if 0 <= pci <= MAX_PCI else "no PCI"] += 1
        return []
    power_dbm, ssb = max(measured, key=lambda beam: beam[0])
    return [Beam(pci, ssb, arfcn if 0 < arfcn <= MAX_ARFCN else NO_ARFCN, power_dbm, serving)]
