import pickle
import subprocess
import sys

import numpy as np
import pytest

from cellfix.csi.dataset import Samples, open_dataset
from cellfix.errors import InputError
from cellfix.formats.outputs import TRACED_CSI
from cellfix.simulation.raytrace.chunks import Solver, trace_drawn, tracer_for
from cellfix.workflows.csi_simulate import simulate_csi

SOLVER = Solver(rays=50_000)


def test_a_killed_run_resumes_to_the_same_data(canyon, tmp_path):
    options = {"count": 35_000, "solver": SOLVER, "seed": 3}
    script = (
        "import os, pickle, sys; from cellfix.workflows.csi_simulate import simulate_csi\n"
        "arguments, options = pickle.load(sys.stdin.buffer)\n"
        "simulate_csi(*arguments, **options, workers=1, report=lambda share, _: share < 0.5 or os.kill(os.getpid(), 9))"
    )
    killed = subprocess.run([sys.executable, "-c", script], input=pickle.dumps(((canyon, tmp_path / "a"), options)))
    assert killed.returncode == -9 and not (tmp_path / "a").exists()
    with pytest.raises(InputError, match="other settings"):
        simulate_csi(canyon, tmp_path / "a", **options | {"seed": 4})
    shares = []
    simulate_csi(canyon, tmp_path / "a", **options, report=lambda share, _: shares.append(share))
    simulate_csi(canyon, tmp_path / "b", **options, workers=3)
    assert shares == [0.5, 0.75, 1]
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a", "b"]
    assert len(np.unique(open_dataset(tmp_path / "a").position_m, axis=0)) == 35_000


def test_a_run_is_not_resumed_after_a_mesh_was_edited(canyon, tmp_path, monkeypatch):
    (tmp_path / "scene.xml").write_text('<scene><include filename="walls.xml"/></scene>')
    (tmp_path / "walls.xml").write_text('<scene><shape><string name="filename" value="wall.ply"/></shape></scene>')
    site = canyon.model_copy(update={"scene": str(tmp_path / "scene.xml")})
    traced = trace_drawn(canyon, SOLVER, (canyon.area_min_m, canyon.area_max_m), 5, 0, 0)
    monkeypatch.setattr("cellfix.workflows.csi_simulate.trace_drawn", lambda *job: traced)
    for mesh, error in [("first", ZeroDivisionError), ("edited", InputError)]:
        (tmp_path / "wall.ply").write_text(mesh)
        with pytest.raises(error):
            simulate_csi(site, tmp_path / "a", count=5, solver=SOLVER, report=lambda share, _: 1 / (1 - share))


def test_drawn_positions_are_in_the_area_outdoors_and_heard(canyon):
    box_m = (canyon.area_min_m, canyon.area_max_m)
    positions_m, paths = pickle.loads(pickle.dumps(trace_drawn))(canyon, SOLVER, box_m, 2000, 0, 0, heard_only=True)
    assert len(positions_m) == 2000 and paths.count.any(axis=1).all()
    assert ((positions_m >= box_m[0]) & (positions_m <= box_m[1])).all()
    # Each building of this scene is a box, and its roof spans its footprint.
    bounds_m = tracer_for(canyon, SOLVER, box_m).geometry.bounds_m
    roofs_m = bounds_m[bounds_m[:, 0, 2] > 5, :, :2]
    flat_m = positions_m[:, None, :2]
    assert len(roofs_m) >= 6 and not ((flat_m > roofs_m[:, 0]) & (flat_m < roofs_m[:, 1])).all(axis=2).any()


def test_given_positions_keep_their_rows_and_times_heard_or_not(canyon, tmp_path):
    at = Samples(np.array([[0.0, 0, 2], [0, 25, 2], [0, 0, 200]]), time_s=np.array([3.0, 2, 1]))
    assert simulate_csi(canyon, tmp_path / "data", at=at, solver=SOLVER) == 1
    simulate_csi(canyon, tmp_path / "csi.npy", at=at, solver=SOLVER)
    data, csi = open_dataset(tmp_path / "data"), np.load(tmp_path / "csi.npy")
    np.testing.assert_equal(vars(data.samples), vars(at))
    np.testing.assert_array_equal(csi, data.csi(np.arange(3)))
    assert TRACED_CSI.is_at(tmp_path / "csi.npy")
    assert csi.any(axis=(1, 2, 3)).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("change", "count", "cause"),
    [
        ({}, None, "either a count"),
        ({}, 10**9, "limits"),
        ({"scene": None}, 5, "needs a scene"),
        ({"area_min_m": None}, 5, "needs area_min_m"),
        ({"carrier_hz": 9e11}, 5, "cannot use it at"),
        ({"area_min_m": (-1, 24, 1), "area_max_m": (1, 26, 2)}, 5, "hardly any of the area"),
    ],
)
def test_impossible_runs_are_refused_and_leave_nothing(canyon, tmp_path, change, count, cause):
    with pytest.raises(InputError, match=cause):
        simulate_csi(canyon.model_copy(update=change), tmp_path / "data", count=count, solver=SOLVER)
    assert not list(tmp_path.iterdir())


def test_the_fast_solver_never_silently_leaves_out_diffraction():
    with pytest.raises(InputError, match="need --solver stock"):
        Solver.checked("--solver", {"diffraction": True})
