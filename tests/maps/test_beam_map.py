from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon

from cellfix import BeamMap, InputError
from cellfix.maps.map import angle_bin, carrier_hz
from cellfix.maps.protractor import compare_surveys, map_from_surveys
from cellfix.maps.survey import Survey
from cellfix.workflows.calibrate import compare


def survey(name, *rows):
    angle_deg, ssb, weight = np.array(rows, float).T
    return Survey(name, angle_deg, ssb.astype(np.int32), weight)


def test_gnbs_are_pooled_equally_and_angles_interpolated():
    first, second = survey("a", (-10, 1, 3), (-10, 2, 1), (10, 2, 1)), survey("b", (-10, 1, 100), (10, 3, 100))
    beam_map = map_from_surveys([first, second])
    table = beam_map.probability[0]
    assert table[angle_bin(-10), 1:4] == pytest.approx([0.875, 0.125, 0])
    assert table[angle_bin(0), 1:4] == pytest.approx([0.4375, 0.3125, 0.25])
    assert (beam_map.sector_deg, np.flatnonzero(beam_map.seen).tolist()) == (60, [1, 2, 3])


def test_a_whole_gnb_wraps_at_north_and_says_nothing_where_it_was_not_surveyed():
    whole = survey("att", (350, 1, 1), (10, 2, 1))
    beam_map = map_from_surveys([whole])
    assert beam_map.sector_deg == 180
    assert beam_map.probability[0, angle_bin([355, 180]), 1] == pytest.approx([0.75, 0.5])
    with pytest.raises(InputError, match="att surveys a whole gNB"):
        map_from_surveys([whole, survey("panel", (-10, 1, 1))])


def test_divergence_agrees_with_scipy(town):
    result = compare_surveys(town.surveys[:3])
    expected = [[(jensenshannon(a, b, 2, axis=1) ** 2).mean() for a in result.shares] for b in result.shares]
    assert result.divergence == pytest.approx(np.array(expected), abs=1e-9)


@pytest.mark.parametrize(("city", "low", "high"), [("boston", 0.10, 0.15), ("charlotte", 0.06, 0.12)])
def test_the_published_surveys_have_the_known_divergences(shared, city, low, high):
    divergence = compare(sorted((shared / "data/ssb-survey" / city).glob("g*.csv"))).divergence
    assert (divergence[0, 1:].min(), divergence[0, 1:].max()) == pytest.approx((low, high), abs=0.0051)
    assert 0.15 < divergence.max() < 0.295


def test_a_map_survives_a_round_trip(town, tmp_path):
    original = replace(town.map, arfcn=2_070_833, routes=np.array([[1.0, 2, 3]]), panels=np.array([[7, 1, 2, np.nan]]))
    original.save(tmp_path / "a.map")
    loaded = BeamMap.load(tmp_path / "a.map")
    for entry in fields(BeamMap):
        np.testing.assert_array_equal(getattr(loaded, entry.name), getattr(original, entry.name))


def test_a_version_1_map_still_opens():
    beam_map = BeamMap.load(Path(__file__).with_name("version-1.map"))
    assert beam_map.probability[0, angle_bin(0), 1:3].tolist() == [0.5, 0.5]
    assert (beam_map.arfcn, beam_map.routes.tolist()) == (2_070_833, [[48.0, 2.0, 90.0]])
    assert beam_map.panels.tolist() == [[7, 48, 2, 120]]


def test_damaged_newer_and_pickled_maps_are_refused(town, tmp_path):
    path = tmp_path / "a.npz"
    town.map.save(path)
    content, whole = dict(np.load(path)), path.read_bytes()
    for change, cause in [
        ({"cellfix_beam_map": 3}, "format version 3"),
        ({"source": np.array([print], object)}, "not a whole beam map"),
        ({"probability": content["probability"] * np.nan}, "probabilities"),
    ]:
        np.savez(path, **content | change)
        with pytest.raises(InputError, match=cause):
            BeamMap.load(path)
    for damaged in (b"", whole[: len(whole) // 2], whole[:200] + bytes(50) + whole[250:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"a\.npz: not a whole beam map"):
            BeamMap.load(path)


def test_bands(town):
    assert carrier_hz([125_400, 632_628, 2_070_833]) == pytest.approx([627e6, 3489.42e6, 27_500.04e6])
    carriers = [-1, 632_628, 2_084_165, 2_259_999]  # unknown, 3.5, 28.3 and 38.9 GHz
    assert town.map.accepts(carriers).tolist() == [True, False, True, True]
    assert replace(town.map, arfcn=2_070_833).accepts(carriers).tolist() == [True, False, True, False]
