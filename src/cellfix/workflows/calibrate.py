"""Surveys, or logs with positions, to a beam map."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cellfix.errors import InputError
from cellfix.formats.logs import read_log_rows
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.site.surveys import is_survey, read_surveys
from cellfix.maps.drive_test import Calibration, map_from_log
from cellfix.maps.protractor import Comparison, compare_surveys, map_from_surveys
from cellfix.maps.reports import strongest_beams
from cellfix.maps.survey import Survey
from cellfix.site.cells import NO_ARFCN, Cells
from cellfix.storage import PathLike
from cellfix.workflows.inputs import as_list, load_site
from cellfix.workflows.overlap import require_unswapped


def calibrate(
    surveys: PathLike | Sequence[PathLike],
    cells: PathLike | Cells | None = None,
    *,
    arfcn: int = NO_ARFCN,
    routes: bool = True,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> Calibration:
    """Make a beam map from protractor surveys, or from logs with positions and their cells.

    `arfcn` names the map's band; by default it is the log's commonest, or any mmWave band.
    """
    paths = [Path(path) for path in as_list(surveys)]
    logs = [path for path in paths if not is_survey(path, options)]
    if not logs:
        return Calibration(map_from_surveys(load_surveys(paths, options), arfcn))
    # A map holds no times, so a log's zone need not be known.
    read = [read_log_rows(path, options).to_log() for path in logs]
    if len(logs) < len(paths):
        raise InputError(f"{logs[0]}: it is a beam log, and other files are angle surveys; calibrate on one kind")
    if (sheet := load_site(cells, None, None, options)[0]) is None:
        raise InputError(f"{logs[0]}: it is a beam log, not an angle survey, so calibrating needs --cells")
    devices, source = (
        [strongest_beams(reports) for log in read for reports in log.devices.values()],
        ", ".join(path.name for path in logs),
    )
    require_unswapped(source, devices[0].lat, devices[0].lon, "the cell sheet", sheet.lat, sheet.lon)
    from cellfix.workflows.held_out import with_own_radius  # it loads Numba, which angle surveys need not wait for

    result = map_from_log(devices, sheet, source, arfcn)
    beam_map = with_own_radius(
        result.beam_map, devices, sheet, lambda kept: map_from_log(kept, sheet, source, result.beam_map.arfcn).beam_map
    )
    result = replace(result, beam_map=beam_map)
    result.skipped.update(sum((log.dropped for log in read), Counter(sheet.dropped)))
    return result if routes else replace(result, beam_map=replace(result.beam_map, routes=np.empty((0, 3))))


def compare(surveys: PathLike | Sequence[PathLike], options: ReadOptions = DEFAULT_OPTIONS) -> Comparison:
    """Each surveyed gNB's beams by angle, and the Jensen-Shannon divergences between them and their pool."""
    return compare_surveys(load_surveys(as_list(surveys), options))


def load_surveys(paths: Sequence[PathLike], options: ReadOptions = DEFAULT_OPTIONS) -> list[Survey]:
    """All the gNBs in the files. Those with one name in several files are told apart by the file's folder and name."""
    found = [(Path(path), survey) for path in paths for survey in read_surveys(path, options)]
    if not found:
        raise InputError("no survey file was given")
    uses = Counter(survey.name for _, survey in found)
    return [
        replace(survey, name=f"{path.parent.name}/{path.stem}:{survey.name}") if uses[survey.name] > 1 else survey
        for path, survey in found
    ]
