import numpy as np
import pytest

from cellfix.csi.channels import Paths
from cellfix.csi.dataset import Dataset, Samples
from cellfix.site.stations import Site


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
