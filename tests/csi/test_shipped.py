"""The models in the package, on the samples in the package, which they were not trained on."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from cellfix import track
from cellfix.csi import shipped
from cellfix.csi.channels import as_pairs
from cellfix.csi.dataset import Dataset, Samples, open_dataset
from cellfix.csi.impairments import Impairments
from cellfix.csi.locator import Locator
from cellfix.csi.model import load_model
from cellfix.csi.recipe import Recipe
from cellfix.errors import InputError
from cellfix.formats.gnss import read_fixes
from cellfix.site.stations import Origin, read_site

DATA = open_dataset(shipped.SAMPLES)
ROWS = np.tile(np.arange(len(DATA)), 8)


def received(impairments):
    csi = DATA.csi(ROWS)
    if impairments:
        impairments.apply(DATA.site, csi, np.random.default_rng(0))
    return csi


def errors_m(fixes, axes=3):
    return np.nan_to_num(np.linalg.norm((fixes.position_m - DATA.position_m[ROWS])[:, :axes], axis=1), nan=1e6)


def safe_share(fixes):
    return np.mean((fixes.status != "ok") | (errors_m(fixes, 2) <= fixes.radius95_m))


@pytest.fixture(scope="module", params=shipped.MODELS)
def locator(request):
    return Locator.load(request.param, threads=1)


def test_a_model_is_small_accurate_and_honest(locator):
    impairments = locator.model.description.impairments
    assert locator.site == read_site(shipped.SITE)
    assert shipped.model_file(locator.model.source).stat().st_size < 5e6
    fixes = locator.locate(received(impairments))
    assert np.median(errors_m(fixes)) < (0.4 if impairments else 0.05)
    assert np.mean(errors_m(fixes, 2) <= fixes.radius95_m) > 0.88
    assert np.nanmedian(fixes.radius95_m) < 1
    assert (np.linalg.eigvalsh(fixes.covariance_m2[fixes.status == "ok"]) > 0).all()


def test_the_graph_agrees_with_pytorch(torch, locator):
    from cellfix.csi.export import restore_network

    csi = received(locator.model.description.impairments)
    with torch.no_grad():
        expected_m = restore_network(locator.model)(torch.from_numpy(as_pairs(csi)))[0].numpy()
    fixes, alone = locator.locate(csi), locator.locate(csi[:1])
    assert np.nanmedian(np.abs(fixes.position_m - expected_m)) < 1e-4
    assert np.nanpercentile(np.abs(fixes.position_m - expected_m)[:, :2].T / fixes.radius95_m, 99) < 0.5
    np.testing.assert_allclose(alone.position_m, fixes.position_m[:1], atol=1e-2)


def test_csi_from_nowhere_gets_no_confident_point(locator):
    csi = received(locator.model.description.impairments)
    assert safe_share(locator.locate(csi[:, [3, 0, 5, 1, 2, 4]])) >= 0.95
    assert (
        safe_share(locator.locate(np.stack([np.roll(csi[:, n], 7 * n + 1, axis=0) for n in range(6)], axis=1))) >= 0.95
    )
    for transmit_dbm in (-100, -60):
        assert "ok" not in locator.locate(received(Impairments(transmit_dbm=transmit_dbm))).status


@pytest.mark.parametrize("factor", [1e-12, 1e-3, 32768, 1e30])
def test_csi_on_another_scale_gets_no_confident_point(locator, factor):
    assert safe_share(locator.locate(received(locator.model.description.impairments) * np.float32(factor))) >= 0.95


def test_each_model_copes_with_the_others_channel():
    assert safe_share(Locator.load("etoile-ideal", 1).locate(received(Impairments()))) >= 0.95
    assert np.percentile(errors_m(Locator.load("etoile", 1).locate(received(None))), 75) < 1


def test_a_shipped_model_locates_by_name_without_pytorch_or_sionna(tmp_path):
    np.save(tmp_path / "csi.npy", DATA.csi(np.arange(len(DATA))))
    script = "import sys; sys.modules.update(torch=None, onnx=None, sionna=None); import cellfix.__main__"
    words = ["csi", "locate", "csi.npy", "--model", "etoile-ideal", "-o", "fixes.csv"]
    subprocess.run([sys.executable, "-c", script, *words], check=True, cwd=tmp_path)
    found_m = pl.read_csv(tmp_path / "fixes.csv")["x_m", "y_m", "z_m"].to_numpy()
    assert np.nanmedian(np.linalg.norm(found_m - DATA.position_m, axis=1)) < 0.05


def test_a_users_file_wins_over_a_shipped_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_model("etoile-ideal").save("etoile")
    assert load_model("etoile").description.impairments is None
    with pytest.raises(InputError, match="or name etoile or etoile-ideal"):
        load_model("etiole")


def test_adapting_takes_on_a_recordings_scale_timing_and_phases(torch):
    from cellfix.csi.training import train

    rng = np.random.default_rng(0)
    turns = rng.random((6, 8, 1)) - (rng.normal(0, 30e-9, (6, 1, 1)) - 3e-6) * DATA.site.offsets_hz
    csi = received(Impairments()) * (32768 * np.exp(2j * np.pi * turns)).astype("F")
    recording = Dataset(DATA.site, Samples(DATA.position_m[ROWS[:300]]), csi[:300])
    adapted = train(recording, Recipe(epochs=1), start=load_model("etoile"))
    assert np.median(errors_m(Locator(adapted, 1).locate(csi))[300:]) < 1.5


def test_a_site_files_origin_lets_the_tracker_take_the_fixes(command, tmp_path):
    np.save(tmp_path / "csi.npy", DATA.csi(np.zeros(5, int)))
    (tmp_path / "times.csv").write_text("time\n" + "".join(f"{1_800_000_000 + second}\n" for second in range(5)))
    placed = DATA.site.model_copy(update={"origin": Origin(lat=48.0, lon=2.0)})
    (tmp_path / "site.json").write_text(placed.model_dump_json())
    words = ["csi", "locate", "csi.npy", "--model", "etoile", "--samples", "times.csv", "-o", "fixes.csv"]
    command(*words, cwd=tmp_path)
    with pytest.raises(InputError, match="--site file that has an origin"):
        read_fixes(tmp_path / "fixes.csv")
    command(*words, "--site", "site.json", cwd=tmp_path)
    last = track(fixes=tmp_path / "fixes.csv").table.row(-1, named=True)
    np.testing.assert_allclose(placed.origin.frame.to_local(last["lat"], last["lon"]), DATA.position_m[0, :2], atol=1)
