"""Locating, with a model and a data set stored in format 1. Never rebuild those files: they must always open.

All are simulated: the `free_space` fixture's channels, and a small MFCNet and geometric network trained on them.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest

from cellfix.csi.dataset import Samples, open_dataset
from cellfix.csi.locator import Locator
from cellfix.csi.model import load_model
from cellfix.csi.recipe import Recipe
from cellfix.errors import InputError
from cellfix.formats.csi.arrays import CsiArray
from cellfix.workflows.csi_import import import_csi
from cellfix.workflows.csi_locate import locate_csi
from cellfix.workflows.csi_train import train_csi

MODEL, DATA = (Path(__file__).with_name("stored") / name for name in ("version1.model", "version1.h5"))
AXES = "sample,station,antenna,subcarrier"


@pytest.fixture(scope="module")
def locator():
    return Locator.load(MODEL, threads=1)


@pytest.fixture
def csi():
    return open_dataset(DATA).csi(np.arange(4))


def test_files_of_format_1_locate_without_pytorch(tmp_path):
    script = "import sys; sys.modules.update(torch=None, safetensors=None, onnx=None, sionna=None); import runpy; "
    script += "runpy.run_module('cellfix', run_name='__main__')"
    words = ["csi", "locate", DATA, "--model", MODEL, "-o", tmp_path / "fixes.csv"]
    subprocess.run([sys.executable, "-c", script, *words], check=True)
    error_m = pl.read_csv(tmp_path / "fixes.csv")["x_m", "y_m", "z_m"].to_numpy() - open_dataset(DATA).position_m
    assert np.median(np.linalg.norm(error_m, axis=1)) < 5


@pytest.mark.parametrize("model", [MODEL, MODEL.with_name("version1-geometric.model")])
def test_a_model_of_format_1_trains_further(torch, tmp_path, model):
    train_csi(DATA, tmp_path / "model", Recipe(epochs=1, impairments=None, learning_rate=1e-5), start=model)
    assert load_model(tmp_path / "model").description.history[-1].median_m < 5
    assert [file.name for file in tmp_path.iterdir()] == ["model"]


def test_the_command_writes_every_column_and_no_position_for_silence(command, locator, csi, tmp_path):
    csi[1] = 0
    np.save(tmp_path / "csi.npy", csi.transpose(3, 0, 1, 2))
    (tmp_path / "samples.csv").write_text("Time;Device\n" + "".join(f"2024-05-31 14:00:0{i};=a\n" for i in range(4)))
    words = "csi locate csi.npy --axes subcarrier,sample,station,antenna --samples samples.csv --zone +02:00 -o f.csv"
    assert "3 ok, 1 no_signal (every link is zero)" in command(*words.split(), "--model", MODEL, cwd=tmp_path).stdout
    table, fixes = pl.read_csv(tmp_path / "f.csv"), locator.locate(csi)
    covariance = [f"cov_{axes}_m2" for axes in ("xx", "xy", "yy", "xz", "yz", "zz")]
    assert table.columns[:-1] == [
        "x_m",
        "y_m",
        "z_m",
        "radius95_m",
        "status",
        *covariance,
        "time",
        "device",
        "lat",
        "lon",
    ]
    assert table.drop_in_place("reason").to_list() == [None, "every link is zero", None, None]
    assert [value for value in table.row(1) if value is not None] == ["no_signal", "2024-05-31T12:00:01.000000Z", "'=a"]
    np.testing.assert_allclose(table["x_m", "y_m", "z_m"], fixes.position_m, atol=1e-3)
    np.testing.assert_allclose(table["cov_yy_m2"], fixes.covariance_m2[:, 1, 1], rtol=1e-4)
    np.testing.assert_allclose((table["lat"] - 48) * 111_190, table["y_m"], atol=0.02)
    np.testing.assert_allclose((table["lon"] - 2) * 74_625, table["x_m"], atol=0.02)


def test_csi_that_cannot_be_used_names_the_mismatch(locator, csi):
    with pytest.raises(InputError, match=r"4 stations where .*version1.model has 3, and 3 antennas"):
        locator.locate(csi.swapaxes(1, 2))
    with pytest.raises(InputError, match="four axes"):
        locator.locate(csi[0])
    with pytest.raises(InputError, match="real numbers"):
        locator.locate(csi.real)
    csi[2, 1, 3, 5] = np.nan
    with pytest.raises(InputError, match="sample 2, station 1, antenna 3, subcarrier 5"):
        locator.locate(csi)


def test_a_failure_leaves_the_old_output(locator, csi, site, tmp_path):
    np.save(array := tmp_path / "csi.npy", csi)
    (output := tmp_path / "fixes.csv").write_text("old")
    import_csi(array, AXES, Samples(), site.model_copy(update={"bandwidth_hz": 40e6}), tmp_path / "wide")
    with pytest.raises(InputError, match=r"wide: it does not match.*subcarrier_spacing_hz"):
        locate_csi(tmp_path / "wide", locator, output)
    with pytest.raises(InputError, match="4 samples, and the table of samples has 3 rows"):
        locate_csi(array, locator, output, samples=Samples(time_s=np.zeros(3)))
    with pytest.raises(InputError, match="also an input"):
        locate_csi(array, locator, array)
    csi[3, 0, 0, 0] = np.inf
    np.save(array, csi)
    with pytest.raises(InputError, match=r"csi.npy: NaN or infinity at sample 3"):
        import_csi(array, AXES, Samples(), site, output)
    assert output.read_text() == "old"
    assert sorted(file.name for file in tmp_path.iterdir()) == ["csi.npy", "fixes.csv", "wide"]


def test_reading_a_whole_array_keeps_only_a_batch_in_memory(tmp_path):
    np.save(tmp_path / "csi.npy", np.ones((200, 4, 16, 1024), np.complex64))
    array, process = CsiArray(tmp_path / "csi.npy", AXES), psutil.Process()
    before = process.memory_info().rss
    assert all(array.csi(np.array([sample])).all() for sample in range(200))
    assert process.memory_info().rss - before < 30e6  # of 105 MB
