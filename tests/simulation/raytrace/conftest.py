import pytest

from cellfix.errors import SetupError
from cellfix.simulation.raytrace.backend import load_sionna
from cellfix.site.stations import Site


@pytest.fixture(scope="session")
def rt():
    try:
        return load_sionna()
    except SetupError as fault:
        pytest.skip(str(fault))


@pytest.fixture(scope="session")
def canyon(rt):
    return Site(
        scene="simple_street_canyon",
        carrier_hz=3.5e9,
        bandwidth_hz=20e6,
        subcarriers=16,
        array={"rows": 2, "columns": 3},
        area_min_m=(-60, -30, 1),
        area_max_m=(60, 30, 4),
        stations=[
            {"name": "west", "position_m": (-70, 2, 10), "azimuth_deg": 80},
            {"name": "east", "position_m": (70, -3, 7), "azimuth_deg": 250},
        ],
    )
