"""A radio map from recordings with positions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cellfix.errors import InputError
from cellfix.maps.radio.agreement import outdate_changes, receiver_offsets_db
from cellfix.maps.radio.layer import tallies_of
from cellfix.maps.radio.map import MAX_REACH_M, RadioMap
from cellfix.maps.radio.scans import Recording, gather_scans
from cellfix.maps.radio.survey import NOTHING_EARLIER, Earlier, Survey
from cellfix.maps.radio.tally import RunJobs, in_turn, regional_layer
from cellfix.maps.radio.transmitters import Transmitters
from cellfix.maps.radio.validation import CrossValidation, Scales
from cellfix.site.frame import Floats, LocalFrame

LEAST_SCANS = 20
_LEAST_TRAVEL_M = 5.0
_NOTABLE_OFFSET_DB = 1.5  # past which the scales are chosen again


@dataclass(frozen=True, eq=False)
class Study:
    """A survey whose parts agree, with the scales that cross-validation gave it."""

    survey: Survey
    frame: LocalFrame
    validation: CrossValidation
    scales: Scales
    offsets_db: Floats  # by recording
    changed_cells: int  # since the earlier map

    def map_of(self, survey: Survey, routes: bool, run: RunJobs = in_turn) -> RadioMap:
        """A map of the survey or a part of it. It has no accuracy yet."""
        spacing_m, smoothing, regional_smoothing, fading = self.scales
        if not routes:
            smoothing = smoothing._replace(opposed_weight=1.0, lag_m=0.0)
        local, traffic = survey.tallied(spacing_m, routes, run)
        layers = local, regional_layer(local)[0], smoothing, regional_smoothing
        return RadioMap(self.frame, survey.transmitters, *layers, fading, traffic)


def study_survey(
    recordings: Sequence[Recording], earlier: RadioMap | None, source: str, skipped: Counter[str]
) -> Study:
    """Place the scans, level the receivers, outdate what has changed, and choose the scales."""
    lat, lon = (
        np.concatenate([getattr(each, name)[:: len(each.lat) // 100 + 1] for each in recordings])
        for name in ("lat", "lon")
    )
    if not len(lat):
        raise InputError(f"{source}: no report has a position; the log needs lat and lon columns, or give --fixes")
    middle = np.argsort(lat)[len(lat) // 2]
    frame = earlier.frame if earlier else LocalFrame(round(float(lat[middle]), 2), round(float(lon[middle]), 2))
    if not earlier and max(np.ptp(frame.to_local(lat, lon), axis=1)) < _LEAST_TRAVEL_M:
        raise InputError(f"{source}: its positions never change; survey by walking or driving with GNSS on")
    named = Transmitters.of([each.reports for each in recordings])
    scans = gather_scans(recordings, frame, named, skipped)
    if scans is None or len(scans) < LEAST_SCANS:
        raise InputError(
            f"{source}: a map needs at least {LEAST_SCANS} scans with a position, and it has {len(scans or ())}"
        )
    placed = np.bincount(np.concatenate([scans.transmitter, scans.carrier]), minlength=len(named)) > 0
    transmitters, number = Transmitters(named.rows[placed]), np.zeros(len(named), np.int32)
    transmitters = Transmitters.of([], transmitters, *([earlier.transmitters] if earlier else []))
    number[placed] = transmitters.numbers(Transmitters(named.rows[placed]))
    scans = scans.renumbered(number)
    survey = Survey(scans, transmitters, _renumbered(earlier, transmitters) if earlier else NOTHING_EARLIER)
    if (reach_m := float(np.abs(survey.place_m).max())) > MAX_REACH_M:
        raise InputError(
            f"{source}: it reaches {reach_m / 1e3:,.0f} km from the map's middle, and the limit is "
            f"{MAX_REACH_M / 1e3:,.0f} km; make a map of each region"
        )

    if earlier:
        offsets_db = receiver_offsets_db(survey, spacing_m := earlier.local.spacing_m)
        survey = replace(survey, scans=scans.levelled(offsets_db))
        survey, changed = outdate_changes(survey, spacing_m, earlier.smoothing.noise_db)
        validation = CrossValidation(survey.sample())
        kept = Scales(spacing_m, earlier.smoothing, earlier.regional_smoothing, earlier.fading)
        # Where the network has changed, the new passes cannot be predicted, whatever the scales.
        scales = (
            validation.choose_scales(spacing_m)
            if validation.by_pass and not (changed or earlier.held_out_passes)
            else kept
        )
        return Study(survey, frame, validation, scales, offsets_db, changed)
    scales = CrossValidation(survey.sample()).choose_scales()
    offsets_db = receiver_offsets_db(survey, scales.spacing_m)
    survey = replace(survey, scans=scans.levelled(offsets_db))
    validation = CrossValidation(survey.sample())
    if np.abs(offsets_db).max() > _NOTABLE_OFFSET_DB:
        scales = validation.choose_scales()
    return Study(survey, frame, validation, scales, offsets_db, 0)


def _renumbered(earlier: RadioMap, transmitters: Transmitters) -> Earlier:
    tallies = tallies_of(earlier.local)
    tallies = tallies._replace(transmitter=transmitters.numbers(earlier.transmitters)[tallies.transmitter])
    return Earlier(earlier.local.place, tallies, earlier.traffic)
