"""The guide's examples, run as they are written."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from cellfix.csi.channels import Paths, synthesise
from cellfix.csi.dataset import open_dataset
from cellfix.errors import SetupError
from cellfix.simulation.raytrace.backend import load_sionna
from cellfix.site.stations import Site

ROOT = Path(__file__).parents[2]
EXAMPLES = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs" / "csi-guide.md").read_text("utf-8"), re.DOTALL)


@pytest.fixture
def everything(torch):
    try:
        load_sionna()
    except SetupError as fault:
        pytest.skip(str(fault))


def test_the_examples_run_and_sionnas_layout_is_ours(everything, follow):
    follow("csi-guide.md")
    for found in (pl.read_csv("track.csv"), pl.read_ndjson("live.jsonl")):
        assert (
            np.median(np.abs(found["x_m", "y_m"].to_numpy() - pl.read_csv("route.csv")["x_m", "y_m"].to_numpy())) < 0.15
        )
    np.testing.assert_allclose(open_dataset("posed.h5").position_m[5:-5], pl.read_csv("route.csv")[5:-5, 1:], atol=0.1)
    fixes = pl.read_csv("fixes.csv")
    assert fixes["status", "device"].rows() == [("ok", "cart")] * 2
    assert np.hypot(fixes["x_m"] + 19, fixes["y_m"] - 1.5).max() < 20
    ours, sionnas = (open_dataset(name).csi(np.arange(2)) for name in ("walk.h5", "sionna.h5"))
    assert np.linalg.norm(ours - sionnas) < 0.1 * np.linalg.norm(sionnas)


def test_the_deepmimo_recipe():
    names = {}
    exec(next(code for _, code in EXAMPLES if "from_deepmimo" in code), names)
    rows, columns, count, spacing_hz, delay_s = 2, 3, 8, 1e6, 3e-7
    directions = np.array([[0.6, 0.48, 0.64], [0.8, -0.36, -0.48]])
    # DeepMIMO's panel faces x. Its antennas run along y, then up, and its subcarriers count from the first.
    up, along = np.divmod(np.arange(rows * columns), columns)
    tones = np.exp(-2j * np.pi * delay_s * spacing_hz * np.arange(count)) / np.sqrt(count)
    channels = [np.outer(np.exp(1j * np.pi * (along * y + up * z)), tones)[None, None] for _, y, z in directions]
    site = Site(
        carrier_hz=3.5e9,
        subcarrier_spacing_hz=spacing_hz,
        subcarriers=count,
        array={"rows": rows, "columns": columns},
        stations=[{"name": name, "azimuth_deg": 90} for name in "ab"],
    )
    paths = Paths(np.ones((1, 2), np.uint32), np.ones(2, "F"), np.full(2, delay_s, "f"), directions.astype("f"))
    ratio = names["from_deepmimo"](channels, rows, columns) / synthesise(site, paths)
    # They differ by one phase a link, since DeepMIMO's reference is the first antenna and ours the centre.
    np.testing.assert_allclose(ratio * ratio[:, :, :1, :1].conj(), 1, atol=1e-5)


def test_the_network_benchmark_draws_its_figures_and_resumes(everything, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    site = next(code for _, code in EXAMPLES if "cat > site.json" in code)
    subprocess.run(["sh", "-ec", site.replace('"scene"', '"max_depth": 0, "scene"')], check=True)
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    words = ["site.json", "work", "--epochs", "1", "--positions", "100", "--test-positions", "100", "--seeds", "2"]
    monkeypatch.setattr(sys, "argv", ["csi_networks.py", *words])
    first, second = (
        runpy.run_module("csi_networks", run_name="__main__") and capsys.readouterr().out for _ in range(2)
    )
    assert first.count("Training") == 6 and "Training" not in second
    table = Path("work/table.md").read_text("utf-8")
    assert table in first and table in second and table.count("\n| ") == 6 and "Over 2 seeds" in table
    assert len(list(Path("work").glob("csi-*.png"))) == 4
