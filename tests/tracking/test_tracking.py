"""What the tracker promises, on simulated walks."""

from dataclasses import fields, replace

import numpy as np
import polars as pl
import pytest

import cellfix
from cellfix import Beam, InputError, Position, Tracker
from cellfix.evaluation.scores import errors
from cellfix.maps.protractor import map_from_surveys
from cellfix.maps.reports import ReportLog
from cellfix.maps.survey import Survey
from cellfix.simulation.scenario import simulate
from cellfix.site.cells import Cells
from cellfix.site.frame import bearing_and_distance
from cellfix.tracking import params
from cellfix.tracking.filter import Filter
from cellfix.tracking.fixes import Fixes, FixLog, circular_covariance
from cellfix.tracking.methods import build_model
from cellfix.tracking.world import World

FIELD = {"blockage": 0.2, "persistence_m": 2.5, "wild_share": 0.03}
OPEN = {"buildings": False}
FIRST = "walk000"


def rows(record, which):
    return type(record)(*(getattr(record, entry.name)[which] for entry in fields(record)))


def joined(*records):
    return type(records[0])(
        *(np.concatenate([getattr(each, entry.name) for each in records]) for entry in fields(records[0]))
    )


def track(town, scenario, log=None, cells=None, **options):
    log = ReportLog({FIRST: log}) if log is not None else scenario.log
    options = {"fixes": scenario.start, "buildings": scenario.city.buildings()} | options
    return cellfix.track(log, cells or scenario.city.cells, town.map, **options)


def score(town, scenario, **options):
    return cellfix.evaluate(track(town, scenario, **options), scenario.truth)


@pytest.fixture(scope="module")
def field(town):
    return town.walks(8, walk={"stops_per_minute": 0.3}, radio=FIELD, city={"skew_deg": 20})


@pytest.fixture(scope="module")
def one(town):
    return town.walks(radio=FIELD, seed=3)


def test_the_default_halves_the_papers_error_and_smoothing_gains_more(town, field):
    paper, live, smooth = score(town, field, method="mm-noloc"), score(town, field), score(town, field, smooth=True)
    assert smooth.median_m < 0.8 * live.median_m
    assert live.median_m < 0.5 * paper.median_m
    assert live.median_m < score(town, field, buildings=None).median_m
    assert min(live.coverage, smooth.coverage) >= 0.9
    assert live.median_radius95_m < 1.5 * live.p95_m


@pytest.mark.parametrize("method", ["default", "mm-noloc"])
def test_a_track_depends_only_on_its_own_past_and_the_seed(town, method):
    scenario = town.walks(2, walk={"duration_s": 30})
    both, reports = track(town, scenario, method=method).table, scenario.log.devices[FIRST]
    early = track(town, scenario, rows(reports, reports.time_s < reports.time_s[0] + 15), method=method).table
    assert early.equals(both.head(len(early)))
    assert not track(town, scenario, method=method, seed=1).table.equals(both)


def test_the_live_tracker_equals_the_batch_through_fixes_and_a_gap(town, one):
    reports, gnss = one.log.devices[FIRST], rows(one.gnss.devices[FIRST], slice(0, 30))
    reports = rows(reports, np.abs(reports.time_s - reports.time_s[0] - 60) > 7.3)
    table = track(town, one, reports, fixes=FixLog({FIRST: gnss})).table
    stream = [
        Position(*fix[:3], covariance_m2=fix[3])
        for fix in zip(gnss.time_s, gnss.lat, gnss.lon, gnss.covariance_m2, strict=True)
    ]
    stream += [Beam(*report) for report in zip(reports.time_s, reports.pci, reports.ssb, strict=True)]
    tracker = Tracker(one.city.cells, town.map, one.city.buildings())
    live = {round(each.time_s * 1e6): tracker.update(each)[1:] for each in sorted(stream, key=lambda each: each.time_s)}
    batch_rows = {row[0]: row[1:] for row in table.drop("device").with_columns(pl.col("time").dt.epoch("us")).rows()}
    assert live == {time_us: batch_rows[time_us] for time_us in live}
    assert "coasting" in table["status"]
    assert table["time"].diff().max().total_seconds() <= 1


@pytest.mark.parametrize(("every", "least_share"), [(1, 0.99), (5, 0.92)])  # a slower log draws other random numbers
def test_repeating_reports_at_50_hz_does_not_shrink_the_radius(town, field, every, least_share):
    slow, fast = ReportLog({}), ReportLog({})
    for name, reports in field.log.devices.items():
        kept = slow.devices[name] = rows(reports, np.rint(reports.time_s * 5) % every == 0)
        copies = joined(*(replace(kept, time_s=kept.time_s + step / 50) for step in range(10 * every)))
        fast.devices[name] = rows(copies, np.argsort(copies.time_s, kind="stable"))
    radii_m = [score(town, replace(field, log=log)).median_radius95_m for log in (slow, fast)]
    assert radii_m[1] > least_share * radii_m[0]


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("walked_s", [0, 60])
def test_a_phone_parked_on_one_beam_neither_grows_sure_nor_drifts(town, walked_s, smooth):
    one = town.walks(radio=FIELD | {"serving_only": True}, seed=3)
    reports = one.log.devices[FIRST]
    last = np.searchsorted(reports.time_s, reports.time_s[0] + walked_s)
    parked = replace(rows(reports, np.full(3000, last)), time_s=reports.time_s[last] + np.arange(3000) / 5)
    table = track(town, one, joined(rows(reports, slice(last)), parked), smooth=smooth).table.tail(3000)
    error_m = bearing_and_distance(table["lat"], table["lon"], reports.lat[last], reports.lon[last])[1]
    assert (error_m <= table["radius95_m"].to_numpy()).mean() > 0.95
    assert np.ptp(error_m[300:-300].reshape(-1, 100).mean(1)) < 3
    assert error_m[-1] < 20
    assert table["radius95_m"][-1] > 0.7 * table["radius95_m"][0]


def found_within_a_minute(table):
    """For each device: whether it is found after a minute, and how often the radius held until then."""
    table = table.with_columns(elapsed_s=(pl.col("time") - pl.col("time").min().over("device")).dt.total_seconds())
    found = table.filter(pl.col("elapsed_s").is_between(50, 60)).group_by("device").agg(pl.col("error_m").max() < 10)
    return found["error_m"].mean(), (table["error_m"] <= table["radius95_m"]).mean()


@pytest.mark.parametrize("method", ["default", "mm-noloc"])
def test_it_starts_with_no_fix(town, method):
    scenario = town.walks(10, city=OPEN, walk={"duration_s": 61})
    found, held = found_within_a_minute(errors(track(town, scenario, fixes=(), method=method), scenario.truth))
    assert found >= (0.9 if method == "default" else 0.7)
    assert held >= 0.9 or method != "default"


def test_it_recovers_from_a_300_m_jump(town):
    scenario = town.walks(40, city=OPEN | {"blocks": 5}, walk={"duration_s": 61})
    log, start, truth = ReportLog({}), FixLog({}), FixLog({})
    for before in list(scenario.log.devices)[:10]:
        first = scenario.log.devices[before]
        after, second = min(
            scenario.log.devices.items(),
            key=lambda item: abs(
                bearing_and_distance(first.lat[-1], first.lon[-1], item[1].lat[0], item[1].lon[0])[1] - 300
            ),
        )
        shift_s = first.time_s[-1] + 0.2 - second.time_s[0]
        log.devices[before] = joined(first, replace(second, time_s=second.time_s + shift_s))
        start.devices[before], moved = scenario.start.devices[before], scenario.truth.devices[after]
        truth.devices[before] = replace(moved, time_s=moved.time_s + shift_s)
    found, held = found_within_a_minute(errors(cellfix.track(log, scenario.city.cells, town.map, fixes=start), truth))
    assert found >= 0.9
    assert held >= 0.9


@pytest.mark.parametrize(("drift_share", "walks"), [(0, 6), (0.85, 48)])  # a walk holds few independent drifts
def test_gnss_with_outliers_helps_and_stays_honest(town, drift_share, walks):
    gnss = {"outlier_share": 0.1, "drift_share": drift_share, "accuracy_m": 8}
    scenario = town.walks(walks, radio=FIELD, gnss=gnss)
    alone, fused = score(town, scenario), score(town, scenario, fixes=scenario.gnss)
    assert fused.median_m < alone.median_m
    assert fused.p95_m < alone.p95_m
    assert fused.coverage >= 0.88
    without_beams = cellfix.evaluate(cellfix.track(fixes=scenario.gnss), scenario.truth, scenario.gnss)
    assert without_beams.p95_m < 0.25 * without_beams.gnss.p95_m
    assert without_beams.coverage >= 0.85


def test_a_first_fix_that_is_an_outlier_is_outvoted(town, one):
    gnss = one.gnss.devices[FIRST]
    wrong = replace(gnss, lat=gnss.lat + 150 / 111_200 * (np.arange(len(gnss)) == 0))
    for log in ((), one.log):
        result = cellfix.track(log, one.city.cells, town.map, fixes=FixLog({FIRST: wrong}))
        assert errors(result, one.truth)["error_m"][15:].max() < 25


def test_precise_fixes_give_a_precise_track(one):
    truth, random = one.truth.devices[FIRST], np.random.default_rng(0)
    noise_deg = random.normal(0, 0.1 / 111_200, (2, len(truth)))
    fixes = Fixes(
        truth.time_s,
        truth.lat + noise_deg[0],
        truth.lon + noise_deg[1] * 1.5,
        np.full((len(truth), 1, 1), 0.01) * np.eye(2),
    )
    scores = cellfix.evaluate(cellfix.track(fixes=FixLog({FIRST: fixes})), one.truth)
    assert scores.p95_m < 0.4
    assert scores.coverage > 0.85


def with_copy(cells, **changes):
    """The sheet twice over, with the copy first."""
    copy = replace(cells, **changes)
    columns = [
        np.concatenate([getattr(copy, name), getattr(cells, name)])
        for name in ("pci", "lat", "lon", "azimuth_deg", "arfcn")
    ]
    return Cells(*columns, cells.site * 2, cells.beam_map * 2)


def test_a_reused_pci_is_settled_by_position_or_carrier(town, one):
    cells, reports = one.city.cells, one.log.devices[FIRST]
    expected = track(town, one).table
    assert track(town, one, cells=with_copy(cells, lat=cells.lat + 0.03)).table.equals(expected)
    on_sub6 = with_copy(cells, azimuth_deg=cells.azimuth_deg + 90, arfcn=np.full(len(cells), 632_628, np.int32))
    assert track(town, one, cells=on_sub6).table.equals(expected)
    with pytest.raises(InputError, match="no position to choose by"):
        track(town, one, cells=with_copy(cells, lat=cells.lat + 0.03), fixes=())
    scattered = with_copy(cells, lat=cells.lat + 0.02 * (1 + np.arange(len(cells))))
    assert errors(track(town, one, reports, scattered, fixes=()), one.truth)["error_m"].tail(20).max() < 20


def test_reports_that_cannot_be_used_are_counted_and_change_nothing(town, one):
    reports, unknown = one.log.devices[FIRST], next(pci for pci in range(1008) if pci not in one.city.cells.pci)
    reports = rows(reports, town.map.seen[reports.ssb])
    some = rows(reports, slice(5, 50, 5))
    bad = [
        replace(some, **{name: np.full(9, value)})
        for name, value in (("pci", unknown), ("ssb", 63), ("arfcn", 632_628))
    ]
    mixed = joined(reports, *bad)
    result = track(town, one, rows(mixed, np.argsort(mixed.time_s, kind="stable")))
    assert result.table.equals(track(town, one, reports).table)
    assert sorted(result.skipped.values()) == [9, 9, 9]
    with pytest.raises(InputError, match="no beam report could be used: 9 × PCI"):
        track(town, one, bad[0])


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("method", ["default", "mm-noloc"])
def test_a_long_gap_is_lost_and_then_found_again(town, one, smooth, method):
    reports = one.log.devices[FIRST]
    table = track(
        town, one, joined(reports, replace(reports, time_s=reports.time_s + 900)), smooth=smooth, method=method
    ).table
    assert np.isfinite(table.select(pl.col(pl.Float64)).to_numpy()).all()
    middle = table.filter((pl.col("time").dt.epoch("s") - reports.time_s[0]).is_between(400, 600))
    assert set(middle["status"]) == {"lost"}
    assert middle["radius95_m"].min() > 300
    error_m = bearing_and_distance(table["lat"][-1], table["lon"][-1], reports.lat[-1], reports.lon[-1])[1]
    assert error_m < (20 if method == "default" else 100)


@pytest.mark.parametrize("smooth", [False, True])
def test_rows_stop_five_minutes_into_a_gap_and_what_follows_is_tracked_afresh(town, one, smooth):
    first = rows(one.log.devices[FIRST], slice(100))
    second = replace(first, time_s=first.time_s + 3e7)
    table, alone = (track(town, one, log, fixes=(), smooth=smooth).table for log in (joined(first, second), second))
    assert table.tail(len(alone)).equals(alone)
    assert len(table) == 2 * len(alone) + 299


@pytest.mark.parametrize("method", ["default", "mm-noloc"])
def test_a_sweep_counts_as_its_strongest_beam_in_any_order_live_or_not(town, one, method):
    reports = rows(one.log.devices[FIRST], slice(600))
    time_s, start = np.repeat(reports.time_s, 3) + np.tile([0, 0.002, 0.004], 600), one.start.devices[FIRST]

    def swept(turn):
        rank = (np.arange(1800) + turn) % 3
        sweeps = rows(reports, np.repeat(np.arange(600), 3))
        sweeps = replace(sweeps, time_s=time_s, ssb=(sweeps.ssb + 7 * rank) % 24, rsrp_dbm=-80.0 - rank)
        return rows(sweeps, np.argsort(time_s, kind="stable"))

    first, last = (track(town, one, swept(turn), method=method) for turn in (0, 1))
    ends = pl.col("time").dt.millisecond() % 200 == 4
    assert first.table.filter(ends).equals(last.table.filter(ends))
    plain = track(town, one, reports, method=method)
    assert errors(last, one.truth)["error_m"].median() < 1.5 * errors(plain, one.truth)["error_m"].median()

    tracker, sweeps = Tracker(one.city.cells, town.map, one.city.buildings(), method=method), swept(1)
    tracker.update(Position(start.time_s[0], start.lat[0], start.lon[0], covariance_m2=start.covariance_m2[0]))
    for report in zip(sweeps.time_s, sweeps.pci, sweeps.ssb, sweeps.arfcn, sweeps.rsrp_dbm, strict=True):
        fix = tracker.update(Beam(*report))
    assert fix[1:] == last.table.row(-1)[2:]


def test_smoothing_does_not_lag_behind_beams_that_stick(town):
    scenario = town.walks(
        16, walk={"shape": "straight"}, radio={"persistence_m": 6, "serving_only": True}, city=OPEN | {"spacing_m": 70}
    )
    table, ahead_m = track(town, scenario, smooth=True).table, []
    for name, truth in scenario.log.devices.items():
        found = table.filter(
            pl.col("device") == name, pl.col("time").dt.epoch("ms").is_in(np.rint(truth.time_s * 1e3).astype(int))
        )
        true_m, found_m = (
            np.array(scenario.city.frame.to_local(*each))
            for each in ((truth.lat, truth.lon), (found["lat"], found["lon"]))
        )
        way_m = true_m[:, -1] - true_m[:, 0]
        ahead_m.append(np.median(way_m @ (found_m - true_m)) / np.linalg.norm(way_m))
    assert abs(np.mean(ahead_m)) < 0.5


def test_exact_azimuths_are_told_from_rough_ones(town):
    def sharp_share(error_deg):
        scenario = town.walks(city=OPEN | {"azimuth_error_deg": error_deg}, walk={"duration_s": 400})
        reports, tracker = (
            scenario.log.devices[FIRST],
            Filter(build_model(World.of(scenario.city.cells, town.map)), 0),
        )
        for report in zip(reports.time_s.tolist(), reports.pci.tolist(), reports.ssb.tolist(), strict=True):
            tracker.absorb(Beam(*report))
        return tracker.model.sensors[0].edges.sharp_share

    assert sharp_share(0) > 0.8
    assert sharp_share(6) < 0.5


def test_a_smoothed_track_has_the_rows_of_a_live_one(town, one):
    reports = rows(one.log.devices[FIRST], slice(60))
    unknown = next(pci for pci in range(1008) if pci not in one.city.cells.pci)
    late = replace(reports, pci=np.where(reports.time_s < reports.time_s[0] + 0.3, unknown, reports.pci))
    live, smooth = (track(town, one, late, fixes=(), smooth=smooth).table for smooth in (False, True))
    assert smooth["time"].equals(live["time"])


def test_smoothing_in_blocks_loses_little(town, monkeypatch):
    walks = town.walks(6, radio=FIELD)
    whole = track(town, walks, smooth=True)
    monkeypatch.setattr(params, "BLOCK_KNOTS", 30)
    monkeypatch.setattr(params, "LOOK_AHEAD_KNOTS", 60)
    in_blocks = track(town, walks, smooth=True)
    assert in_blocks.table["time"].equals(whole.table["time"])
    assert cellfix.evaluate(in_blocks, walks.truth).median_m < cellfix.evaluate(whole, walks.truth).median_m + 0.3


@pytest.mark.parametrize(("lat", "lon"), [(-33.9, 151.2), (0.0, 180.0), (42.35, -72.0), (84.0, 20.0)])
def test_it_works_in_any_hemisphere_and_across_zones(town, lat, lon):
    assert score(town, town.walks(2, city={"lat": lat, "lon": lon, "blocks": 2}), smooth=True).median_m < 2


def test_a_drive_leaves_its_first_frame_far_behind(town):
    scenario = town.walks(3, city={"blocks": 12}, walk={"shape": "straight", "pace_mps": 12, "rate_hz": 10})
    scores = score(town, scenario, motion="drive")
    assert scores.median_m < 5
    assert scores.coverage > 0.88


def test_cells_may_have_their_own_map_with_a_pci_per_gnb(town, tmp_path):
    def whole_gnb(survey):
        turns = np.repeat([0, 1, 2], len(survey.ssb))
        ssb = (np.tile(survey.ssb, 3) + 20 * turns) % 64
        return Survey(survey.name, (np.tile(survey.angle_deg, 3) + 120 * turns) % 360, ssb, np.ones(len(ssb)))

    surveys = [whole_gnb(survey) for survey in town.surveys]
    map_from_surveys(surveys[:4]).save(tmp_path / "whole.map")
    scenario = simulate(surveys[4:], 2)
    cells = replace(scenario.city.cells, beam_map=(str(tmp_path / "whole.map"),) * len(scenario.city.cells))
    assert len(set(cells.site)) == len(cells)
    assert score(town, scenario, cells=cells).median_m < 3


def test_the_tracker_refuses_nonsense_and_counts_late_measurements():
    tracker = Tracker()
    assert tracker.fix_at(5) is None
    first = tracker.update(Position(10, 48, 2, accuracy_m=5))
    assert first.radius95_m == pytest.approx(2.448 * circular_covariance(5)[0, 0] ** 0.5, rel=0.12)
    assert tracker.update(Position(9, 49, 2)) == first
    assert tracker.skipped.total() == 1
    for bad in (
        Position(np.nan, 0, 1),
        Position(11, 91, 0),
        Position(11, 48, 2, -1),
        Position(11, 48, 2, 1, -np.eye(2)),
        Beam(11, 1, 64),
    ):
        with pytest.raises(InputError):
            tracker.update(bad)


def test_sites_that_are_listed_but_switched_off_do_not_mislead(town):
    scenario = town.walks(6, city=OPEN)
    cells = scenario.city.cells
    off = cells.pci[np.arange(len(cells)) // 3 % 4 == 0]
    log = ReportLog({name: rows(reports, ~np.isin(reports.pci, off)) for name, reports in scenario.log.devices.items()})
    table = errors(cellfix.track(log, cells, town.map, fixes=scenario.start), scenario.truth).drop_nulls("error_m")
    assert table["error_m"].median() < 2
    assert (table["error_m"] <= table["radius95_m"]).mean() > 0.9


def test_fixes_well_inside_a_building_are_believed(one):
    buildings = one.city.buildings()
    lon, lat = buildings.footprints[5].centroid.coords[0]
    tracker, random = Tracker(buildings=buildings), np.random.default_rng(0)
    for second in range(120):
        fix = tracker.update(Position(second, lat + random.normal(0, 2e-5), lon + random.normal(0, 3e-5), 4))
        assert bearing_and_distance(fix.lat, fix.lon, lat, lon)[1] < 10


def test_a_panels_second_carrier_is_not_more_evidence(town, one):
    reports = rows(one.log.devices[FIRST], slice(100))
    once, twice = (Tracker(one.city.cells, town.map) for _ in range(2))
    for time_s, pci, ssb in zip(reports.time_s[1:], reports.pci[1:], reports.ssb[1:], strict=True):
        first = twice.update(Beam(time_s, pci, ssb, 2_070_833))
        if first and town.map.seen[ssb]:
            assert twice.update(Beam(time_s, pci, (ssb + 1) % 24, 2_072_499)) == first
        assert once.update(Beam(time_s, pci, ssb, 2_070_833)) == first


def test_a_cell_that_the_sheet_places_far_away_does_not_drag_the_track(town):
    scenario = town.walks(city=OPEN | {"blocks": 8})
    reports, cells = scenario.log.devices[FIRST], scenario.city.cells
    range_m = bearing_and_distance(reports.lat[-1], reports.lon[-1], cells.lat, cells.lon)[1]
    stray = rows(reports, slice(len(reports) // 2, None, 4))
    mixed = joined(reports, replace(stray, pci=np.full(len(stray), cells.pci[np.abs(range_m - 550).argmin()])))
    assert score(town, scenario, log=rows(mixed, np.argsort(mixed.time_s, kind="stable"))).p95_m < 10
