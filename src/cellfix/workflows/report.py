"""Writing the HTML report."""

from typing import Any

from cellfix.errors import InputError
from cellfix.evaluation.report_data import samples_data, track_data
from cellfix.evaluation.report_page import render_page
from cellfix.formats.csi.local_positions import has_local_positions, read_local_positions
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.outputs import REPORT
from cellfix.formats.site.buildings import read_buildings
from cellfix.formats.site.cells import read_cells
from cellfix.formats.tables.reader import Source, source_path
from cellfix.formats.tracks import read_track
from cellfix.site.buildings import Buildings
from cellfix.site.cells import Cells
from cellfix.storage import PathLike, check_output, replacing
from cellfix.tracking.fixes import FixLog
from cellfix.tracking.track import Track
from cellfix.workflows.evaluate import read_beside, read_samples
from cellfix.workflows.overlap import require_unswapped


def write_report(
    track: Track,
    output: PathLike,
    *,
    truth: FixLog | None = None,
    gnss: FixLog | None = None,
    cells: Cells | None = None,
    buildings: Buildings | None = None,
    title: str = "Track",
) -> None:
    """Write a track's report: one page that needs no network."""
    if track.table["lat"].is_null().all():
        raise InputError(f"{title}: the track has no position to draw")
    _write_page(output, title, track_data(track, truth, gnss, cells, buildings))


def report_files(
    track: Source,
    output: PathLike,
    *,
    truth: Source | None = None,
    gnss: Source | None = None,
    cells: Source | None = None,
    buildings: PathLike | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> None:
    """Write the report of a track file; or the error map of CSI fixes, if all the files given are in x_m and y_m."""
    check_output(
        output, *map(source_path, (each for each in (track, truth, gnss, cells, buildings) if each is not None))
    )
    title, positions = source_path(track).name, [each for each in (track, truth) if each is not None]
    if gnss is cells is buildings is None and all(has_local_positions(each, options) for each in positions):
        samples = (
            (*read_local_positions(track, options)[:2], None) if truth is None else read_samples(track, truth, options)
        )
        _write_page(output, title, samples_data(*samples))
        return
    result = read_track(track, options)
    sheet = read_cells(cells, options) if cells is not None else None
    if sheet:
        require_unswapped(title, result.table["lat"], result.table["lon"], "the cell sheet", sheet.lat, sheet.lon)
    write_report(
        result,
        output,
        truth=read_beside(result, track, truth, options) if truth is not None else None,
        gnss=read_beside(result, track, gnss, options) if gnss is not None else None,
        cells=sheet,
        buildings=read_buildings(buildings) if buildings else None,
        title=title,
    )


def _write_page(output: PathLike, title: str, data: dict[str, Any]) -> None:
    REPORT.check_name(output)
    with replacing(output) as temporary:
        temporary.write_text(render_page(title, data), encoding="utf-8")
