"""Logs with positions to a map: a radio map, beams by angle, or both."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cellfix.errors import InputError
from cellfix.maps.drive_test import Calibration, map_from_log
from cellfix.maps.editing import with_earlier_angles, without_places
from cellfix.maps.map import BeamMap
from cellfix.maps.radio.learning import study_survey
from cellfix.maps.radio.map import RadioMap
from cellfix.maps.radio.scans import Recording
from cellfix.maps.reports import strongest_beams
from cellfix.site.cells import Cells
from cellfix.workflows.executor import run_jobs
from cellfix.workflows.held_out import with_own_radius
from cellfix.workflows.overlap import require_unswapped
from cellfix.workflows.radio_accuracy import with_accuracy

_NOTABLE_OFFSET_DB = 3.0


def calibrate_recordings(
    recordings: Sequence[Recording],
    source: str,
    sheet: Cells | None,
    earlier: BeamMap | None,
    arfcn: int,
    routes: bool,
    cluster: str | None,
) -> Calibration:
    """With a sheet, beams give a table by angle, and only a log with powers adds a radio map."""
    has_powers = any(not np.isnan(each.reports.rsrp_dbm).all() for each in recordings)
    wants_radio = sheet is None or has_powers or bool(earlier and earlier.radio)
    angles, skipped, notes = None, Counter[str](), list[str]()
    if sheet is not None:
        require_unswapped(source, recordings[0].lat, recordings[0].lon, "the cell sheet", sheet.lat, sheet.lon)
        try:
            angles = _angles(recordings, source, sheet, earlier, arfcn)
        except InputError as fault:
            if not wants_radio and any((each.reports.ssb >= 0).any() for each in recordings):
                raise
            notes.append(f"The cell sheet added nothing, so beyond surveyed ground there are no bearings: {fault}")
    beam_map = angles.beam_map if angles else earlier
    if wants_radio or not angles:
        try:
            radio = _radio(recordings, source, earlier.radio if earlier else None, routes, cluster, skipped, notes)
        except InputError as fault:
            if not angles or (earlier and earlier.radio):
                raise
            notes.append(f"The powers added nothing: {fault}")
        else:
            summary = f"{radio.transmitters.count:,} transmitters at {len(radio.local.place):,} places"
            with_angles = beam_map is not None and beam_map.has_angles
            beam_map = (
                replace(beam_map, radio=radio) if beam_map and with_angles else BeamMap.without_angles(radio, summary)
            )
    assert beam_map is not None
    beam_map = beam_map if routes else without_places(beam_map, sheet)
    return Calibration(
        beam_map, angles.contradictions if angles else [], (angles.skipped if angles else Counter()) | skipped, notes
    )


def _angles(
    recordings: Sequence[Recording], source: str, sheet: Cells, earlier: BeamMap | None, arfcn: int
) -> Calibration:
    devices = [beams for each in recordings if len(beams := strongest_beams(each.reports))]
    if not devices:
        raise InputError(f"{source}: it has no NR reports with an SSB index")
    adds = earlier is not None and earlier.has_angles
    result = map_from_log(devices, sheet, source, earlier.arfcn if earlier and adds else arfcn)
    band = result.beam_map.arfcn
    beam_map = with_own_radius(
        result.beam_map, devices, sheet, lambda kept: map_from_log(kept, sheet, source, band).beam_map
    )
    return replace(
        result, beam_map=with_earlier_angles(beam_map, earlier, devices, sheet) if earlier and adds else beam_map
    )


def _radio(
    recordings: Sequence[Recording],
    source: str,
    earlier: RadioMap | None,
    routes: bool,
    cluster: str | None,
    skipped: Counter[str],
    notes: list[str],
) -> RadioMap:
    study = study_survey(recordings, earlier, source, skipped)
    if earlier and routes and not len(earlier.traffic):
        routes = False
        notes.append("The earlier map has no routes, so this one has none either.")
    if study.changed_cells:
        notes.append(f"{study.changed_cells} cells have changed since the earlier map; the new logs replace it there.")
    if (widest_db := np.abs(study.offsets_db).max()) > _NOTABLE_OFFSET_DB:
        notes.append(
            f"The logs' receivers differ by up to {widest_db:.0f} dB from the map's level, which is allowed for."
        )
    radio = with_accuracy(study.map_of(study.survey, routes, partial(run_jobs, cluster=cluster)), study, recordings)
    if earlier and earlier.held_out_passes > radio.held_out_passes:  # a few new passes say less than the many before
        radio = replace(radio, live=earlier.live, smoothed=earlier.smoothed, held_out_passes=earlier.held_out_passes)
    return radio
