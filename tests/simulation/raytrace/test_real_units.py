"""Tilted, cross-polarised units of mixed kinds in a user's own drawing, against Sionna's own arrays."""

import numpy as np
import pytest
import trimesh

from cellfix.csi.channels import direct_response, synthesise
from cellfix.csi.dataset import Samples, open_dataset, write_paths
from cellfix.simulation.raytrace.fast import FastTracer
from cellfix.simulation.raytrace.scene import load_scene
from cellfix.simulation.raytrace.stock import StockTracer
from cellfix.site.stations import Site

BOX_M = np.array([[1.0, 1, 0.5], [19, 11, 2]])
POSITIONS_M = np.random.default_rng(0).uniform(*BOX_M, (4, 3))
UNITS = [
    ((1, 1, 4), 60, 15, 0, {"rows": 1, "columns": 2, "polarization": "cross", "pattern": "tr38901"}),
    ((9, 5, 4.5), 90, 90, 20, {"rows": 2, "columns": 2, "polarization": "VH", "pattern": "hw_dipole"}),
    ((19, 9, 3), 250, -5, 40, {"rows": 3, "columns": 1, "polarization": "H", "pattern": "dipole"}),
]


@pytest.fixture(scope="module")
def room(rt, tmp_path_factory):
    trimesh.creation.box(bounds=[[0, 0, 0], [20, 12, 5]]).export(scene := tmp_path_factory.mktemp("room") / "room.ply")
    keys = ("position_m", "azimuth_deg", "tilt_deg", "roll_deg", "array")
    stations = [{"name": str(number), **dict(zip(keys, unit, strict=True))} for number, unit in enumerate(UNITS)]
    return Site(scene=str(scene), carrier_hz=3.75e9, bandwidth_hz=1e8, subcarriers=16, max_depth=2, stations=stations)


def sionnas_csi(rt, site):
    csi, scene = np.zeros((len(POSITIONS_M), *site.csi_shape), complex), load_scene(site)
    scene.rx_array = rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="V")
    for number, position_m in enumerate(POSITIONS_M):
        scene.add(rt.Receiver(f"device{number}", position_m.tolist()))
    for number, (place_m, azimuth, tilt, roll, array) in enumerate(UNITS):
        element = {name: array[name] for name in ("pattern", "polarization")}
        scene.tx_array = rt.PlanarArray(num_rows=array["rows"], num_cols=array["columns"], **element)
        scene.add(rt.Transmitter("unit", list(place_m), orientation=np.radians([90 - azimuth, tilt, roll]).tolist()))
        solved = rt.PathSolver()(scene, max_depth=site.max_depth, samples_per_src=20_000, refraction=False)
        own = solved.cfr(site.offsets_hz, normalize_delays=False, out_type="numpy")[:, 0, 0, :, 0]
        csi[:, number, : own.shape[1]] = own
        scene.remove("unit")
    return csi


def test_both_solvers_match_sionnas_own_arrays(rt, room, tmp_path):
    truth = sionnas_csi(rt, room)
    for tracer in (FastTracer(room, BOX_M, 20_000), StockTracer(room, 20_000)):
        write_paths(tmp_path / "paths.h5", room, Samples(), [tracer.trace(POSITIONS_M)].__iter__)
        error = open_dataset(tmp_path / "paths.h5").csi(np.arange(len(truth))) - truth
        nmse = (np.abs(error) ** 2).sum((2, 3)) / (np.abs(truth) ** 2).sum((2, 3))
        assert (np.median(nmse, axis=0) < 1e-4).all()


def test_the_straight_lines_response_is_the_traced_one(room):
    bare = room.model_copy(update={"max_depth": 0})
    traced = synthesise(bare, FastTracer(bare, BOX_M, 100).trace(POSITIONS_M))[..., room.subcarriers // 2]
    np.testing.assert_allclose(direct_response(room, POSITIONS_M), traced, atol=1e-7)
