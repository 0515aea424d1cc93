"""Surveys, or logs with positions, to a beam map."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from cellfix.errors import InputError
from cellfix.formats.gnss import read_fixes
from cellfix.formats.logs import read_log, read_log_rows
from cellfix.formats.options import DEFAULT_OPTIONS, ReadOptions
from cellfix.formats.site.surveys import is_survey, read_surveys
from cellfix.formats.tables.reader import Source, source_path
from cellfix.maps.drive_test import Calibration
from cellfix.maps.map import BeamMap
from cellfix.maps.protractor import Comparison, compare_surveys, map_from_surveys
from cellfix.maps.reports import ReportLog
from cellfix.maps.survey import Survey
from cellfix.site.cells import NO_ARFCN, Cells
from cellfix.storage import PathLike
from cellfix.tracking.fixes import FixLog
from cellfix.workflows.inputs import as_list, load_site


def calibrate(
    surveys: Source | ReportLog | Sequence[Source | ReportLog],
    cells: Source | Cells | None = None,
    *,
    fixes: Source | FixLog | Sequence[Source | FixLog] = (),
    from_map: PathLike | BeamMap | None = None,
    arfcn: int = NO_ARFCN,
    routes: bool = True,
    options: ReadOptions = DEFAULT_OPTIONS,
    cluster: str | None = None,
) -> Calibration:
    """Make a map from logs with positions, their own or in `fixes`; or from protractor surveys.

    Logs give a radio map, and with `cells` the beams by angle too. `from_map` is an earlier map to add them to.
    `arfcn` names the band of the beams by angle; by default it is the log's commonest, or any mmWave band.
    """
    inputs, fix_list = as_list(surveys), as_list(fixes)
    logs = [each for each in inputs if isinstance(each, ReportLog) or not is_survey(each, options)]
    if not logs:
        if from_map is not None or fix_list:
            raise InputError("--from and --fixes go with logs; to add angle surveys, calibrate on all of them again")
        return Calibration(map_from_surveys(load_surveys(inputs, options), arfcn))
    names = [
        f"log {number + 1}" if isinstance(each, ReportLog) else str(source_path(each))
        for number, each in enumerate(logs)
    ]
    # A map holds no times, so a log's zone matters only beside fixes.
    read = [
        each
        if isinstance(each, ReportLog)
        else read_log(each, options)
        if fix_list
        else read_log_rows(each, options).to_log()
        for each in logs
    ]
    if len(logs) < len(inputs):
        raise InputError(f"{names[0]}: it is a log, and other files are angle surveys; calibrate on one kind")
    # These load Numba, which angle surveys need not wait for.
    from cellfix.workflows.recordings import place_devices
    from cellfix.workflows.survey_logs import calibrate_recordings

    sheet = load_site(cells, None, None, options)[0]
    earlier = from_map if from_map is None or isinstance(from_map, BeamMap) else BeamMap.load(from_map)
    sources = [each if isinstance(each, FixLog) else read_fixes(each, options) for each in fix_list]
    skipped = sum(
        [log.dropped for log in read] + [each.dropped for each in sources], Counter(sheet.dropped if sheet else ())
    )
    recordings = place_devices(list(zip(names, read, strict=True)), sources, skipped)
    if sheet is None:  # only bearings need a position on every report, which is a third of the memory
        recordings = [each._replace(reports=each.reports.unplaced()) for each in recordings]
    del read
    source = ", ".join(names[:3]) + ", ..." * (len(names) > 3)
    result = calibrate_recordings(recordings, source, sheet, earlier, arfcn, routes, cluster)
    return replace(result, skipped=result.skipped + skipped)


def compare(surveys: Source | Sequence[Source], options: ReadOptions = DEFAULT_OPTIONS) -> Comparison:
    """Each surveyed gNB's beams by angle, and the Jensen-Shannon divergences between them and their pool."""
    return compare_surveys(load_surveys(as_list(surveys), options))


def load_surveys(paths: Sequence[Source], options: ReadOptions = DEFAULT_OPTIONS) -> list[Survey]:
    """All the gNBs in the files. Those with one name in several files are told apart by the file's folder and name."""
    found = [(source_path(path), survey) for path in paths for survey in read_surveys(path, options)]
    if not found:
        raise InputError("no survey file was given")
    uses = Counter(survey.name for _, survey in found)
    return [
        replace(survey, name=f"{path.parent.name}/{path.stem}:{survey.name}") if uses[survey.name] > 1 else survey
        for path, survey in found
    ]
