"""Writing the HTML report."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from cellfix.errors import InputError
from cellfix.evaluation.page.packing import Data
from cellfix.evaluation.page.render import OPENSTREETMAP, StreetMap, render_page
from cellfix.evaluation.page.samples import samples_data
from cellfix.evaluation.page.surroundings import site_plan, surroundings
from cellfix.evaluation.page.track import track_data
from cellfix.formats.csi.local_positions import has_local_positions, is_local_track, read_local_positions
from cellfix.formats.csi.local_tracks import SITE_FRAME, LocalFixLog, in_site_degrees
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.outputs import MAP, REPORT
from cellfix.formats.tables.reader import Source, source_path
from cellfix.formats.tracks import read_track
from cellfix.maps.map import BeamMap
from cellfix.site.buildings import Buildings
from cellfix.site.cells import Cells
from cellfix.site.stations import Site, read_site
from cellfix.storage import PathLike, check_output, replacing
from cellfix.tracking.fixes import FixLog
from cellfix.tracking.track import Track
from cellfix.workflows.coverage import with_coverage
from cellfix.workflows.evaluate import read_beside, read_samples
from cellfix.workflows.inputs import as_list, load_site
from cellfix.workflows.overlap import require_unswapped


def write_report(
    track: Track,
    output: PathLike,
    *,
    truth: FixLog | None = None,
    gnss: FixLog | None = None,
    cells: Cells | None = None,
    buildings: Buildings | None = None,
    site: Site | None = None,
    title: str = "Track",
    street_map: StreetMap = OPENSTREETMAP,
) -> None:
    """Write a track's report, with its findings and any coverage columns: one page that needs no network."""
    if local := "x_m" in track.table:
        if not all(isinstance(each, LocalFixLog) for each in (truth, gnss) if each is not None):
            raise InputError(f"{title}: the track is in a site's own metres, and its truth or fixes are in degrees")
        track = replace(track, table=in_site_degrees(track).table.with_columns(track.table["z_m"]))
    _write_page(output, title, _track(title, track, local, truth, gnss, cells, buildings, site), street_map)


def write_map_report(
    beam_map: BeamMap,
    output: PathLike,
    *,
    cells: Cells | None = None,
    buildings: Buildings | None = None,
    title: str = "Map",
    street_map: StreetMap = OPENSTREETMAP,
) -> None:
    """Write a map's report: the surveyed ground, each transmitter's power, and the accuracy to expect."""
    from cellfix.evaluation.page.survey import survey_data  # it loads Numba

    data, squares = survey_data(beam_map)
    lat, lon = (cells.lat, cells.lon) if cells and squares.is_empty() else (squares["y"], squares["x"])
    _write_page(output, title, data | surroundings(lat, lon, cells, buildings), street_map)


def report_files(
    track: Source,
    output: PathLike,
    *,
    truth: Source | None = None,
    gnss: Source | None = None,
    logs: Source | Sequence[Source] = (),
    log_offset_s: float = 0.0,
    cells: Source | None = None,
    buildings: PathLike | None = None,
    site: PathLike | None = None,
    street_map: StreetMap = OPENSTREETMAP,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> None:
    """Write the report of a track, of a map, or of CSI fixes if all the files given are in x_m and y_m.

    `log_offset_s` is the time offset with which the logs were tracked.
    """
    log_list, path = as_list(logs), source_path(track)
    inputs = (track, truth, gnss, cells, buildings, site, *log_list)
    check_output(output, *(source_path(each) for each in inputs if each is not None))
    REPORT.check_name(output)
    sheet, _, footprints = load_site(cells, None, buildings, options)
    if MAP.is_at(path) or path.suffix.lower() in MAP.suffixes:
        if log_list or any(each is not None for each in (truth, gnss, site)):
            raise InputError(f"{path}: it is a map, and --truth, --gnss, --log and --site go with a track")
        beam_map = BeamMap.load(path)
        write_map_report(beam_map, output, cells=sheet, buildings=footprints, title=path.name, street_map=street_map)
        return
    hall, local = _read_site(site), is_local_track(track, options)
    in_metres = all(has_local_positions(each, options) for each in (track, truth) if each is not None)
    if in_metres and not local and not log_list and gnss is cells is buildings is None:
        _write_page(output, path.name, _with_site(_samples(track, truth, options), hall), street_map)
        return
    result = read_track(track, options, local=local)
    if sheet and not local:
        require_unswapped(path.name, result.table["lat"], result.table["lon"], "the cell sheet", sheet.lat, sheet.lon)
    if log_list:
        log_options = replace(options, time_offset_s=options.time_offset_s + log_offset_s)
        try:
            result = with_coverage(result, log_list, log_options)
        except InputError as fault:  # here --time-offset would move the track too
            raise InputError(str(fault).replace("--time-offset", "--log-offset")) from None
    beside = partial(read_beside, result, track, options=options, local=local)
    true_fixes, fixes = (None if each is None else beside(each) for each in (truth, gnss))
    data = _track(path.name, result, local, true_fixes, fixes, sheet, footprints, hall)
    _write_page(output, path.name, data, street_map)


def _track(
    name: str,
    track: Track,
    local: bool,
    truth: FixLog | None,
    gnss: FixLog | None,
    cells: Cells | None,
    buildings: Buildings | None,
    site: Site | None,
) -> Data:
    """With `local`, the degrees are those of SITE_FRAME."""
    table = track.table.fill_nan(None)
    if not table["lat"].count():
        raise InputError(f"{name}: the track has no position to draw")
    if local and (cells or buildings):
        raise InputError(f"{name}: the track is in a site's own metres; draw its surroundings with --site")
    data = track_data(replace(track, table=table), truth, gnss, SITE_FRAME if local else None)
    return _with_site(data | surroundings(table["lat"], table["lon"], cells, buildings), site)


def _samples(fixes: Source, truth: Source | None, options: ReadOptions) -> Data:
    found = read_local_positions(fixes, options)
    time_s = np.full(len(found.device), np.nan) if found.time_s is None else found.time_s + options.time_offset_s
    texts = {name: pl.Series(getattr(found, name), dtype=pl.String) for name in ("device", "status", "reason")}
    table = pl.DataFrame(dict(zip("xyz", found.position_m.T, strict=True)) | {"radius": found.radius95_m, "t": time_s})
    return samples_data(table.with_columns(**texts), None if truth is None else read_samples(fixes, truth, options)[2])


def _read_site(path: PathLike | None) -> Site | None:
    from cellfix.csi.shipped import site_file

    return None if path is None else read_site(site_file(path))


def _with_site(data: Data, site: Site | None) -> Data:
    if site is None:
        return data
    from cellfix.formats.site.floor_plans import floor_plan

    if data["geographic"] and site.origin is None:
        raise InputError("the track is in degrees, so the site file needs an origin for its plan to go under it")
    plan = site_plan(*floor_plan(site), site.origin.frame if data["geographic"] and site.origin else None)
    return data | plan | {"panels": data.get("panels", []) + plan["panels"]}


def _write_page(output: PathLike, title: str, data: Data, street_map: StreetMap) -> None:
    REPORT.check_name(output)
    with replacing(output) as temporary:
        temporary.write_text(render_page(title, data, street_map), encoding="utf-8")
