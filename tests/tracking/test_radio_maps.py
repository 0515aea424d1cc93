"""Tracking with no cell sheet and no start fix, in a simulated district and on a measured drive."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import cellfix
from cellfix.evaluation.scores import errors
from cellfix.formats.plain import write_log
from cellfix.maps.reports import RATS, ReportLog, Reports
from cellfix.simulation.powers import MacroSettings
from cellfix.tracking.fixes import FixLog


@pytest.fixture(autouse=True)
def few_held_out_scans(monkeypatch):
    monkeypatch.setattr("cellfix.workflows.radio_accuracy._MOST_SCANS", 250)


def changed(log, change):
    return ReportLog({name: change(reports) for name, reports in log.devices.items()})


def scores(district, change=lambda reports: reports, beam_map=None, **options):
    track = cellfix.track(changed(district.log, change), beam_map=beam_map or district.map, **options)
    return cellfix.evaluate(track, district.truth), [each for found in track.findings.values() for each in found]


def renumbered(reports):
    return replace(reports, pci=(reports.pci + 1) % 1008)


def test_the_accuracy_is_what_calibration_foretold(district):
    (live, findings), (smoothed, _) = scores(district), scores(district, smooth=True)
    assert smoothed.median_m < live.median_m < 10 and not findings
    assert min(live.coverage, smoothed.coverage) > 0.88
    assert live.median_m == pytest.approx(district.map.radio.live.median_m, rel=0.35)


def test_a_log_with_no_powers_or_one_cell_works_with_what_it_has(district):
    def without_powers(reports):
        return replace(reports, rsrp_dbm=reports.rsrp_dbm * np.nan)

    def serving(reports):
        return reports[np.unique(reports.time_s, return_index=True)[1]]

    for change in (without_powers, serving):
        result = scores(district, change)[0]
        assert result.median_m < 30 and result.coverage > 0.85


def test_a_logger_that_repeats_its_scans_does_not_look_parked(district):
    def repeated(reports):
        return Reports.merged([replace(reports, time_s=reports.time_s + late_s) for late_s in (0, 0.25, 0.5)])

    assert scores(district, repeated)[0].median_m < 1.2 * scores(district)[0].median_m


def test_another_receiver_is_found_and_allowed_for(district):
    result, findings = scores(district, lambda reports: replace(reports, rsrp_dbm=reports.rsrp_dbm - 9))
    assert result.median_m < 11 and result.coverage > 0.88
    assert [each.value for each in findings if each.kind == "power-offset"] == pytest.approx([-9] * 3, abs=2)


def test_a_device_is_found_again_after_a_jump(district):
    first, second, _ = district.log.devices.values()
    shift_s = first.time_s[-1] + 1 - second.time_s[0]
    log = ReportLog({"walk001": Reports.merged([replace(first, time_s=first.time_s - shift_s), second])})
    table = errors(cellfix.track(log, beam_map=district.map), FixLog({"walk001": district.truth.devices["walk001"]}))
    assert table["error_m"][20:60].median() < 12


def test_the_radius_grows_beyond_the_survey(district):
    middle = district.city.frame.lon
    west = cellfix.calibrate(changed(district.survey, lambda reports: reports[reports.lon < middle])).beam_map
    table = errors(cellfix.track(district.log, beam_map=west), district.truth).drop_nulls("error_m")
    beyond, within = table.filter(pl.col("lon") > middle + 8e-4), table.filter(pl.col("lon") < middle - 4e-4)
    assert beyond["radius95_m"].median() > 3 * within["radius95_m"].median()
    assert (beyond["error_m"] <= beyond["radius95_m"]).mean() > 0.75


def test_new_logs_replace_a_network_that_has_changed(district, tmp_path):
    district.map.save(tmp_path / "old.map")
    result = cellfix.calibrate(changed(district.survey, renumbered), from_map=tmp_path / "old.map")
    assert "have changed" in result.notes[0]
    assert scores(district, renumbered, result.beam_map)[0].median_m < 10


def test_a_pci_that_repeats_across_a_city_is_told_apart_by_its_neighbours(district):
    def reused(reports):
        return replace(reports, pci=reports.pci % 23)

    def far_away(reports):
        return replace(reports, pci=reports.pci * 5 % 23, lat=reports.lat + 0.03, time_s=reports.time_s + 1e5)

    survey = [changed(district.survey, change) for change in (reused, far_away)]
    assert scores(district, reused, cellfix.calibrate(survey, routes=False).beam_map)[0].median_m < 15


def test_live_gives_the_rows_of_track(district):
    reports = district.log.devices["walk000"][:240]
    tracker, latest = cellfix.Tracker(beam_map=district.map), {}
    for row in zip(reports.time_s, reports.pci, reports.ssb, reports.arfcn, reports.rsrp_dbm, strict=True):
        latest[row[0]] = tracker.update(cellfix.Beam(*(value.item() for value in row), RATS[0]))
    table = cellfix.track(ReportLog({"a": reports}), beam_map=district.map).table
    assert [(fix.lat, fix.radius95_m) for fix in latest.values()] == table.select("lat", "radius95_m").rows()


def test_a_map_with_no_routes_holds_no_cell_positions(town, tmp_path):
    campaign = town.walks(4, walk={"rate_hz": 2}, radio={"powers": True})
    cells = campaign.city.cells
    beam_map = cellfix.calibrate(campaign.log, cells, routes=False).beam_map
    beam_map.save(tmp_path / "a.map")
    with np.load(tmp_path / "a.map") as stored:
        values = np.concatenate([stored[name].ravel() for name in stored if stored[name].dtype == float])
    assert beam_map.has_angles and not len(beam_map.radio.traffic)
    assert np.nanmin(np.abs(values[:, None] - cells.lon)) > 1e-6


def test_powers_and_bearings_together_beat_either(town):
    options = {"city": {"blocks": 2, "azimuth_error_deg": 3}, "walk": {"rate_hz": 1, "duration_s": 240}}
    radio = {"blockage": 0.2, "persistence_m": 3, "powers": True}
    campaign = town.walks(32, radio=radio, macro=MacroSettings(), **options)
    cells, devices = campaign.city.cells, list(campaign.log.devices.items())
    west = {name: reports[reports.lon < campaign.city.frame.lon] for name, reports in devices[5:]}
    both = cellfix.calibrate(ReportLog({name: each for name, each in west.items() if len(each)}), cells).beam_map
    log = ReportLog(dict(devices[:5]))
    start, truth = (
        FixLog({name: fixes.devices[name] for name in log.devices}) for fixes in (campaign.start, campaign.truth)
    )
    powers, bearings, together = (
        cellfix.evaluate(cellfix.track(log, *site, fixes=start), truth)
        for site in ((None, both), (cells, replace(both, radio=None)), (cells, both))
    )
    assert together.median_m < min(powers.median_m, bearings.median_m) and together.coverage > 0.88


def test_check_counts_the_reports_that_a_map_knows(district, tmp_path, run):
    district.map.save(tmp_path / "a.map")
    write_log(district.log, tmp_path / "log.csv")
    found = json.loads(run("check", tmp_path / "log.csv", "--beam-map", tmp_path / "a.map", "--json"))
    assert found["surveyed_reports"] == pytest.approx(sum(map(len, district.log.devices.values())), rel=0.01)


def test_one_measured_lap_tracks_another(shared, tmp_path, run):
    first, later = (shared / f"data/rome/scanner-lap{number}.csv.gz" for number in (1, 4))
    zone = "--zone", "Europe/Rome"
    run("calibrate", first, *zone, "-o", tmp_path / "rome.map")
    run("track", later, *zone, "--beam-map", tmp_path / "rome.map", "-o", tmp_path / "track.csv")
    result = json.loads(run("evaluate", tmp_path / "track.csv", "--truth", later, *zone, "--json"))
    assert result["median_m"] < 10 and result["coverage"] > 0.9
