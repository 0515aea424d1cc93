"""Radio maps against a simulated network whose powers are known, and as stored files."""

import zipfile
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import cellfix
from cellfix.errors import InputError
from cellfix.maps.map import BeamMap
from cellfix.maps.radio.fading import foretell
from cellfix.maps.radio.field import HEARD, MEASURED, SMOOTH_DBM, Smoothing, smooth_at
from cellfix.maps.radio.layer import Tallies, group_places, make_layer, merge_tallies
from cellfix.maps.radio.paths import trace_paths
from cellfix.maps.radio.scans import gather_scans
from cellfix.maps.radio.stored import to_arrays
from cellfix.maps.radio.transmitters import Transmitters
from cellfix.maps.reports import ReportLog, Reports
from cellfix.workflows.recordings import place_devices


@pytest.mark.parametrize(
    ("step_m", "step_s", "within_m"), [(0, 1, 0.5), (100, 0, 4)], ids=["each second", "each 100 m"]
)
def test_stepped_positions_give_the_path_between_them(step_m, step_s, within_m):
    time_s = np.arange(0, 200, 0.125)
    true_m = 400 * np.exp(1j * 10 * time_s / 400)
    held = np.floor(time_s / (step_s or step_m / 10))
    (path,) = trace_paths(time_s, true_m[np.searchsorted(held, held)])
    inside = time_s <= path.time_s[-1]
    assert np.abs(path.place_at(path.along_m(time_s)) - true_m)[inside].max() < within_m


def test_a_spike_is_dropped_and_an_outage_is_not_bridged():
    time_s = np.r_[0:60, 120:180].astype(float)
    place_m = 10 * time_s + 0j
    place_m[20] += 80j
    paths = list(trace_paths(time_s, place_m))
    assert [(path.time_s[0], path.time_s[-1]) for path in paths] == [(0, 59), (120, 179)]
    assert np.abs(paths[0].place_m.imag).max() < 0.1


def test_a_layer_is_smoothed_as_plain_kernel_regression_does():
    random, count, smoothing = np.random.default_rng(0), 400, Smoothing(6.0, 3.0, 0.25, 0.0, 3.0, 8.0)
    place_m = random.uniform(-10, 10, count) + 1j * random.uniform(-10, 10, count)
    way, transmitter = random.choice([1, -1], count), random.integers(0, 3, count, np.int32)
    rsrp_dbm = random.integers(-110, -70, count).astype(np.float32)
    places, place = group_places(place_m, way + 0j, np.ones(count), 4.0, np.arange(count))
    tally = np.stack([np.ones(count), rsrp_dbm, np.zeros(count)], axis=-1).astype(np.float32)
    layer = make_layer(4.0, places, merge_tallies(Tallies(place, transmitter, tally)))
    heard, (sums, found) = np.zeros(3, np.int32), np.zeros((2, 3, 4), np.float32)
    assert smooth_at(layer, smoothing, (1.0, -2.0, 1.0, 0.0), heard, -1, sums, heard, found) == 3
    weight = np.exp(-np.hypot((place_m.real - 1) / 6, (place_m.imag + 2) / 3)) * np.where(way > 0, 1, 0.25)
    assert found[:, HEARD] == pytest.approx(np.bincount(transmitter, weight), rel=1e-3)
    weight *= (1 + 8 * weight**2) / 3
    total = np.bincount(transmitter, weight)
    assert found[:, MEASURED] == pytest.approx(total, rel=1e-3)
    assert found[:, SMOOTH_DBM] == pytest.approx(np.bincount(transmitter, weight * rsrp_dbm) / total, abs=0.01)


def test_fading_is_foretold_as_by_the_joint_gaussian():
    along_m, residual = np.array([0.0, 3, 4, 20, 22]), np.array([1.0, -0.5, 0.3, 2.0, 1.2])
    apart_m = np.abs(along_m[:, None] - along_m)
    joint = 0.3 * np.exp(-apart_m / 2) + 0.7 * np.exp(-apart_m / 30)
    last = slow = doubt = 0.0
    for n, travel_m in enumerate(np.diff(along_m, prepend=-1e4)):
        parts = (np.exp(-travel_m / 2), 0.3), (np.exp(-travel_m / 30), 0.7)
        mean, variance, covariance, before = foretell(last, slow, doubt, *parts)
        gains = np.linalg.solve(joint[:n, :n], joint[:n, n])
        assert (mean, variance) == pytest.approx((gains @ residual[:n], 1 - gains @ joint[:n, n]), abs=1e-5)
        last, slow = residual[n], parts[1][0] * slow + covariance / variance * (residual[n] - mean)
        doubt = before - covariance**2 / variance


def test_scans_that_a_logger_repeats_are_not_surveyed_again(district):
    reports = district.survey.devices["walk003"]
    again = replace(reports, time_s=reports.time_s + 0.4)

    def scan_times_s(each):
        recordings = place_devices([("log", ReportLog({"phone": each}))], [], Counter())
        return gather_scans(recordings, district.city.frame, Transmitters.of([each]), Counter()).time_s

    np.testing.assert_array_equal(scan_times_s(Reports.merged([reports, again])), scan_times_s(reports))


def test_a_stored_map_is_the_same_map_and_holds_no_times_or_names(district, tmp_path):
    district.map.save(tmp_path / "a.map")
    before, after = to_arrays(district.map.radio), to_arrays(BeamMap.load(tmp_path / "a.map").radio)
    for name, array in before.items():
        np.testing.assert_array_equal(after[name], array)
        assert float(np.abs(array).max()) < 1e8  # Unix times are larger
    with zipfile.ZipFile(tmp_path / "a.map") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"walk" not in content and "walk".encode("utf-32-le") not in content


@pytest.mark.parametrize(
    ("entry", "damage"),
    [
        ("local_heard", lambda array: array + 10_000),
        ("local_counts", lambda array: array + 1),
        ("local_places", lambda array: array * np.nan),
        ("regional_tallies", lambda array: array[1:]),
        ("traffic", lambda array: array[1:]),
        ("transmitters", lambda array: array[::-1]),
        ("change_log_odds", lambda array: array[1:]),
    ],
)
def test_a_damaged_entry_is_named(district, tmp_path, entry, damage):
    district.map.save(tmp_path / "a.map")
    with np.load(tmp_path / "a.map") as stored:
        np.savez(tmp_path / "b.npz", **dict(stored) | {f"radio_{entry}": damage(stored[f"radio_{entry}"])})
    with pytest.raises(InputError, match=rf"b\.npz.*{entry}.*damaged"):
        BeamMap.load(tmp_path / "b.npz")


def test_a_file_for_each_technology_is_one_pass(district):
    reports = district.survey.devices["walk003"]
    reports = replace(reports, rat=(reports.pci % 2).astype(np.int8))
    logs = [(name, ReportLog({"phone": reports[reports.rat == rat]})) for rat, name in enumerate(("nr", "lte"))]
    (recording,) = place_devices(logs, [], Counter())
    assert len(recording.reports) == len(reports) and (np.diff(recording.time_s) >= 0).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda each: replace(each, lat=each.lat * np.nan, lon=each.lon * np.nan), "no report has a position"),
        (lambda each: replace(each, lat=each.lat * 0 + 48, lon=each.lon * 0 + 2), "positions never change"),
        (lambda each: each[:30], "at least 20 scans"),
    ],
)
def test_a_log_that_cannot_make_a_map_says_why(district, change, message):
    with pytest.raises(InputError, match=message):
        cellfix.calibrate(ReportLog({"a": change(district.survey.devices["walk003"])}))
