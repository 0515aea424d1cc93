"""Making a survey's parts agree: receivers that read high or low, and an earlier map of a network that has changed."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy import float32 as f32

from cellfix.maps.radio.layer import MEAN, NO_POWER, WEIGHT, points_of
from cellfix.maps.radio.paths import Points
from cellfix.maps.radio.survey import Survey
from cellfix.site.frame import Floats

_SQUARE_SPACINGS = 4  # powers are compared within squares of this side
_AREA_SQUARES = 32  # and a cell is judged within areas of this side, since its PCI may be another's elsewhere
_MOST_COMPARED = 1_500_000  # reports
_ROUNDS = 30
_PRIOR_COMPARISONS = 5.0  # the worth of "this receiver reads as the others do"
_LEAST_SQUARES = 4.0  # in which a cell must be heard, before or now, to be judged
_CHANGED_DETECTION = 0.75  # the share of its hearings that only one of the two surveys has
_CHANGED_NOISES = 2.5  # or the root mean square difference of its powers, in the map's noise
_OUTDATED_WEIGHT = 0.02


def _squares(place_m: Points, side_m: float) -> np.ndarray:
    return (np.floor(place_m.real / side_m).astype(np.int64) << 32) + np.floor(place_m.imag / side_m).astype(np.int64)


def receiver_offsets_db(survey: Survey, spacing_m: float) -> Floats:
    """How far each recording's powers lie above the others' in the same places. An earlier map sets the level."""
    scans, old, side_m = survey.scans, survey.earlier.tallies, _SQUARE_SPACINGS * spacing_m
    recording = np.array([each.recording for each in scans.passes])
    count = int(recording.max()) + 1
    if count == 1 and not len(old.place):
        return np.zeros(1)
    square, every = _squares(survey.place_m, side_m), len(scans.transmitter) // _MOST_COMPARED * 2 + 1
    chosen = scans[square % every == 0]
    scan, old_square = chosen.scan_of_report, _squares(points_of(survey.earlier.place)[0], side_m)[old.place]
    new = {"square": square[square % every == 0][scan], "transmitter": chosen.transmitter, "rsrp_dbm": chosen.rsrp_dbm}
    before = {"square": old_square, "transmitter": old.transmitter, "rsrp_dbm": old.tally[:, MEAN]}
    tables = [
        pl.DataFrame(new | {"recording": recording[chosen.in_pass[scan]]}),
        pl.DataFrame(before).filter(old_square % every == 0).with_columns(recording=pl.lit(count, pl.Int64)),
    ]
    means = (
        pl.concat(tables)
        .filter(pl.col("rsrp_dbm").is_between(NO_POWER + 1, 0))
        .group_by("square", "transmitter", "recording")
        .agg(pl.col("rsrp_dbm").median().cast(pl.Float64))
        .filter(pl.len().over("square", "transmitter") > 1)
        .sort("square", "transmitter", "recording")
        .select("recording", "rsrp_dbm", spot=pl.struct("square", "transmitter").rle_id())
    )
    who, rsrp_dbm, spot = (column.to_numpy() for column in means)
    offset_db, compared = np.zeros(count + 1), np.bincount(who, minlength=count + 1)
    for _ in range(_ROUNDS * bool(len(who))):
        usual_dbm = np.bincount(spot, rsrp_dbm - offset_db[who]) / np.bincount(spot)
        # Clipped, so that a cell which has changed does not pass for a receiver that differs.
        above_db = np.clip(rsrp_dbm - offset_db[who] - usual_dbm[spot], -4, 4)
        offset_db += (np.bincount(who, above_db, count + 1) - _PRIOR_COMPARISONS * offset_db) / (
            compared + _PRIOR_COMPARISONS
        )
    return offset_db[:count] - offset_db[count] * (compared[:count] > 0)


def outdate_changes(survey: Survey, spacing_m: float, noise_db: float) -> tuple[Survey, int]:
    """With the earlier map nearly forgotten where the new scans contradict it; and how many cells have changed."""
    names, old, side_m = survey.transmitters, survey.earlier.tallies, _SQUARE_SPACINGS * spacing_m
    new_layer = replace(survey, earlier=survey.earlier.within(np.zeros(len(survey.earlier.place), bool))).tallied(
        spacing_m, True
    )[0]
    new_square = np.repeat(_squares(points_of(new_layer.place)[0], side_m), np.diff(new_layer.start))
    old_square = _squares(points_of(survey.earlier.place)[0], side_m)[old.place]
    again = np.isin(old_square, new_square)

    def by_square(square: np.ndarray, transmitter: np.ndarray, tally: np.ndarray) -> pl.DataFrame:
        weight, mean_dbm = pl.col("weight"), pl.col("rsrp_dbm")
        return (
            pl.DataFrame(
                {"square": square, "transmitter": transmitter, "weight": tally[:, WEIGHT], "rsrp_dbm": tally[:, MEAN]}
            )
            .with_columns(carrier=names.carrier[transmitter])
            .group_by("square", "carrier", "transmitter")
            .agg(weight.sum(), mean_dbm.filter(mean_dbm > NO_POWER).mean())
            .with_columns(chance=weight / weight.max().over("square", "carrier"))
        )

    before, now = (
        by_square(old_square[again], old.transmitter[again], old.tally[again]),
        by_square(new_square, new_layer.transmitter, new_layer.tally),
    )
    both = before.join(now, ["square", "carrier", "transmitter"], "full", suffix="_now", coalesce=True)
    chance, chance_now = pl.col("chance").fill_null(0), pl.col("chance_now").fill_null(0)
    both = both.filter(
        pl.min_horizontal(chance.max(), chance_now.max()).over("square", "carrier") > 0,
        pl.col("transmitter") != pl.col("carrier"),
    )
    square = both["square"].to_numpy()
    area = (square + 2**31 >> 32) // _AREA_SQUARES << 32 | ((square + 2**31) % 2**32) // _AREA_SQUARES
    either, common = pl.max_horizontal(chance, chance_now), pl.min_horizontal(chance, chance_now)
    moved_db2 = (common * (pl.col("rsrp_dbm") - pl.col("rsrp_dbm_now")) ** 2).sum() / (common.sum() + 1)
    differs = (1 - common.sum() / either.sum() > _CHANGED_DETECTION) | (moved_db2 > (_CHANGED_NOISES * noise_db) ** 2)
    judged = (either.sum() / pl.col("transmitter").n_unique().sqrt() >= _LEAST_SQUARES) & differs
    changed = both.with_columns(area=area, cell=names.cell[both["transmitter"].to_numpy()]).filter(
        judged.over("area", "cell")
    )
    rows = pl.DataFrame({"square": old_square, "carrier": names.carrier[old.transmitter]}).with_row_index()
    tally = old.tally.copy()
    tally[rows.join(changed, ["square", "carrier"], "semi")["index"].to_numpy(), WEIGHT] *= f32(_OUTDATED_WEIGHT)
    earlier = survey.earlier._replace(tallies=old._replace(tally=tally))
    return replace(survey, earlier=earlier), changed["cell"].n_unique()
