"""Wrong inputs and unannounced vehicles give neither a confident wrong position nor silence about the fault."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import cellfix
from cellfix import Beam, Position, Tracker
from cellfix.evaluation.scores import errors
from cellfix.simulation.faults import Faults, with_faults
from cellfix.simulation.scenario import START_TIME_S
from cellfix.site.frame import LocalFrame, bearing_and_distance
from cellfix.tracking.filter import Filter
from cellfix.tracking.fixes import Fixes, FixLog
from cellfix.tracking.integrity import radius_factor
from cellfix.tracking.methods import build_model
from cellfix.tracking.world import World
from cellfix.workflows.simulate import write_scenario

FIELD = {"blockage": 0.2, "persistence_m": 2.5, "wild_share": 0.03}
FRAME = LocalFrame(48.85, 2.35)


def track(town, scenario, faults, seed=0, **options):
    """The rows with their errors, and all the findings."""
    given = with_faults(scenario, Faults(**faults), seed)
    result = cellfix.track(given.log, given.cells, town.map, fixes=given.fixes, buildings=given.buildings, **options)
    return errors(result, given.truth).drop_nans().drop_nulls(), [
        each for found in result.findings.values() for each in found
    ]


def assert_safe(rows, median_m, radius_m):
    error, radius = rows["error_m"].to_numpy(), rows["radius95_m"].to_numpy()
    assert (error > radius).mean() <= 0.1
    assert (error > np.maximum(2 * radius, 10)).mean() <= 0.02
    assert np.median(error) < median_m
    assert np.median(radius) < radius_m


@pytest.fixture(scope="module")
def walks(town):
    return town.walks(3, seed=5, radio=FIELD, walk={"duration_s": 180})


def test_clean_inputs_give_no_findings(town, walks):
    rows, findings = track(town, walks, {"gnss": True})
    assert_safe(rows, 2.5, 8)
    assert findings == []


@pytest.mark.parametrize(
    ("faults", "kind", "value", "median_m", "radius_m"),
    [
        ({"frozen_after_s": 50}, "frozen-fixes", None, 3.5, 14),
        ({"reflection_m": 60}, "contradicted-fixes", pytest.approx(60, abs=10), 2.5, 9),
        ({"azimuth_error_deg": 18}, "azimuths", pytest.approx(18, abs=4), 4, 16),
        ({"azimuth_error_deg": -12}, "azimuths", pytest.approx(-12, abs=4), 4, 16),
    ],
)
def test_a_fault_is_survived_and_named(town, walks, faults, kind, value, median_m, radius_m):
    rows, findings = track(town, walks, faults)
    assert_safe(rows, median_m, radius_m)
    assert len(findings) >= 2
    assert [(each.kind, each.value) for each in findings] == [(kind, value)] * len(findings)
    if kind == "frozen-fixes":
        assert findings[0].time_s == walks.gnss.devices["walk000"].time_s[50]


def test_sites_with_swapped_sectors_are_named_and_no_others(town, walks):
    cells, listed = walks.city.cells, with_faults(walks, Faults(swapped_share=0.25)).cells
    swapped = {
        site for site, *both in zip(cells.site, cells.azimuth_deg, listed.azimuth_deg, strict=True) if np.ptp(both) > 1
    }
    rows, findings = track(town, walks, {"swapped_share": 0.25})
    assert_safe(rows, 4, 16)
    assert findings
    assert all(any(f"({site})" in each.text for site in swapped) for each in findings)


def test_a_wrong_first_fix_is_named(town):
    _, findings = track(town, town.walks(3, radio=FIELD, walk={"duration_s": 35}), {"start_error_m": 120})
    assert len(findings) >= 2
    assert all((each.kind, each.value) == ("wrong-start", pytest.approx(120, abs=35)) for each in findings)


def test_a_footprint_across_the_way_is_passed_and_named(town):
    rows, findings = track(town, town.walks(3, radio=FIELD, seed=5), {"roof_m": 35})
    assert_safe(rows, 4, 16)
    assert {each.kind for each in findings} == {"footprint"}


def test_track_and_check_say_what_was_found(town, run, tmp_path):
    scenario = town.walks(radio=FIELD, seed=5, walk={"duration_s": 100})
    write_scenario(replace(scenario, gnss=with_faults(scenario, Faults(frozen_after_s=30)).fixes), tmp_path)
    town.map.save(tmp_path / "town.map")
    inputs = [tmp_path / "beams.csv", "--cells", tmp_path / "cells.csv", "--beam-map", tmp_path / "town.map"]
    inputs += ["--fixes", tmp_path / "gnss.csv"]
    assert "walk000: GNSS frozen from 08:00:30 UTC" in run("track", *inputs, "-o", tmp_path / "track.csv")
    (finding,) = json.loads(run("check", *inputs, "--json"))["findings"]
    assert (finding["device"], finding["kind"], finding["time_s"]) == ("walk000", "frozen-fixes", START_TIME_S + 30)


@pytest.mark.parametrize("late_s", [18, -27])
def test_smoothing_finds_and_removes_an_offset_between_the_clocks(town, late_s):
    rows, findings = track(
        town, town.walks(3, radio=FIELD, walk={"duration_s": 180}), {"clock_late_s": late_s}, smooth=True
    )
    assert [(each.kind, each.value) for each in findings] == [("clock", pytest.approx(late_s, abs=3))] * 3
    assert_safe(rows, 2.5, 7)


def test_faults_mixed_at_random_hold_the_same_bounds(town):
    random, tables = np.random.default_rng(0), []
    for seed in range(24):
        sizes = {
            "start_error_m": random.uniform(40, 120),
            "frozen_after_s": random.uniform(20, 120),
            "reflection_m": random.uniform(30, 90),
            "azimuth_error_deg": random.uniform(-20, 20),
            "swapped_share": random.uniform(0.05, 0.2),
            "moved_share": random.uniform(0.05, 0.15),
            "cut_s": float(random.integers(30, 80)),
            "roof_m": random.uniform(20, 35),
        }
        faults = {str(name): sizes[name] for name in random.choice(list(sizes), 2, replace=False)}
        ride = {"vehicle_mps": random.uniform(4, 10), "rides_from": 0.8} if seed % 3 == 0 else {}
        scenario = town.walks(seed=seed, radio=FIELD, walk={"duration_s": 300} | ride, city={"skew_deg": seed % 12 * 2})
        tables.append(track(town, scenario, faults, seed)[0])
        assert tables[-1]["error_m"].median() < 12, faults
    assert_safe(pl.concat(tables), 4.5, 18)


@pytest.mark.parametrize("hint", ["auto", "walk"])
def test_a_car_is_followed_whatever_the_hint(town, hint):
    scenario = town.walks(3, radio=FIELD, walk={"vehicle_mps": 9, "duration_s": 50})
    assert_safe(track(town, scenario, {}, motion=hint)[0], 7, 25)


def test_a_walker_is_not_taken_for_the_hinted_car(town, walks):
    hinted, plain = (track(town, walks, {}, motion=motion)[0] for motion in ("drive", "walk"))
    assert hinted["radius95_m"].median() < 1.2 * plain["radius95_m"].median()


def follow(east_m, accuracy_m=5.0, noise_m=2.0, repeats=slice(0)):
    """Fixes alone, one a second. Returns each row's error and radius."""
    fixes_m = np.random.default_rng(0).normal(0, noise_m, (len(east_m), 2)) + np.outer(east_m, [1, 0])
    fixes_m[repeats] = fixes_m[repeats][:1]
    tracker = Tracker()
    rows = [tracker.update(Position(second, *FRAME.place(*fix_m), accuracy_m)) for second, fix_m in enumerate(fixes_m)]
    lat, lon, radius_m = np.array([row[1:4] for row in rows]).T
    return bearing_and_distance(lat, lon, *FRAME.to_geodetic(east_m, 0 * east_m))[1], radius_m


def test_a_walk_then_a_train_then_a_walk():
    speed_mps = np.interp(np.arange(400), [0, 60, 160, 220, 320, 400], [1.3, 1.3, 80, 80, 1.3, 1.3])
    error_m, radius_m = follow(np.cumsum(speed_mps))
    assert np.percentile(error_m, 95) < 8
    assert (error_m < radius_m).mean() > 0.9


def test_a_parked_receiver_that_repeats_itself_keeps_its_accuracy():
    speed_mps = np.interp(np.arange(500), [0, 30, 40, 440, 450], [10, 10, 0, 0, 10])
    error_m, radius_m = follow(np.cumsum(speed_mps), repeats=slice(40, 440))
    assert error_m[40:440].max() < 6
    assert radius_m[40:440].max() < 12
    assert error_m[440:].max() < 15


def test_a_receiver_that_freezes_at_speed_is_not_taken_to_have_stopped():
    error_m, radius_m = follow(25.0 * np.arange(90), repeats=slice(40, 60))
    assert (error_m < radius_m).mean() > 0.9
    assert error_m[65:].max() < 10


def test_a_phone_parked_with_its_receiver_is_not_called_frozen(town):
    scenario = town.walks(radio=FIELD, seed=2, walk={"duration_s": 60})
    reports, gnss = scenario.log.devices["walk000"], scenario.gnss.devices["walk000"]
    last = reports[reports.time_s == reports.time_s[-1]]
    log = type(reports).merged([reports, *(replace(last, time_s=last.time_s + step / 5) for step in range(1, 600))])
    held = np.minimum(np.arange(len(gnss) + 119), len(gnss) - 1)
    fixes = Fixes(gnss.time_s[0] + np.arange(len(held)), gnss.lat[held], gnss.lon[held], gnss.covariance_m2[held])
    result = cellfix.track(
        replace(scenario.log, devices={"a": log}), scenario.city.cells, town.map, fixes=FixLog({"a": fixes})
    )
    parked = result.table.tail(590)
    assert result.findings == {}
    assert bearing_and_distance(parked["lat"], parked["lon"], *result.table.row(-600)[2:4])[1].max() < 3
    assert parked["radius95_m"].max() < 12


def test_a_long_stop_leaves_no_mark_on_the_radius(town):
    scenario = town.walks(walk={"duration_s": 160}, city={"buildings": False})
    reports = scenario.log.devices["walk000"]
    stop_s = reports.time_s[0] + 60
    before, last, after = (
        reports[rows] for rows in (reports.time_s <= stop_s, reports.time_s == stop_s, reports.time_s > stop_s)
    )
    stray = [
        replace(last, time_s=last.time_s + step / 5, ssb=(last.ssb + (step % 40 == 0)) % 24) for step in range(1, 1500)
    ]
    stopped = type(reports).merged([before, *stray, replace(after, time_s=after.time_s + 300)])

    def widening(log):
        """The stated radius over the cloud's own, which varies twofold from seed to seed."""
        tracker = Filter(build_model(World.of(scenario.city.cells, town.map)), 0)
        for report in zip(log.time_s.tolist(), log.pci.tolist(), log.ssb.tolist(), strict=True):
            tracker.absorb(Beam(*report))
        return radius_factor(tracker.hints(tracker.particles).correlation)

    assert widening(stopped) == pytest.approx(widening(reports), rel=0.1)


def test_a_measured_drive_stays_with_its_own_fixes(shared):
    fixes = cellfix.read_fixes(shared / "data/xcal/tmobile-sub6-drive.csv", cellfix.ReadOptions(zone="UTC"))
    result = cellfix.track(fixes=fixes)
    assert cellfix.evaluate(result, fixes).p95_m < 25
    assert result.findings == {}
