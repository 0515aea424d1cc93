"""The multipath method, in a room whose radios' faults are known."""

import re
from dataclasses import replace

import numpy as np
import pytest

from cellfix.csi.dataset import Dataset, Samples
from cellfix.csi.locator import Locator
from cellfix.csi.model import load_model
from cellfix.csi.multipath.arrivals import find_arrivals
from cellfix.csi.multipath.judge import Judge, Lessons
from cellfix.csi.multipath.matches import FEATURES
from cellfix.csi.multipath.motion import Motion
from cellfix.csi.recipe import Recipe
from cellfix.csi.selection import train_best
from cellfix.errors import InputError


def scores(model, csi, true_m):
    fixes = Locator(model, 1).locate(csi)
    error_m = np.nan_to_num(np.linalg.norm((fixes.position_m - true_m)[:, :2], axis=1), nan=1e6)
    return *np.percentile(error_m, [50, 90]), np.mean(error_m <= fixes.radius95_m)


def tones(count, taps):
    return np.exp(-2j * np.pi * np.multiply.outer(taps, np.arange(count) - count // 2) / count)


@pytest.mark.parametrize("count", [30, 97, 272])
@pytest.mark.parametrize("start", [-7.3, 0.41])
def test_arrivals_are_found_between_the_taps_at_any_scale(count, start):
    taps, sizes = start + np.array([0, 2.3, 7.8]), np.array([[0.5, 1j, 0.2], [0.5j, -1, 0.2]])
    found = find_arrivals((1e-12 * sizes @ tones(count, taps)).astype("F")[None, None], np.array([2]))
    assert found.found == 3
    np.testing.assert_allclose((found.delay[0, 0, :3] - taps + 1) % count, 1, atol=0.02)
    np.testing.assert_allclose(found.power[0, 0, :3], 1e-24 * np.abs(sizes[0]) ** 2, rtol=0.03)
    np.testing.assert_allclose(found.values[0, 0, :3, 1] / found.values[0, 0, :3, 0], sizes[1] / sizes[0], atol=0.03)


def test_the_leading_edge_is_nearer_a_first_path_than_its_blurred_peak_is():
    sizes = [1, 0.5, 0.8] * np.exp(2j * np.pi * np.random.default_rng(0).random((200, 1, 1, 3)))
    found = find_arrivals((sizes @ tones(128, np.array([20, 20.15, 20.4]))).astype("F"), np.array([1]))
    assert np.median(np.abs(found.first - 20)) < 0.6 * np.median(np.abs(found.delay[..., 0] - 20))


@pytest.mark.parametrize("ports", [1, 4, 16])
def test_noise_is_no_arrival(ports):
    noise = np.random.default_rng(0).normal(size=(200, 1, ports, 128, 2)) @ [1, 1j]
    assert find_arrivals(noise.astype("F"), np.array([ports])).found.mean() < 0.02


def test_the_judge_learns_a_bias_a_spread_and_a_share_of_wrong_matches():
    rng, features = np.random.default_rng(0), np.zeros((20_000, FEATURES), np.float32)
    features[:, 1], features[::2, -1] = 1, 1
    noisy = features[:, -1] > 0
    error = np.where(noisy, 0.1, 0) + np.where(noisy, 0.08, 0.02) * rng.standard_t(4, len(noisy))
    error = np.where(rng.random(len(noisy)) < 0.3, rng.uniform(-1, 1, len(noisy)), error)
    verdicts = Judge.untrained(rng).taught(Lessons(features, error, 0 * error, 0 * error + 0.5), rng)(features[:2])
    np.testing.assert_allclose(verdicts.bias, [0.1, 0], atol=0.01)
    np.testing.assert_allclose(verdicts.sigma, [0.08, 0.02], rtol=0.15)
    np.testing.assert_allclose(verdicts.chance, 0.7, atol=0.04)


def test_neighbours_are_of_one_device_and_ignore_an_outlier():
    time_s, device = np.repeat(np.arange(40) / 4, 2), np.array(["a", "b"] * 40, object)
    true_m = np.column_stack([time_s, 0.1 * time_s**2 + 50 * (device == "b"), 0 * time_s])
    fixes_m = true_m + 20 * (np.arange(80) == 41)[:, None]
    between_m, sigma_m = Motion(time_s, device, 80).between(fixes_m, np.tile(0.04 * np.eye(3), (80, 1, 1)))
    np.testing.assert_allclose(between_m[4:-4], true_m[4:-4], atol=0.03)
    assert np.isinf(sigma_m[[0, 1, -1]]).all() and np.isfinite(sigma_m[4:-4]).all()


def test_cables_ports_and_scale_are_found_with_no_labels(shoebox, blind_model):
    found, ports = blind_model.arrays["multipath"], shoebox.site.antenna_polarisations >= 0
    np.testing.assert_allclose(np.diff(found["delay"]) * 1e-8, np.diff(shoebox.cable_s), atol=0.6e-9)
    ratio = found["gain"] / (1e5 * shoebox.port_gain)
    assert np.abs(np.angle(ratio / ratio[:, :1], deg=True))[ports].max() < 6
    assert np.abs(20 * np.log10(np.abs(ratio[ports]))).max() < 2
    assert found["jitter"] == pytest.approx(0.1, abs=0.025)
    delay_ns = (shoebox.cable_s[4] - shoebox.cable_s.min()) * 1e9
    line = next(each for each in blind_model.description.findings if each.startswith("unit4"))
    assert float(line.split()[2]) == pytest.approx(delay_ns, abs=1)


def test_another_run_at_another_height_and_power_is_located_from_a_saved_model(shoebox, blind_model, tmp_path):
    blind_model.save(tmp_path / "model")
    median_m, p90_m, coverage = scores(load_model(tmp_path / "model"), shoebox.test * np.float32(30), shoebox.test_m)
    assert median_m < 0.2 and p90_m < 0.45 and coverage > 0.9
    assert np.nanmedian(Locator(blind_model, 1).locate(shoebox.test).radius95_m) < 2 * p90_m


def test_it_calibrates_with_no_scene_and_no_times_and_echoes_help(shoebox, blind_model):
    model = train_best(Dataset(shoebox.site, Samples(), shoebox.survey), Recipe(), tracing=lambda *_: "no tracer")
    assert model.description.findings[0] == "echoes are not used: no tracer"
    median_m, p90_m, coverage = scores(model, shoebox.test, shoebox.test_m)
    assert 1.5 * scores(blind_model, shoebox.test, shoebox.test_m)[0] < median_m < 0.45 and p90_m < 1 and coverage > 0.9


def test_a_calibration_that_cannot_be_right_is_refused(shoebox):
    def train(csi, site=shoebox.site):
        train_best(
            Dataset(site, Samples(time_s=shoebox.time_s[:100]), csi), Recipe(minutes=1e-3), tracing=shoebox.tracing
        )

    with pytest.raises(InputError, match="no calibration makes its samples fit"):
        train(shoebox.survey[::4].conj())
    with pytest.raises(InputError, match="stays in one place"):
        train(shoebox.record(np.tile([10.0, 8, 1], (100, 1))))
    with pytest.raises(InputError, match="position_m for three stations"):
        stations = tuple(each.model_copy(update={"position_m": None}) for each in shoebox.site.stations)
        train(shoebox.survey[:100], shoebox.site.model_copy(update={"stations": stations}))


def test_a_misplaced_station_is_named_and_does_little_harm(shoebox):
    wrong = shoebox.site.stations[1].model_copy(update={"position_m": (20.0, 2.0, 5.0)})
    site = shoebox.site.model_copy(update={"stations": (shoebox.site.stations[0], wrong, *shoebox.site.stations[2:])})
    model = train_best(Dataset(site, Samples(shoebox.survey_m), shoebox.survey), Recipe(network="multipath"))
    (line,) = (line for line in model.description.findings if "Check its position_m" in line)
    assert line.startswith("unit1")
    np.testing.assert_allclose(np.array(re.search(r"at x (.*), y (\S*)", line).groups(), float), [29, 2], atol=1.5)
    median_m, _, coverage = scores(model, shoebox.test, shoebox.test_m)
    assert median_m < 0.6 and coverage > 0.88


@pytest.mark.parametrize("labelled", [True, False])
def test_a_drawing_whose_walls_are_off_is_corrected(shoebox, labelled):
    def drawn(position_m):
        paths, images_m = shoebox.tracing()(position_m)
        beyond_m = np.where((images_m < 0) | (images_m > [30, 20, 99]), np.sign(images_m) * [1.2, 1.2, 0], 0)
        return paths, images_m + beyond_m

    data = Dataset(shoebox.site, Samples(shoebox.survey_m if labelled else None, shoebox.time_s), shoebox.survey)
    model = train_best(data, Recipe(network="multipath"), tracing=lambda *_: drawn)
    median_m, _, coverage = scores(model, shoebox.test, shoebox.test_m)
    assert "the walls were moved" in model.description.findings[0] and median_m < 0.25 and coverage > 0.9


def test_a_model_whose_arrays_do_not_fit_is_refused(blind_model):
    arrays = blind_model.arrays["multipath"]
    for change in ({"held": arrays["held"] + 50}, {"shape": arrays["shape"] + 1}, {"gain": arrays["gain"][:2]}):
        with pytest.raises(InputError, match="damaged"):
            Locator(replace(blind_model, arrays={"multipath": arrays | change}))
