import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.constants import c, epsilon_0

from cellfix.csi.channels import synthesise
from cellfix.errors import InputError, SetupError
from cellfix.simulation.raytrace.backend import load_sionna
from cellfix.simulation.raytrace.fast import FastTracer
from cellfix.simulation.raytrace.stock import StockTracer, repeated
from cellfix.site.stations import Site, read_site

BOX_M = np.array([[-45.0, -45, 0], [45, 45, 30]])
GROUND = [(-50, -50, 0), (50, -50, 0), (50, 50, 0), (-50, 50, 0)]
WALL = [(20, -50, 0), (20, 50, 0), (20, 50, 40), (20, -50, 40)]
STATION_M = np.array([0.0, 0, 10])


@pytest.fixture
def own_scene(canyon, tmp_path):
    """A user's Mitsuba XML of rectangles, in a material so thick and lossy that it is a half-space."""

    def make(*rectangles, conductivity=0.5):
        lines = [f"v {x} {y} {z}" for corners in rectangles for x, y, z in corners]
        lines += [f"f {n + 1} {n + 2} {n + 3} {n + 4}" for n in range(0, len(lines), 4)]
        (tmp_path / "mesh.obj").write_text("\n".join(lines) + "\n")
        (tmp_path / "scene.xml").write_text(
            f"""<scene version="2.1.0"><bsdf type="radio-material" id="earth">
            <float name="relative_permittivity" value="5"/><float name="conductivity" value="{conductivity}"/>
            <float name="thickness" value="5"/></bsdf>
            <shape type="obj" id="mesh"><string name="filename" value="mesh.obj"/>
            <boolean name="face_normals" value="true"/><ref id="earth" name="bsdf"/></shape></scene>"""
        )
        stations = [{"name": "a", "position_m": STATION_M.tolist()}]
        return Site(**canyon.model_dump() | {"scene": str(tmp_path / "scene.xml"), "stations": stations})

    return make


def friis(length_m):
    return c / 3.5e9 / (4 * np.pi * length_m) * np.exp(-2j * np.pi * length_m * 3.5e9 / c)


def nmse_db(csi, truth):
    return 10 * np.log10((np.abs(csi - truth) ** 2).sum((1, 2, 3)) / (np.abs(truth) ** 2).sum((1, 2, 3)))


def test_flat_ground_gives_the_two_ray_model(own_scene):
    positions_m = np.random.default_rng(0).uniform(*BOX_M, (200, 3))
    positions_m[:2] = [[10, 10, 5], [0, 0, 3]]  # over the mesh's diagonal, and straight below the station
    paths = FastTracer(own_scene(GROUND), BOX_M, 200_000).trace(positions_m)
    assert (paths.count == 2).all()
    direct_m, bounced_m = (np.linalg.norm(positions_m - STATION_M * [1, 1, sign], axis=1) for sign in (1, -1))
    cosine, permittivity = (positions_m[:, 2] + 10) / bounced_m, 5 - 0.5j / (2 * np.pi * 3.5e9 * epsilon_0)
    root = np.sqrt(permittivity - 1 + cosine**2)
    fresnel = (permittivity * cosine - root) / (permittivity * cosine + root)
    expected = np.column_stack([friis(direct_m), fresnel * friis(bounced_m)])
    np.testing.assert_allclose(np.abs(paths.gain.reshape(-1, 2)), np.abs(expected), rtol=1e-4)
    np.testing.assert_allclose(paths.gain.reshape(-1, 2)[2:], expected[2:], rtol=1e-4)
    np.testing.assert_allclose(paths.delay_s.reshape(-1, 2) * c, np.column_stack([direct_m, bounced_m]), rtol=1e-6)
    np.testing.assert_allclose(paths.direction[::2], (positions_m - STATION_M) / direct_m[:, None], atol=1e-6)


def test_a_metal_corner_gives_three_images_and_a_shadow(own_scene):
    tracer = FastTracer(own_scene(GROUND, WALL, conductivity=1e9), BOX_M, 200_000)
    paths = tracer.trace(np.array([[5.0, 12, 2], [30, 0, 2]]))
    assert paths.count.tolist() == [[4], [0]]
    # A vertical dipole's image is upright in the ground, and inverted in a wall.
    total = 0
    for image_m, sign in {(0, 0, 10): 1, (0, 0, -10): 1, (40, 0, 10): -1, (40, 0, -10): -1}.items():
        total += sign * friis(np.linalg.norm(np.subtract(image_m, [5, 12, 2])))
    np.testing.assert_allclose(paths.gain.sum(), total, rtol=1e-3)


def test_both_solvers_match_sionnas_own_array_and_frequency_response(rt, canyon):
    positions_m = np.random.default_rng(0).uniform([-50, -6, 1], [50, 6, 4], (6, 3))
    scene = rt.load_scene(rt.scene.simple_street_canyon)
    scene.frequency = canyon.carrier_hz
    scene.tx_array = rt.PlanarArray(num_rows=2, num_cols=3, pattern="iso", polarization="V")
    scene.rx_array = rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="V")
    for station in canyon.stations:
        yaw = float(np.radians(90 - station.azimuth_deg))
        scene.add(rt.Transmitter(station.name, list(station.position_m), orientation=[yaw, 0, 0]))
    for number, position_m in enumerate(positions_m):
        scene.add(rt.Receiver(f"device{number}", position_m.tolist()))
    solved = rt.PathSolver()(scene, samples_per_src=100_000, refraction=False)
    truth = solved.cfr(canyon.offsets_hz, normalize_delays=False, out_type="numpy")[:, 0, :, :, 0]
    fast = FastTracer(canyon, np.array([canyon.area_min_m, canyon.area_max_m]), 200_000).trace(positions_m)
    assert np.median(nmse_db(synthesise(canyon, fast), truth)) < -25
    assert np.median(nmse_db(synthesise(canyon, StockTracer(canyon, 100_000).trace(positions_m)), truth)) < -35


def test_the_fast_solver_agrees_with_the_stock_one_in_munich(rt):
    site = read_site(Path(__file__).parents[3] / "benchmarks" / "csi_munich.json")
    box_m = np.array([site.area_min_m, site.area_max_m])
    tracer, positions_m = FastTracer(site, box_m, 300_000), np.random.default_rng(0).uniform(*box_m, (200, 3))
    positions_m = positions_m[tracer.trace(positions_m).count.any(axis=1)][:30]
    fast, stock = tracer.trace(positions_m), StockTracer(site, 100_000).trace(positions_m)
    assert np.median(nmse_db(synthesise(site, fast), synthesise(site, stock))) < -25
    # The stock solver misses different paths in each run, so the tail is held path by path and not by its NMSE.
    fast_link, stock_link = (np.repeat(np.arange(paths.count.size), paths.count.ravel()) for paths in (fast, stock))
    same = (stock_link[:, None] == fast_link) & (np.abs(stock.delay_s[:, None] - fast.delay_s) < 1e-11)
    same &= np.abs(stock.gain[:, None] - fast.gain) < 0.03 * np.abs(fast.gain)
    assert len(stock.gain) > 300 and same.any(axis=1).mean() > 0.95
    assert np.average(same.any(axis=1), weights=np.abs(stock.gain) ** 2) > 0.995


def test_the_reference_channels_are_met(rt, shared, command, tmp_path):
    pytest.importorskip("pandas", reason="the referee needs pandas")
    referee, suite = [sys.executable, shared / "bench" / "referee.py"], shared / "bench" / "etoile"
    subprocess.run([*referee, "positions", suite, tmp_path / "at.csv"], check=True)
    command("csi", "simulate", suite / "site.json", "--at", tmp_path / "at.csv", "-o", tmp_path / "csi.npy")
    verdict = subprocess.run([*referee, "channels", suite, tmp_path / "csi.npy"], capture_output=True, text=True)
    (tmp_path / "csi.npy").unlink()
    assert verdict.stdout.strip().endswith("| met"), verdict.stdout + verdict.stderr


def test_the_stock_solver_adds_scattering(own_scene):
    site, lit_and_shadowed_m = own_scene(GROUND, WALL), np.array([[5.0, 12, 2], [30, 0, 2]])
    assert StockTracer(site, 20_000).trace(lit_and_shadowed_m[1:]).count.sum() == 0
    assert StockTracer(site, 20_000, scattering=0.3).trace(lit_and_shadowed_m).count[0] > 100


def test_copies_of_a_path_are_found_even_when_not_adjacent():
    direction = np.array([[1.0, 0, 0], [0, 1, 0], [1, 1e-6, 0], [1, 0, 0]])
    assert repeated(np.array([1e-6, 1e-6, 1e-6, 2e-6]), direction).tolist() == [False, False, True, False]


@pytest.mark.parametrize("content", [None, "<scene", '<scene version="2.1.0"><shape type="nothing"/></scene>'])
def test_a_missing_or_broken_scene_is_named(canyon, tmp_path, content):
    if content:
        (tmp_path / "city.xml").write_text(content)
    with pytest.raises(InputError, match=r"city\.xml"):
        FastTracer(canyon.model_copy(update={"scene": str(tmp_path / "city.xml")}), BOX_M, 100)


def test_an_old_llvm_is_refused_before_sionna_can_abort(monkeypatch):
    drjit = pytest.importorskip("drjit", reason="needs the raytrace extra")
    monkeypatch.setattr(drjit, "has_backend", lambda backend: backend == drjit.JitBackend.LLVM)
    monkeypatch.setattr(drjit.detail, "llvm_version", lambda: (15, 0, 6))
    with pytest.raises(SetupError, match=r"found 15.*apt install libllvm19"):
        load_sionna()


def test_the_stock_solver_adds_diffraction(canyon):
    side_street_m = np.array([[-23.0, 30, 1.5]])
    plain, bent = (StockTracer(canyon, 50_000, diffraction=on).trace(side_street_m) for on in (False, True))
    assert bent.count.sum() > plain.count.sum()
