"""CSI that a model was not trained for is covered or rejected, and its cause is named."""

import numpy as np
import pytest

from cellfix.csi.channels import synthesise
from cellfix.csi.dataset import Dataset, Samples, open_dataset
from cellfix.csi.fixes import CsiFixes
from cellfix.csi.impairments import Impairments
from cellfix.csi.locator import Locator
from cellfix.csi.recipe import Recipe
from cellfix.csi.selection import train_best
from cellfix.csi.shipped import SAMPLES

PARIS, ROWS = open_dataset(SAMPLES), np.tile(np.arange(50), 4)


def delayed(csi, site, delays_ns):
    return csi * np.exp(-2j * np.pi * 1e-9 * np.reshape(delays_ns, (-1, 1, 1)) * site.offsets_hz).astype("F")


def outcome(locator, csi, true_m):
    fixes = locator.locate(csi, watch := locator.watch())
    error_m = np.linalg.norm((fixes.position_m - true_m)[:, :2], axis=1)
    return fixes, np.mean(~(error_m > fixes.radius95_m)), " ".join(locator.findings(watch))


def in_paris(**changes):
    csi = synthesise(PARIS.site.model_copy(update=changes), PARIS.channels, ROWS)
    Impairments().apply(PARIS.site, csi, np.random.default_rng(0))
    return csi


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (in_paris, ""),
        (lambda: in_paris().conj(), "conjugated"),
        (lambda: delayed(in_paris(), PARIS.site, [2, -7, 8, 0, -3, 5]), "has changed by"),
        (lambda: in_paris(bandwidth_hz=25e6), "band"),
        (lambda: in_paris(array=PARIS.site.array.model_copy(update={"spacing_wavelengths": 0.55})), "band"),
    ],
)
def test_the_shipped_model_is_safe_and_names_the_cause(spoil, cause):
    _, safe, findings = outcome(Locator.load("etoile", 1), spoil(), PARIS.position_m[ROWS])
    assert safe > 0.92 and cause in findings and bool(findings) == bool(cause)


@pytest.mark.parametrize(
    "spoil, reason, cause",
    [
        (np.conj, "fits no place on this site", "conjugated"),
        (lambda csi: np.fft.ifftshift(csi, axes=3), "fits no place on this site", "FFT order"),
        (lambda csi: np.random.default_rng(0).normal(size=(*csi.shape, 2)) @ [1, 1j], "only noise", "only noise"),
    ],
)
def test_each_rejection_has_a_reason_and_the_run_a_cause(shoebox, blind_model, spoil, reason, cause):
    fixes, _, findings = outcome(Locator(blind_model, 1), spoil(shoebox.test[:60]), shoebox.test_m[:60])
    assert set(fixes.status) == {"rejected"} and np.mean(fixes.reason == reason) > 0.6 and cause in findings


def test_a_cable_that_changes_in_a_stream_is_noticed_and_taken_up(shoebox, blind_model):
    locator, csi = Locator(blind_model, 1), shoebox.test.copy()
    csi[100:] = delayed(csi[100:], shoebox.site, [0, 0, 15, 0, 0])
    watch = locator.watch()
    fixes = CsiFixes.join([locator.locate(sample[None], watch) for sample in csi])
    error_m = np.linalg.norm((fixes.position_m - shoebox.test_m)[:, :2], axis=1)
    assert not any(fixes.reason[:100]) and "radius widened" in fixes.reason[-1]
    assert np.mean(error_m <= fixes.radius95_m) > 0.9 and np.median(error_m[-50:]) < 0.25
    (finding,) = locator.findings(watch)
    assert finding.startswith("the delay of unit2") and float(finding.split()[7]) == pytest.approx(15, abs=1.5)


def test_a_cable_that_changes_late_in_a_long_file_is_noticed(shoebox, blind_model):
    locator, rows = Locator(blind_model, 1), np.arange(600) % 300
    csi = shoebox.test[rows]
    csi[400:] = delayed(csi[400:], shoebox.site, [0, -6, 0, 0, 0])
    _, safe, findings = outcome(locator, csi, shoebox.test_m[rows])
    assert safe > 0.9 and findings.startswith("the delay of unit1")


def test_a_papers_network_refuses_foreign_csi(torch, free_space, small_options):
    recipe = Recipe(network="mfcnet", options=small_options["mfcnet"], impairments=None, epochs=1, learning_rate=1e-2)
    model, test = train_best(free_space(4000), recipe), free_space(200, seed=1)
    assert [each.method for each in model.description.scores] == ["mfcnet", "fingerprints"]
    locator, csi = Locator(model, 1), test.csi(np.arange(200))
    assert np.mean(locator.locate(csi).status == "ok") > 0.93
    for foreign in (csi.conj(), csi[:, [1, 2, 0]]):
        assert outcome(locator, foreign, test.position_m)[1] > 0.95


def test_surveyed_spots_that_no_geometry_explains_are_found_by_their_fingerprints(torch, site, small_options):
    rng, spot = np.random.default_rng(0), np.repeat(np.arange(12), 25)
    spots_m, channels = rng.uniform(0, 5, (13, 3)), rng.normal(size=(13, *site.csi_shape, 2)) @ [1, 1j]

    def heard(spot):
        turns = rng.random((len(spot), 3, 1, 1)) + rng.random((len(spot), 3, 1, 1)) * np.arange(site.subcarriers)
        return (channels[spot] * np.exp(2j * np.pi * turns) * rng.normal(1, 0.05, channels[spot].shape)).astype("F")

    model = train_best(Dataset(site, Samples(spots_m[spot]), heard(spot)), Recipe(epochs=1))
    kept, *rivals = model.description.scores
    assert model.description.network == kept.method == "fingerprints" and all(each.cost > kept.cost for each in rivals)
    fixes = Locator(model).locate(heard(np.arange(13)))
    np.testing.assert_allclose(fixes.position_m[:12], spots_m[:12], atol=0.01)
    assert fixes.radius95_m[:12].max() < 0.5
    assert not np.linalg.norm((fixes.position_m - spots_m)[12, :2]) > fixes.radius95_m[12]
