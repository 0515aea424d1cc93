"""Poses, streams and the four commands."""

import io
import json
import subprocess
import sys
from collections import Counter

import numpy as np
import polars as pl
import pytest

from cellfix.csi.dataset import Samples, open_dataset
from cellfix.csi.locator import Locator
from cellfix.errors import InputError
from cellfix.formats.csi.poses import read_poses
from cellfix.workflows.csi_import import join_poses
from cellfix.workflows.csi_locate import locate_csi, locate_stream

AXES, POSE_S = "sample,station,antenna,subcarrier", np.arange(-5, 90, 0.1)


@pytest.fixture(scope="module")
def folder(shoebox, blind_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hall")
    np.save(folder / "survey.npy", shoebox.survey)
    np.save(folder / "test.npy", shoebox.test[:60])
    pl.DataFrame({"time": shoebox.time_s, "device": "cart"}).write_csv(folder / "times.csv")
    pl.DataFrame({"time": 1.8e9 + np.arange(60) / 2, "device": "=a,b"}).write_csv(folder / "test.csv")
    (folder / "site.json").write_text(shoebox.site.model_copy(update={"scene": None}).model_dump_json())
    blind_model.save(folder / "blind.model")
    return folder


def poses(shoebox, ahead_s):
    return pl.DataFrame(
        np.column_stack([1.8e9 + POSE_S + ahead_s, shoebox.route_m(POSE_S)]), ["time", "x_m", "y_m", "z_m"]
    )


def test_a_tum_log_on_a_clock_since_boot_labels_a_recording_that_then_trains(run, shoebox, folder, monkeypatch):
    monkeypatch.chdir(folder)
    rows = poses(shoebox, 1234.56 - 1.8e9).to_numpy()
    np.savetxt(
        "poses.txt", np.hstack([rows, np.tile([0, 0, 0, 1], (len(rows), 1))]), "%.4f", header="timestamp tx ty tz"
    )
    said = run(
        *f"csi import survey.npy --axes {AXES} --samples times.csv --poses poses.txt --site site.json -o a.h5".split()
    )
    assert "1,799,998,765." in said and "have no position" in said
    position_m = open_dataset("a.h5").position_m
    np.testing.assert_allclose(position_m[:355], shoebox.survey_m[:355], atol=0.08)
    assert np.isnan(position_m[365:]).all()
    said = run(*["csi", "train", "a.h5", "--network", "multipath", "--minutes", "0.02", "-o", "a.model"])
    assert "unit3: delay" in said and "error of multipath" in said and "error of fingerprints" in said


def test_with_no_stations_placed_the_offset_comes_from_crossings_and_is_never_guessed(shoebox, tmp_path):
    stations = tuple(each.model_copy(update={"position_m": None}) for each in shoebox.site.stations)
    site, time_s = shoebox.site.model_copy(update={"stations": stations}), np.arange(400) / 4
    lap_s = np.abs(time_s - 45)  # out and back
    np.save(array := tmp_path / "csi.npy", shoebox.record(shoebox.route_m(lap_s)))
    log = pl.DataFrame(np.column_stack([time_s + 7.3, shoebox.route_m(lap_s)]), ["time", "x_m", "y_m", "z_m"])
    assert join_poses(array, AXES, Samples(time_s=time_s), site, log).offsets_s[""] == pytest.approx(7.3, abs=0.15)
    other = log.with_columns(x_m=pl.col("time") / 5, y_m=3.0)
    with pytest.raises(InputError, match="--pose-offset"):
        join_poses(array, AXES, Samples(time_s=time_s), shoebox.site, other)
    assert (
        join_poses(array, AXES, Samples(time_s=time_s), site, other, offset_s=7.3).samples.position_m[0, 0] == 7.3 / 5
    )


def test_poses_may_be_unsorted_and_have_gaps_but_not_two_places_at_once(tmp_path):
    (file := tmp_path / "poses.csv").write_text("Time;X;Y\n1;1,0;0\n0;0;0\n1,5;;\n2;2;0\n3;3;0\n20;9;9\n")
    np.testing.assert_equal(
        read_poses(file)[""].at(np.array([0.5, 1.5, 10, 20, 21]))[:, 0], [0.5, 1.5, np.nan, 9, np.nan]
    )
    file.write_text("time,x_m,y_m\n0,0,0\n1,1,0\n1,8,0\n")
    with pytest.raises(InputError, match=r"line 4.*another position"):
        read_poses(file)
    file.write_text("0 0 0 0 0 0 0 1\n1 0 0 0\n")
    with pytest.raises(InputError, match="line 2: a TUM trajectory has 8"):
        read_poses(file)


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def streamed(locator, content, **options):
    lines = []
    locate_stream(io.BytesIO(content), locator, lines.append, Counter(), **options)
    return pl.read_csv("".join(lines).encode())


@pytest.mark.parametrize(
    "pack", [npy, np.ndarray.tobytes, lambda csi: b"".join(npy(each.astype(complex)) for each in csi)]
)
def test_a_stream_gives_the_rows_of_the_file(shoebox, blind_model, folder, pack):
    locator, samples = (
        Locator(blind_model),
        Samples(time_s=1.8e9 + np.arange(60) / 3, device=np.full(60, "=a,b", object)),
    )
    locate_csi(folder / "test.npy", locator, folder / "fixes.csv", samples=samples)
    ours, theirs = streamed(locator, pack(shoebox.test[:60]), samples=samples), pl.read_csv(folder / "fixes.csv")
    assert ours.columns == theirs.columns and ours["status", "time", "device"].equals(
        theirs["status", "time", "device"]
    )
    np.testing.assert_allclose(
        ours["x_m", "radius95_m", "cov_xy_m2"], theirs["x_m", "radius95_m", "cov_xy_m2"], atol=1e-3
    )


def test_a_stream_outlives_a_nan_and_names_a_cut_or_a_wrong_shape(shoebox, blind_model):
    locator, csi = Locator(blind_model, 1), shoebox.test[:3].copy()
    csi[1, 0, 0, 0] = np.nan
    assert streamed(locator, npy(csi))["reason"].to_list() == [None, "NaN or infinity", None]
    with pytest.raises(InputError, match="ends within sample 2"):
        streamed(locator, csi.tobytes()[:-8])
    with pytest.raises(InputError, match="4 stations where"):
        streamed(locator, npy(csi[:, :4]))


def test_a_sample_is_answered_before_the_next_comes_and_the_lines_feed_live(command, shoebox, folder):
    words = [sys.executable, "-m", "cellfix", "csi", "locate", "-", "--model", "blind.model", "--samples", "test.csv"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder) as process:
        lines = [process.stdout.readline()]
        for sample in shoebox.test[:60]:
            process.stdin.write(sample.tobytes())
            process.stdin.flush()
            lines.append(process.stdout.readline())
    assert process.returncode == 0
    track = pl.DataFrame(map(json.loads, command("live", input=b"".join(lines).decode()).stdout.splitlines()))
    assert set(track["device"]) == {"=a,b"}
    assert np.median(np.linalg.norm(track["x_m", "y_m"].to_numpy() - shoebox.test_m[:60, :2], axis=1)) < 0.3
