import zipfile
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from cellfix.csi.channels import as_pairs
from cellfix.csi.locator import Locator
from cellfix.csi.model import load_model
from cellfix.csi.recipe import Recipe
from cellfix.errors import InputError


@pytest.fixture(scope="module")
def train(torch):
    from cellfix.csi.training import train

    return train


@pytest.fixture(scope="module")
def recipe(small_options):
    def make(name="mfcnet", **changes):
        return Recipe(**{"network": name, "options": small_options[name], "impairments": None, "epochs": 1} | changes)

    return make


@pytest.mark.parametrize("name", ["cmanet", "self-attention", "adcpm", "mfcnet"])
def test_each_network_learns_exports_and_states_an_honest_error(torch, train, recipe, free_space, tmp_path, name):
    from cellfix.csi.export import restore_network

    train(free_space(8000), recipe(name, epochs=2, learning_rate=1e-2, batch_size=64)).save(tmp_path / "model")
    model, test = load_model(tmp_path / "model"), free_space(2000, seed=1)
    fixes = Locator(model, threads=1).locate(csi := test.csi(np.arange(2000)))
    error_m = fixes.position_m - test.position_m
    centre_m = np.median(np.linalg.norm(test.position_m - [50, 50, 1.5], axis=1))
    assert np.median(np.linalg.norm(error_m, axis=1)) < centre_m / 5
    assert 0.92 < np.mean(np.linalg.norm(error_m[:, :2], axis=1) <= fixes.radius95_m) < 0.98
    assert 0.92 < np.mean(np.abs(error_m[:, 2]) <= 1.96 * np.sqrt(fixes.covariance_m2[:, 2, 2])) < 0.98
    with torch.no_grad():
        expected_m = restore_network(model)(torch.from_numpy(as_pairs(csi)))[0]
    np.testing.assert_allclose(fixes.position_m, expected_m, atol=2e-3)
    assert len(model.description.history) == 7
    assert model.description.history[-1].samples_seen == 2 * 6800


@pytest.mark.parametrize("name", ["mfcnet", "geometric"])
def test_a_stopped_run_resumes_to_the_same_weights(train, recipe, free_space, tmp_path, monkeypatch, name):
    monkeypatch.setattr("torch.onnx.export", lambda *_, **__: None)  # it is slow, and only the weights are compared
    recipe = partial(recipe, name, batch_size=32)
    data, settings, checkpoint = free_space(400), recipe(epochs=2, impairments={}), tmp_path / "checkpoint"

    def stop(share, words):
        if share > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(data, settings, checkpoint=checkpoint, report=stop)
    with pytest.raises(InputError, match="other data or settings"):
        train(free_space(400, seed=1), settings, checkpoint=checkpoint)
    shares = []
    resumed = train(data, settings, checkpoint=checkpoint, report=lambda share, words: shares.append(share))
    assert shares[0] > 0.5
    assert resumed.weights == train(data, settings).weights
    assert resumed.weights != train(data, recipe(epochs=2, impairments={}, seed=1)).weights


def test_minutes_end_the_run(train, recipe, free_space, monkeypatch):
    steps = []  # each takes a second, by the only clock that the loop sees
    clock = SimpleNamespace(monotonic=steps.__len__, process_time=steps.__len__)
    monkeypatch.setattr("cellfix.csi.training.time", clock)
    monkeypatch.setattr("cellfix.csi.training._Run._step", lambda *lesson: steps.append(lesson))
    last = train(free_space(200), recipe(epochs=None, minutes=0.25)).description.history[-1]
    assert last.wall_s == len(steps) == 15


def test_with_no_limit_a_small_set_stops_after_100_passes(train, recipe, free_space):
    assert train(free_space(50), recipe(epochs=None)).description.history[-1].samples_seen == 100 * 30


def test_further_training_starts_from_the_model_and_checks_the_site(train, recipe, free_space):
    data, brief = free_space(300, seed=2), Recipe(epochs=1, impairments=None, learning_rate=1e-4)
    first = train(free_space(4000), recipe(epochs=2, learning_rate=1e-2))
    further, fresh = train(data, brief, start=first), train(data, recipe())
    assert further.description.history[-1].median_m < fresh.description.history[-1].median_m / 2
    kept = {"amplitude", "centre_m", "spread_m"}
    assert further.description.scaling.model_dump(include=kept) == first.description.scaling.model_dump(include=kept)
    with pytest.raises(InputError, match="carrier_hz is 2600000000"):
        train(replace(data, site=data.site.model_copy(update={"carrier_hz": 2.6e9})), brief, start=first)
    with pytest.raises(InputError, match="cannot reshape"):
        train(data, recipe("cmanet"), start=first)


def test_measured_csi_is_not_impaired_again_and_silence_is_refused(train, recipe, free_space):
    data = free_space(100)
    measured = replace(data, channels=data.csi(np.arange(100)))
    measured.channels[::10] = 0
    assert train(measured, recipe(impairments={})).description.impairments is None
    with pytest.raises(InputError, match="only to traced data"):
        train(measured, recipe(impairments={"transmit_dbm": 0}))
    with pytest.raises(InputError, match="all zeros"):
        train(replace(measured, channels=0 * measured.channels), recipe())
    with pytest.raises(InputError, match="options of mfcnet: lstm_wdth"):
        train(data, recipe(options={"lstm_wdth": 3}))


def test_a_damaged_or_newer_model_is_refused(train, recipe, free_space, tmp_path):
    train(free_space(100), recipe()).save(file := tmp_path / "model")
    whole = file.read_bytes()
    for damaged in (b"", whole[:-50], whole[:3000] + b"\0" * 20 + whole[3020:]):
        file.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            load_model(file)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model.json", '{"format": "cellfix-csi-model", "version": 3}')
    with pytest.raises(InputError, match="version 3; upgrade"):
        load_model(file)


def test_the_best_weights_are_kept_and_a_check_with_no_fix_ends_nothing(train, recipe, free_space, monkeypatch):
    from cellfix.csi import training

    # The rate soars near the end, which ruins the weights; and the first check refuses every sample.
    monkeypatch.setattr(training, "learning_rate_share", lambda done: 1 if done < 0.8 else 300)
    errors, calls = training._Run._errors, iter(range(99))
    nothing = np.empty((0, 3)), np.empty((0, 3, 3)), 0.0
    monkeypatch.setattr(training._Run, "_errors", lambda run, rows: errors(run, rows) if next(calls) else nothing)
    model, test = train(free_space(3000), recipe(learning_rate=1e-2)), free_space(300, seed=1)
    medians_m = [check.median_m for check in model.description.history]
    error_m = np.linalg.norm(Locator(model, 1).locate(test.csi(np.arange(300))).position_m - test.position_m, axis=1)
    assert medians_m[0] == 1e6 and np.median(error_m) < 1.25 * min(medians_m) < 0.7 * medians_m[-1]


def test_a_batch_divided_among_threads_gives_the_same_gradients(torch, recipe, free_space, monkeypatch):
    from cellfix.csi import cores, training

    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)  # its rounding would hide a wrong share
    found = []
    for shards in (1, 3):
        run = training._Run(free_space(100), recipe("cmanet"), None, np.inf)
        run.shards, (_, csi, position_m) = shards, next(run._lessons(0, 32))
        with cores.side_by_side(shards) as share_out:
            run._step(csi, position_m, 1, share_out)
        found.append(torch.cat([weight.grad.flatten() for weight in run.network.parameters()]))
    np.testing.assert_allclose(*found, atol=1e-6)


def test_soap_finds_the_principal_axes_of_a_least_squares_and_solves_it_where_adamw_cannot(torch):
    from cellfix.csi.soap import Soap

    torch.manual_seed(0)
    axes, exact, missed = torch.linalg.qr(torch.randn(6, 6)).Q, torch.randn(6, 20) / 4, []
    for make in (torch.optim.AdamW, Soap):
        optimiser = make([{"params": [weight := torch.zeros(6, 20, requires_grad=True)]}])
        for step in range(400):
            inputs = torch.randn(32, 6) * torch.logspace(0, -2.5, 6) @ axes.T
            optimiser.param_groups[0]["lr"] = 0.03 * (1 - step / 400)
            optimiser.zero_grad()
            (inputs @ (weight - exact)).norm(dim=1).mean().backward()
            optimiser.step()
        missed.append(float((weight.detach() - exact).norm() / exact.norm()))
    assert missed[1] < 0.05 < 0.15 < missed[0]
    assert (optimiser.state[weight]["axes0"] * axes).sum(dim=0).abs().min() > 0.99
