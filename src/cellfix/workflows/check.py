"""Can this log work? What it holds, and what the cell sheet and beam map lack for it."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from cellfix.formats.logs import read_log_rows
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.site.cells import read_cells
from cellfix.maps.map import BeamMap
from cellfix.maps.reports import MMWAVE_MIN_ARFCN, NR
from cellfix.site.cells import NO_ARFCN, Cells
from cellfix.storage import PathLike
from cellfix.workflows.overlap import require_unswapped

GAP_S = 5.0
_LARGE_SHARE = 0.2  # of reports, past which a loss is worth a warning


@dataclass
class LogCheck:
    """What `cellfix check` prints. A field is None if the file that would tell was not given."""

    format: str
    devices: int
    reports: int  # of the serving cell; in a table, every row counts as such
    neighbour_reports: int
    pcis: list[int]  # of the serving cells
    beams: list[int]
    duration_s: float  # summed over devices
    rate_hz: float | None  # report times per second, outside gaps
    gaps: int  # pauses longer than GAP_S
    longest_gap_s: float  # the longest time between reports
    mmwave_share: float | None  # of the reports with an ARFCN
    position_share: float  # of reports that carry the log's own position
    zone_known: bool
    dropped: dict[str, int]
    cells_dropped: dict[str, int] | None = None
    missing_pcis: list[int] | None = None
    missing_beams: list[int] | None = None
    other_band_reports: int | None = None
    usable_reports: int = 0
    warnings: list[str] = field(default_factory=list)


def check_log(
    log: PathLike,
    cells: PathLike | None = None,
    beam_map: PathLike | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> LogCheck:
    """Describe a beam log. It needs no zone, because it reports no time of day."""
    rows = read_log_rows(log, options)
    frame = rows.frame
    serving, arfcn = frame.filter("serving"), frame.filter(rat=NR)["arfcn"].to_numpy()
    serving = serving.filter(pl.col("rat") == pl.col("rat").min())  # beside an NR cell, an LTE one is only its anchor
    steps_s = frame.select(pl.col("time_s").diff().over("device")).to_series().drop_nulls().to_numpy()
    running_s = steps_s[(steps_s > 0) & (steps_s <= GAP_S)]
    result = LogCheck(
        format=rows.format,
        devices=frame["device"].n_unique(),
        reports=len(serving),
        neighbour_reports=len(frame) - len(serving),
        pcis=serving.filter(pl.col("pci") >= 0)["pci"].unique().sort().to_list(),
        beams=frame.filter(pl.col("ssb") >= 0)["ssb"].unique().sort().to_list(),
        duration_s=round(float(steps_s.sum()), 3),
        rate_hz=round(1 / float(running_s.mean()), 3) if len(running_s) else None,
        gaps=int((steps_s > GAP_S).sum()),
        longest_gap_s=round(float(steps_s.max(initial=0)), 3),
        mmwave_share=float(np.mean(arfcn[arfcn != NO_ARFCN] >= MMWAVE_MIN_ARFCN)) if (arfcn > 0).any() else None,
        position_share=float(frame["lat"].is_not_nan().to_numpy().mean()),
        zone_known=rows.zone_fault is None,
        dropped=dict(rows.dropped.most_common()),
    )
    sheet = None
    if cells is not None:
        sheet = read_cells(cells, options)
        require_unswapped(str(log), frame["lat"], frame["lon"], str(cells), sheet.lat, sheet.lon)
        result.cells_dropped = dict(sheet.dropped.most_common())
    _match(result, frame.filter(pl.col("ssb") >= 0) if sheet or beam_map else frame, sheet, beam_map)
    result.warnings = _warnings(result, options)
    return result


def _match(result: LogCheck, frame: pl.DataFrame, sheet: Cells | None, default_map: PathLike | None) -> None:
    """Count the reports that have a cell in the sheet and a beam in that cell's map."""
    maps: dict[str, BeamMap] = {}
    missing_pcis, missing_beams, fates = set(), set(), Counter[str]()
    for pci, arfcn, beams in frame.group_by("pci", "arfcn").agg("ssb").iter_rows():
        ssb = np.array(beams)
        own_maps = {""} if sheet is None else {sheet.beam_map[row] for row in sheet.candidates(pci, arfcn)}
        if not own_maps:
            missing_pcis.add(pci)
            continue
        paths = [own or str(default_map or "") for own in own_maps]
        if not all(paths):
            fates["usable"] += len(ssb)
            continue
        maps |= {path: BeamMap.load(path) for path in paths if path not in maps}
        in_band = [maps[path] for path in paths if maps[path].accepts(np.array([arfcn]))[0]]
        if not in_band:
            fates["other band"] += len(ssb)
            continue
        seen = np.any([each.seen for each in in_band], axis=0)[ssb]
        missing_beams.update(ssb[~seen].tolist())
        fates["usable"] += int(seen.sum())
    result.usable_reports = fates["usable"]
    if sheet is not None:
        result.missing_pcis = sorted(missing_pcis)
    if maps:
        result.missing_beams, result.other_band_reports = sorted(missing_beams), fates["other band"]


def _warnings(result: LogCheck, options: ReadOptions) -> list[str]:
    total = result.reports + result.neighbour_reports
    warnings = {
        "No report can be used: check that the cell sheet and the beam map are for this network and band.": (
            result.usable_reports == 0
        ),
        f"Only {result.usable_reports / total:.0%} of the reports have both a listed cell and a surveyed beam.": (
            0 < result.usable_reports < (1 - _LARGE_SHARE) * total
        ),
        "Most reports are below 24 GHz, where a cell has at most 8 wide beams: expect a coarse track.": (
            result.mmwave_share is not None and result.mmwave_share < 0.5
        ),
        "The log has one cell and one beam throughout, which says little about any movement.": (
            len(result.pcis) == len(result.beams) == 1 and not result.neighbour_reports
        ),
        "The log has no positions for --own-positions to use.": options.own_positions and not result.position_share,
        "The times state no zone: tracking needs --zone.": not result.zone_known,
    }
    return [warning for warning, applies in warnings.items() if applies]
