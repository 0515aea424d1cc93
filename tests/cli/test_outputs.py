"""No command loses a user's file, or leaves anything behind."""

import os
import signal
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import psutil
import pytest

from cellfix.csi import shipped
from cellfix.errors import InputError, RunError
from cellfix.formats import outputs
from cellfix.storage import replacing
from cellfix.workflows.executor import run_jobs

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")
FIXES = "time,lat,lon\n1800000000,48,2\n1800000001,48.00001,2\n"
SURVEY = "angle,ssb\n-60,3\n0,4\n60,5\n"
TRACK = ("track", "--fixes", "fixes.csv")
COMMANDS = {
    **{f"out{suffix}": TRACK for suffix in outputs.TRACK.suffixes},
    "out.map": ("calibrate", "survey.csv"),
    **{f"out{suffix}": ("compare", "survey.csv") for suffix in outputs.PICTURE.suffixes},
    "out.html": ("report", "fixes.csv"),
    "located.csv": ("csi", "locate", shipped.SAMPLES, "--model", "etoile-ideal"),
    "out.h5": (
        "csi",
        "import",
        "csi.npy",
        "--axes",
        "1,station,antenna,subcarrier",
        "--samples",
        "at.csv",
        "--site",
        "etoile",
    ),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"fixes.csv": FIXES, "survey.csv": SURVEY, "at.csv": "x,y\n1,2\n"}.items():
        (tmp_path / name).write_text(text)
    np.save("csi.npy", np.ones((1, 6, 8, 288), np.complex64))
    return tmp_path


@pytest.mark.parametrize("name", COMMANDS)
def test_an_output_replaces_only_its_own_kind_unless_told_to(run, folder, name):
    (output := folder / name).write_text(FIXES)
    output.chmod(0o640)
    mode = output.stat().st_mode
    with pytest.raises(InputError, match="--overwrite"):
        run(*COMMANDS[name], "-o", name)
    assert output.read_text() == FIXES
    run(*COMMANDS[name], "-o", name, "--overwrite")
    assert output.stat().st_mode == mode
    kinds = [kind for kind in vars(outputs).values() if isinstance(kind, outputs.Kind)]
    assert len({kind.name for kind in kinds if kind.is_at(output)}) == 1
    assert not list(folder.glob(".*"))


def test_models_are_known_and_an_earlier_track_is_replaced(run, folder):
    assert outputs.MODEL.is_at(shipped.FOLDER / "etoile.model") and not outputs.MODEL.is_at(shipped.SAMPLES)
    run(*TRACK, "-o", "out.csv")
    first = (folder / "out.csv").read_text()
    run(*TRACK, "-o", "out.csv", "--seed", 1)
    assert (folder / "out.csv").read_text() != first


@pytest.mark.parametrize(
    ("like", "name"),
    [("out.map", "g1.csv"), ("located.csv", "a.geojson"), ("located.csv", "a.h5"), ("out.h5", "a.npy")],
)
def test_the_content_matches_the_extension(run, folder, like, name):
    with pytest.raises(InputError, match="must end in"):
        run(*COMMANDS[like], "-o", name, "--overwrite")
    assert not (folder / name).exists()


def test_simulate_touches_only_what_it_wrote_and_nobody_changed(run, tmp_path):
    words = ("simulate", "-o", tmp_path, "--walks", 1, "--duration", 20, "--blocks", 2)
    run(*words)
    run(*words, "--no-buildings")
    assert not (tmp_path / "buildings.geojson").exists()
    (tmp_path / "buildings.geojson").write_text("mine")
    run(*words, "--no-buildings")
    with (tmp_path / "cells.csv").open("a") as sheet:
        sheet.write("edited")
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(InputError, match=r"cells\.csv that cellfix did not simulate, or that has changed"):
        run(*words, "--no-buildings", "--seed", 1)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before
    assert before["buildings.geojson"] == b"mine"


def test_a_full_disk_is_one_message_and_keeps_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(RunError, match="a: cannot write it: No space left"), replacing(tmp_path / "a") as temporary:
        temporary.write_text("half")
        raise RuntimeError("the library failed: No space left on device")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_dead_worker_is_one_message():
    with pytest.raises(RunError, match="worker process died"):
        list(run_jobs(os._exit, [(1,), (1,)], workers=2, processes=True))


BUSY = """
import os, time
from cellfix.cli import app
from cellfix.storage import replacing
from cellfix.workflows.executor import run_jobs

def work():
    with replacing("out") as temporary:
        temporary.touch()
        for _ in run_jobs(time.sleep, [(0,), (60,), (60,)], workers=2, processes=True):
            print("a name with \\x1b[2J", flush=True)
app.app = work
app.main()
"""


@posix
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL"])
def test_a_killed_command_leaves_no_worker_and_prints_no_escape_code(tmp_path, ending):
    with subprocess.Popen([sys.executable, "-c", BUSY], cwd=tmp_path, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"a name with \\x1b[2J\n"
        workers = psutil.Process(process.pid).children()
        process.send_signal(getattr(signal, ending))
        assert process.stdout.read() == b""  # the pipe ends with the last process that holds it
    assert len(workers) >= 2
    assert ending == "SIGKILL" or not list(tmp_path.iterdir())


def test_version(run):
    assert run("--version") == f"cellfix {version('cellfix')}\n"
