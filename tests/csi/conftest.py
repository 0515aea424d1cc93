from types import SimpleNamespace

import numpy as np
import pytest

from cellfix.csi.channels import Paths, synthesise
from cellfix.csi.dataset import Dataset, Samples
from cellfix.csi.impairments import Impairments
from cellfix.simulation.clutter import add_clutter
from cellfix.site.stations import LIGHT_SPEED, Site


@pytest.fixture(scope="session")
def site():
    places = {"a": (-10, 0, 8), "b": (110, 10, 12), "c": (50, 110, 5)}
    return Site(
        carrier_hz=3.5e9,
        bandwidth_hz=10e6,
        subcarriers=12,
        array={"rows": 2, "columns": 2},
        stations=[{"name": name, "position_m": place, "azimuth_deg": 40} for name, place in places.items()],
        origin={"lat": 48.0, "lon": 2.0},
    )


@pytest.fixture(scope="session")
def free_space(site):
    """Data sets in which every link is one direct path, by Friis's formula."""

    def make(count, seed=0):
        position_m = np.random.default_rng(seed).uniform([0, 0, 0], [100, 100, 3], (count, 3))
        offset_m = (position_m[:, None] - site.station_positions_m).reshape(-1, 3)
        range_m = np.linalg.norm(offset_m, axis=1)
        gain = site.wavelength_m / (4 * np.pi * range_m) * np.exp(-2j * np.pi * range_m / site.wavelength_m)
        paths = Paths(
            np.ones((count, 3), np.uint32),
            gain.astype(np.complex64),
            (range_m / 299_792_458).astype(np.float32),
            (offset_m / range_m[:, None]).astype(np.float32),
        )
        return Dataset(site, Samples(position_m), paths)

    return make


@pytest.fixture(scope="session")
def torch():
    for module in ("safetensors", "onnx"):
        pytest.importorskip(module, reason="needs the train extra")
    torch = pytest.importorskip("torch", reason="needs the train extra")
    torch.set_num_threads(1)
    return torch


@pytest.fixture(scope="session")
def small_options():
    recurrent = {"lstm_width": 32, "lstm_layers": 1}
    attention = recurrent | {"attention_width": 8}
    pictures = {"widths": (4, 8), "mlp_width": 32, "early_taps": 2}
    geometric = {"width": 32, "link_width": 16}
    return {
        "geometric": geometric,
        "cmanet": attention,
        "self-attention": attention,
        "mfcnet": recurrent,
        "adcpm": pictures,
    }


@pytest.fixture(scope="session")
def shoebox():
    """An empty room, traced by its images in closed form, and recorded through radios with known faults."""
    size_m, rng = np.array([30.0, 20, 6]), np.random.default_rng(0)
    wall, ceiling = ({"rows": rows, "columns": 2, "polarization": "cross", "pattern": "tr38901"} for rows in (1, 2))
    corners = {(1, 1, 4): 55, (29, 2, 5): 300, (28, 19, 4.5): 235, (2, 18, 5): 125}
    stations = [{"position_m": place, "azimuth_deg": azimuth, "tilt_deg": 15} for place, azimuth in corners.items()]
    stations.append({"position_m": (14, 9, 5.5), "tilt_deg": 90, "array": ceiling})
    site = Site(
        scene="shoebox",
        carrier_hz=3.75e9,
        bandwidth_hz=1e8,
        subcarriers=96,
        array=wall,
        area_min_m=(1, 1, 0.5),
        area_max_m=(29, 19, 2),
        stations=[{"name": f"unit{number}", **each} for number, each in enumerate(stations)],
    )
    images_m = site.station_positions_m[:, None].repeat(7, axis=1)
    for number, (axis, side) in enumerate(np.ndindex(3, 2), 1):
        images_m[:, number, axis] = 2 * side * size_m[axis] - images_m[:, number, axis]

    def trace(position_m):
        offset_m = position_m[:, None, None] - images_m
        length_m = np.linalg.norm(offset_m, axis=3)
        gain = (
            np.r_[1, [-0.45] * 6]
            * np.exp(-2j * np.pi * length_m / site.wavelength_m)
            * site.wavelength_m
            / (4 * np.pi * length_m)
        )
        direction = offset_m / length_m[..., None] * np.where(images_m == images_m[:, :1], 1, -1)
        parts = (
            gain.astype("F").ravel(),
            (length_m / LIGHT_SPEED).astype("f").ravel(),
            direction.astype("f").reshape(-1, 3),
        )
        paths = Paths(np.full(length_m.shape[:2], 7, np.uint32), *parts, 0 * parts[0])
        return paths, np.broadcast_to(images_m, offset_m.shape).reshape(-1, 3)

    cable_s = rng.uniform(0, 60e-9, 5)
    port_gain = np.exp(rng.normal(0, 0.12, (5, 8)) + 2j * np.pi * rng.random((5, 8)))

    def route_m(time_s, height_m=1.0):
        return np.column_stack([15 + 12 * np.sin(time_s / 9), 10 + 7.5 * np.sin(time_s / 5.3), 0 * time_s + height_m])

    def record(position_m, seed=0):
        rng, paths = np.random.default_rng(seed), trace(position_m)[0]
        add_clutter(site, paths, csi := synthesise(site, paths), 0.05, rng)
        Impairments(missing_share=0.05, device_clock_s=1e-7).apply(site, csi, rng)
        return csi * (
            1e5 * port_gain[..., None] * np.exp(-2j * np.pi * cable_s[:, None, None] * site.offsets_hz)
        ).astype("F")

    time_s, test_m = np.arange(400) / 4, route_m(200 + np.arange(300) / 2, 1.5)
    return SimpleNamespace(
        site=site,
        tracing=lambda *_: trace,
        cable_s=cable_s,
        port_gain=port_gain,
        route_m=route_m,
        record=record,
        time_s=1.8e9 + time_s,
        survey_m=route_m(time_s),
        survey=record(route_m(time_s)),
        test_m=test_m,
        test=record(test_m, 1),
    )


@pytest.fixture(scope="session")
def blind_model(shoebox):
    from cellfix.csi.recipe import Recipe
    from cellfix.csi.selection import train_best

    return train_best(
        Dataset(shoebox.site, Samples(time_s=shoebox.time_s), shoebox.survey), Recipe(), tracing=shoebox.tracing
    )
