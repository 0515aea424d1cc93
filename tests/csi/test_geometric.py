"""The default network's fixed parts, against closed forms."""

from dataclasses import replace

import numpy as np
import pytest

from cellfix.csi.channels import Paths, as_pairs, direct_paths, stations_in_sight, synthesise
from cellfix.csi.dataset import Dataset, Samples
from cellfix.csi.impairments import Impairments
from cellfix.csi.locator import Locator
from cellfix.csi.recipe import Recipe
from cellfix.csi.scaling import measure_scaling
from cellfix.errors import InputError
from cellfix.site.stations import LIGHT_SPEED, PlanarArray, Station

torch = pytest.importorskip("torch", reason="needs the train extra")
from cellfix.csi.networks.geometric.multilateration import Prior  # noqa: E402
from cellfix.csi.networks.geometric.network import GeometricNet  # noqa: E402
from cellfix.csi.training import train  # noqa: E402


@pytest.fixture(scope="module")
def wide(site):
    return site.model_copy(update={"subcarriers": 144, "bandwidth_hz": 20e6, "array": PlanarArray(rows=2, columns=3)})


def rays(site, position_m):
    """The length [sample, station, 2] and direction of the direct ray and of its echo off the ground."""
    offset_m = position_m[:, None, None] * [[1, 1, 1], [1, 1, -1]] - site.station_positions_m[:, None]
    length_m = np.linalg.norm(offset_m, axis=3)
    return length_m, offset_m / length_m[..., None]


def two_rays(site, count, seed=0):
    position_m = np.random.default_rng(seed).uniform([10, 20, 5], [90, 90, 20], (count, 3))
    length_m, direction = rays(site, position_m)
    gain = [1, -0.4] * np.exp(-2j * np.pi * length_m / site.wavelength_m) * site.wavelength_m / (4 * np.pi * length_m)
    delay_s = (length_m / LIGHT_SPEED).astype("f").ravel()
    paths = Paths(
        np.full((count, 3), 2, np.uint32), gain.astype("F").ravel(), delay_s, direction.astype("f").reshape(-1, 3)
    )
    return Dataset(site, Samples(position_m), paths)


def true_measurements(site, position_m):
    length_m, direction = rays(site, position_m)
    phase = 2 * np.pi * np.einsum("nsrk,sak->nsra", direction, site.antenna_offsets_wavelengths)
    column, row = phase[..., site.array.rows] - phase[..., 0], phase[..., 1] - phase[..., 0]
    return np.stack([length_m[..., 0], column[..., 0], row[..., 0], np.diff(length_m)[..., 0], row[..., 1]], axis=2)


def untrained(data, impairments=None):
    scaling = measure_scaling(data, np.arange(len(data)), impairments)
    return GeometricNet(data.site, scaling, GeometricNet.Options(width=8, link_width=8)).requires_grad_(False)


def arrivals(network, csi):
    return network.arrivals(torch.from_numpy(as_pairs(csi)))


def test_every_fit_parts_a_ray_from_its_ground_echo_within_one_tap(wide):
    data = two_rays(wide, 200)
    found, truth = arrivals(untrained(data), data.csi(np.arange(200))), true_measurements(wide, data.position_m)
    assert np.median(truth[..., 3]) < 15 / 4 and np.median(np.abs(found.single.numpy() - truth)[..., 0]) > 0.2
    error = (found.single[..., None] + found.split).numpy() - truth[..., None]
    error[:, :, [1, 2, 4]] = np.angle(np.exp(1j * error[:, :, [1, 2, 4]]))
    assert (np.percentile(np.abs(error), 90, axis=(0, 1)).T < [0.01, 1e-3, 1e-3, 0.03, 3e-3]).all()


def test_a_links_phase_changes_nothing_and_a_clock_only_the_lengths(wide):
    data = two_rays(wide, 50)
    network, csi = untrained(data, Impairments()), data.csi(np.arange(50))
    turns = np.random.default_rng(0).random((50, 3, 1, 1)) - 31.0 / LIGHT_SPEED * wide.offsets_hz
    before, after = arrivals(network, csi), arrivals(network, csi * np.exp(2j * np.pi * turns))
    assert np.median(np.abs((after.single - before.single).numpy() - [31, 0, 0, 0, 0]), axis=(0, 1)).max() < 0.01
    assert (after.shape - before.shape).abs().median() < 0.01


@pytest.mark.parametrize("rows, columns", [(1, 1), (1, 2), (2, 4), (4, 8)])
def test_noise_of_any_strength_is_not_taken_for_an_arrival(wide, rows, columns):
    data = two_rays(wide.model_copy(update={"array": PlanarArray(rows=rows, columns=columns)}), 100)
    network, rng = untrained(data, Impairments()), np.random.default_rng(0)
    assert arrivals(network, data.csi(np.arange(100))).heard.all()
    for power in Impairments().noise_power(wide) * np.array([0.01, 1, 3, 1e6]):
        noise = rng.normal(0, np.sqrt(power / 2), (100, *data.site.csi_shape, 2)) @ [1, 1j]
        assert arrivals(network, noise).heard.mean() < 0.01


def test_the_geometric_step_finds_position_clock_and_the_least_squares_covariance(wide):
    data = two_rays(wide, 20)
    network, truth = untrained(data), true_measurements(wide, data.position_m)
    measured = torch.tensor(truth + np.array([17, 2 * np.pi, 0, 0, -2 * np.pi])).float()
    weight = torch.tensor([3.0, 50, 20, 1, 5]).expand(20, 3, 5)
    state = torch.zeros(20, 4)
    prior = Prior(state, 1e-4 * torch.eye(4).expand(20, 4, 4))
    for _ in range(6):
        state, covariance = network.geometry.step(network.geometry.linearise(measured, state), weight, prior)
    np.testing.assert_allclose(state[:, :3] + network.centre_m, data.position_m, atol=1e-3)
    np.testing.assert_allclose(state[:, 3], 17, atol=1e-3)
    slopes = [(true_measurements(wide, data.position_m + step) - truth) * 1e5 for step in 1e-5 * np.eye(3)]
    rows = (np.stack([*slopes, 0 * truth + [1, 0, 0, 0, 0]], axis=3) * weight.numpy()[..., None]).reshape(20, 15, 4)
    np.testing.assert_allclose(covariance, np.linalg.inv(rows.swapaxes(1, 2) @ rows), rtol=1e-2, atol=1e-4)


def test_fixed_delays_and_phases_are_found_though_half_the_links_are_echoes(wide):
    data, rng = two_rays(wide, 600), np.random.default_rng(0)
    csi, hidden = data.csi(np.arange(600)), rng.random((600, 3)) < 0.5
    detour_m = rng.uniform(10, 100, (600, 3, 1, 1))
    csi[hidden] = (csi[::-1] * np.exp(-2j * np.pi * (detour_m + 100) / LIGHT_SPEED * wide.offsets_hz))[hidden]
    delay_m, phase = np.array([4.0, -9, 20]), rng.uniform(-3, 3, (3, 6))
    csi *= np.exp(1j * phase[..., None] - 2j * np.pi * delay_m[:, None, None] / LIGHT_SPEED * wide.offsets_hz)
    Impairments().apply(wide, csi, rng)
    network = untrained(replace(data, channels=csi))
    network.fit_radios([(torch.from_numpy(as_pairs(csi)), torch.tensor(data.position_m))])
    np.testing.assert_allclose(np.diff(network.finder.delay_offset_m), np.diff(delay_m), atol=0.3)
    assert np.abs(np.angle(np.exp(1j * (network.finder.phase_offset.T.numpy() - phase + phase[:, :1])))).max() < 0.05


def test_stations_in_sight_are_those_with_a_straight_path(wide):
    data = two_rays(wide, 2)
    data.channels.delay_s[[0, 6, 8]] *= 1.01
    assert stations_in_sight(wide, data.channels, data.position_m).tolist() == [2, 1]


@pytest.mark.parametrize("known, most_m", [(True, 0.6), (False, 6)])
def test_a_recording_with_a_timing_offset_trains_with_or_without_the_stations_places(wide, known, most_m):
    torch.set_num_threads(1)
    data, named = two_rays(wide, 2500), tuple(Station(name=station.name) for station in wide.stations)
    csi = 3e4 * synthesise(wide, data.channels) * np.exp(2j * np.pi * 2e-6 * wide.offsets_hz).astype("F")
    Impairments(transmit_dbm=-70, missing_share=0).apply(wide, csi, np.random.default_rng(0))
    site = wide if known else wide.model_copy(update={"stations": named})
    recipe = Recipe(epochs=6, batch_size=64, learning_rate=1e-2, options={"width": 48, "link_width": 32})
    fixes = Locator(train(Dataset(site, Samples(data.position_m[:2000]), csi[:2000]), recipe), 1).locate(csi[2000:])
    error_m = fixes.position_m - data.position_m[2000:]
    assert np.median(np.nan_to_num(np.linalg.norm(error_m, axis=1), nan=1e6)) < most_m
    assert 0.88 < np.mean(np.linalg.norm(error_m[:, :2], axis=1) <= fixes.radius95_m) < 0.99


def test_too_few_subcarriers_name_another_network(wide):
    with pytest.raises(InputError, match="8 subcarriers or more; try --network mfcnet"):
        untrained(two_rays(wide.model_copy(update={"subcarriers": 4}), 50))


def test_tilted_units_of_mixed_kinds_measure_the_bearings_that_the_geometry_predicts(shoebox):
    site, position_m = shoebox.site, shoebox.test_m[:50]
    data = Dataset(site, Samples(position_m), direct_paths(site, position_m))
    network = untrained(data)
    state = torch.nn.functional.pad(torch.tensor(position_m).float() - network.centre_m, (0, 1))
    found = arrivals(network, data.csi(np.arange(50)))
    residual = network.geometry.linearise(found.single, state).residual * network.geometry.fixed.usable * found.heard
    assert found.heard.mean() > 0.9 and residual[..., :3].abs().max() < 0.02
    assert network.geometry.fixed.usable[:, 2].tolist() == [0, 0, 0, 0, 1]
