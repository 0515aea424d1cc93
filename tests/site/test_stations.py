import json

import numpy as np
import pytest

from cellfix.errors import InputError
from cellfix.site.stations import Site, read_site

SITE = {
    "carrier_hz": 3.5e9,
    "bandwidth_hz": 20e6,
    "subcarriers": 4,
    "array": {"rows": 2, "columns": 2},
    "stations": [{"name": "a", "position_m": [0, 0, 5], "azimuth_deg": 90}],
}


def test_subcarriers_are_centred_and_a_stated_spacing_wins():
    assert Site(**SITE).offsets_hz.tolist() == [-10e6, -5e6, 0, 5e6]
    assert Site(**SITE | {"subcarriers": 3, "subcarrier_spacing_hz": 30e3}).offsets_hz.tolist() == [-30e3, 0, 30e3]


def test_antennas_run_down_each_column_from_the_right():
    # Facing east, the right is south.
    expected = [[0, -0.25, 0.25], [0, -0.25, -0.25], [0, 0.25, 0.25], [0, 0.25, -0.25]]
    np.testing.assert_allclose(Site(**SITE).antenna_offsets_wavelengths[0], expected, atol=1e-12)


def test_a_scene_file_is_found_beside_the_site_file(tmp_path):
    (tmp_path / "site.json").write_text(json.dumps(SITE | {"scene": "city/scene.xml"}), "utf-8-sig")
    assert read_site(tmp_path / "site.json").scene == str(tmp_path / "city" / "scene.xml")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "line 1"),
        ("[]", "object"),
        (json.dumps(SITE | {"carrier_hz": 3.5}), "carrier_hz"),
        (json.dumps(SITE | {"carrier_hz": float("nan")}), "carrier_hz"),
        (json.dumps(SITE | {"max_dept": 2}), "max_dept"),
        (json.dumps(SITE | {"bandwidth_hz": None}), "bandwidth_hz or subcarrier_spacing_hz"),
        (json.dumps(SITE | {"stations": SITE["stations"] * 2}), "same name"),
        (json.dumps(SITE | {"stations": [{"name": "a", "position_m": [1, 2]}]}), "stations.0.position_m"),
        (json.dumps(SITE | {"area_min_m": [0, 0, 9], "area_max_m": [1, 1, 1]}), "exceeds area_max_m"),
        (json.dumps(SITE | {"subcarriers": 10**9}), "limit"),
    ],
)
def test_a_bad_site_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "site.json").write_text(text)
    with pytest.raises(InputError, match=f"site.json.*{cause}"):
        read_site(tmp_path / "site.json")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"carrier_hz": 2.6e9}, "carrier_hz is 2600000000, not 3500000000"),
        ({"bandwidth_hz": 40e6}, "subcarrier_spacing_hz"),
        ({"array": {"rows": 1, "columns": 4}}, "array is rows=1"),
        ({"stations": [{"name": "a", "position_m": [9, 0, 5], "azimuth_deg": 90}]}, "station 1 position_m"),
        ({"stations": [{"name": "b"}]}, "station 1 name"),
    ],
)
def test_radio_differences(change, cause):
    (difference,) = Site(**SITE).radio_differences(Site(**SITE | change))
    assert cause in difference
    assert Site(**SITE).radio_differences(Site(**SITE | {"scene": "munich", "max_depth": 1})) == []
