"""Can this log work? What it holds, and what the cell sheet and beam map lack for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from cellfix.errors import InputError
from cellfix.formats.gnss import read_fixes
from cellfix.formats.logs import read_log_rows
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.tables.reader import Source, source_path
from cellfix.maps.map import BeamMap
from cellfix.maps.radio.map import RadioMap
from cellfix.maps.radio.transmitters import Transmitters
from cellfix.maps.reports import MMWAVE_MIN_ARFCN, NR, ReportLog, Reports, strongest_beams
from cellfix.site.cells import FARTHEST_CELL_M, NO_ARFCN, Cells
from cellfix.site.frame import bearing_and_distance
from cellfix.storage import PathLike
from cellfix.tracking.world import World
from cellfix.workflows.inputs import load_site
from cellfix.workflows.overlap import require_unswapped

GAP_S = 5.0
_TRIAL_DEVICES, _TRIAL_REPORTS = 8, 300
_FINDING_DEVICES, _FINDING_S = 4, 600.0
_LARGE_SHARE = 0.2  # of reports, past which a loss is worth a warning


@dataclass
class LogCheck:
    """What `cellfix check` prints. A field is None if the file that would tell was not given."""

    format: str
    devices: int
    reports: int  # of the serving cell; every row of a table that does not say
    neighbour_reports: int  # of all other cells and carriers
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
    surveyed_reports: int | None = None  # of transmitters that a radio map knows
    usable_reports: int = 0
    findings: list[dict] = field(default_factory=list)  # each a device, and the fields of a Finding
    warnings: list[str] = field(default_factory=list)


def check_log(
    log: Source,
    cells: Source | None = None,
    beam_map: PathLike | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    fixes: Sequence[Source] = (),
) -> LogCheck:
    """Describe a log. It needs no zone, because it reports no time of day."""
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
    sheet, loaded_map = load_site(cells, None, None, options)[0], BeamMap.load(beam_map) if beam_map else None
    if sheet is not None:
        require_unswapped(str(source_path(log)), frame["lat"], frame["lon"], "the cell sheet", sheet.lat, sheet.lon)
        result.cells_dropped = dict(sheet.dropped.most_common())
    reports, result.usable_reports = rows.to_log(), len(frame)
    has_map = loaded_map is not None or (sheet is not None and any(sheet.beam_map))
    offered, radio = len(frame), loaded_map.radio if loaded_map else None
    if (sheet is not None or has_map) and not (radio and (sheet is None or not (loaded_map and loaded_map.has_angles))):
        offered = _match_beams(result, reports, sheet, loaded_map)
    if radio:
        offered, result.surveyed_reports = len(frame), _count_surveyed(reports, radio)
        result.usable_reports = max(result.surveyed_reports, result.usable_reports * (result.missing_beams is not None))
    result.warnings = _warnings(result, offered, options) + (
        _trial(reports, sheet, loaded_map, options) if has_map else []
    )
    if has_map:
        try:
            result.findings = _findings(reports, sheet, loaded_map, fixes, options)
        except InputError as fault:
            result.warnings += [f"A trial with the fixes failed: {fault}."] * bool(fixes)
    if sheet is not None and (distance_m := _distance_to_cells_m(frame, sheet)) > FARTHEST_CELL_M:
        result.warnings.insert(0, f"The log's positions are {distance_m / 1e3:,.1f} km from the sheet's nearest cell.")
    return result


def _distance_to_cells_m(frame: pl.DataFrame, sheet: Cells) -> float:
    places = frame.select("lat", "lon").drop_nans()
    some = places.gather_every(len(places) // 20 + 1).rows()
    return min((bearing_and_distance(lat, lon, sheet.lat, sheet.lon)[1].min() for lat, lon in some), default=0.0)


def _match_beams(result: LogCheck, log: ReportLog, sheet: Cells | None, beam_map: BeamMap | None) -> int:
    """Count the beams that have a cell in the sheet and a place in its map. Returns how many there are in all."""
    beams = Reports.merged([strongest_beams(reports) for reports in log.devices.values()])
    world = World.of(sheet, beam_map) if sheet is not None and (beam_map or any(sheet.beam_map)) else None
    missing_pcis, missing_beams, usable, other_band = set(), set(), 0, 0
    groups = pl.DataFrame({"pci": beams.pci, "arfcn": beams.arfcn, "ssb": beams.ssb}).group_by("pci", "arfcn")
    for pci, arfcn, heard in groups.agg("ssb").iter_rows():
        if sheet is not None and not len(sheet.candidates(pci, arfcn)):
            missing_pcis.add(pci)
        elif not (world or beam_map):
            usable += len(heard)
        elif maps := _maps_for(pci, arfcn, world, beam_map):
            seen = np.any([each.seen for each in maps], axis=0)[heard]
            missing_beams.update(np.array(heard)[~seen].tolist())
            usable += int(seen.sum())
        else:
            other_band += len(heard)
    result.usable_reports = usable
    if sheet is not None:
        result.missing_pcis = sorted(missing_pcis)
    if world or beam_map:
        result.missing_beams, result.other_band_reports = sorted(missing_beams), other_band
    return len(beams)


def _count_surveyed(log: ReportLog, radio: RadioMap) -> int:
    named = Transmitters.of(list(log.devices.values()))
    known = np.array([bool(radio.transmitters.match(tuple(name)).candidates) for name in named.rows.tolist()])
    return sum(int(known[named.numbers(reports)].sum()) for reports in log.devices.values())


def _maps_for(pci: int, arfcn: int, world: World | None, beam_map: BeamMap | None) -> list[BeamMap]:
    if world:
        return [world.map_of(row) for row in world.candidates(pci, arfcn)[0]]
    return [beam_map] if beam_map and beam_map.accepts(arfcn) else []


def _trial(log: ReportLog, sheet: Cells | None, beam_map: BeamMap | None, options: ReadOptions) -> list[str]:
    """Track the start, middle and end of some devices, so that what `track` refuses is never approved here."""
    from cellfix.workflows.track import track  # only a trial needs Numba

    devices = {}
    for name in list(log.devices)[:: len(log.devices) // _TRIAL_DEVICES + 1]:
        count = len(log.devices[name])
        rows = np.add.outer(np.linspace(0, max(count - _TRIAL_REPORTS, 0), 3, dtype=int), np.arange(_TRIAL_REPORTS))
        devices[name] = log.devices[name][np.unique(rows[rows < count])]
    options = replace(
        options, own_positions=options.own_positions and any(np.isfinite(each.lat).any() for each in devices.values())
    )
    try:
        causes = list(track(ReportLog(devices), sheet, beam_map, options=options).failed.values())
    except InputError as fault:
        causes = str(fault).splitlines()
    return [f"A trial of tracking failed: {cause}." for cause in causes[:3]]


def _findings(
    log: ReportLog, sheet: Cells | None, beam_map: BeamMap | None, fixes: Sequence[Source], options: ReadOptions
) -> list[dict]:
    """What tracking finds wrong in the first minutes of a few devices."""
    from cellfix.workflows.track import track

    some = list(log.devices.items())[:: len(log.devices) // (_FINDING_DEVICES + 1) + 1]
    devices = {name: reports[reports.time_s < reports.time_s[0] + _FINDING_S] for name, reports in some}
    sources = []
    for source in fixes:
        given = read_fixes(source, options)
        theirs = {name: each for name, each in given.assigned_to(log.devices).items() if name in devices}
        theirs = {name: each[each.time_s < devices[name].time_s[0] + _FINDING_S] for name, each in theirs.items()}
        sources += (
            [replace(given, devices=kept)] if (kept := {name: each for name, each in theirs.items() if each}) else []
        )
    found = track(ReportLog(devices), sheet, beam_map, fixes=sources, options=options).findings
    return [{"device": name, **finding._asdict()} for name, findings in found.items() for finding in findings]


def _warnings(result: LogCheck, offered: int, options: ReadOptions) -> list[str]:
    usable = result.usable_reports / max(offered, 1)
    warnings = {
        "No report can be used: check that the cell sheet and the beam map are for this network and band.": (
            result.usable_reports == 0
        ),
        f"Only {usable:.0%} of the reports are of a known cell and a surveyed beam.": (0 < usable < 1 - _LARGE_SHARE),
        "Most reports are below 24 GHz, where a cell has at most 8 wide beams: angles will be coarse.": (
            result.surveyed_reports is None
            and bool(result.beams)
            and result.mmwave_share is not None
            and result.mmwave_share < 0.5
        ),
        "The log has one cell and one beam throughout, which says little about any movement.": (
            len(result.pcis) == len(result.beams) == 1 and not result.neighbour_reports
        ),
        "The log has no positions for --own-positions to use.": options.own_positions and not result.position_share,
        "The times state no zone: tracking needs --zone.": not result.zone_known,
    }
    return [warning for warning, applies in warnings.items() if applies]
