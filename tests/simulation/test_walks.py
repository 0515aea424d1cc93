import numpy as np
import pytest
import shapely

from cellfix.maps.protractor import distributions
from cellfix.simulation.city import CitySettings
from cellfix.simulation.scenario import simulate
from cellfix.site.frame import bearing_and_distance, wrap_deg


def geometry(scenario, reports):
    cells = scenario.city.cells
    rows = np.argsort(cells.pci)[np.searchsorted(np.sort(cells.pci), reports.pci)]
    bearing_deg, range_m = bearing_and_distance(cells.lat[rows], cells.lon[rows], reports.lat, reports.lon)
    return rows, wrap_deg(bearing_deg - cells.azimuth_deg[rows]), range_m


def test_beams_follow_the_survey_at_their_clockwise_angle(town):
    scenario = simulate(town.surveys[:1], 12, city=CitySettings(buildings=False))
    angle_deg = np.concatenate([geometry(scenario, reports)[1] for reports in scenario.log.devices.values()])
    ssb = np.concatenate([reports.ssb for reports in scenario.log.devices.values()])
    angles_deg, (shares,) = distributions(town.surveys[:1])
    for at in (3, 12, 20):
        heard = ssb[np.abs(angle_deg - angles_deg[at]) < 0.7]
        assert np.bincount(heard, minlength=64) / len(heard) == pytest.approx(shares[at], abs=0.09)


def test_walkers_stay_outdoors_and_hear_only_what_is_in_sight_and_range(town):
    scenario = town.walks(4, city={"skew_deg": 25}, radio={"range_m": 90})
    cells, built = scenario.city.cells, shapely.union_all(scenario.city.buildings().footprints).buffer(-2e-7)
    for reports in scenario.log.devices.values():
        rows, angle_deg, range_m = geometry(scenario, reports)
        links = shapely.linestrings(
            np.stack([[cells.lon[rows], cells.lat[rows]], [reports.lon, reports.lat]]).transpose(2, 0, 1)
        )
        assert not shapely.intersects(links, built).any()
        assert 80 < range_m.max() < 90.01
        assert np.abs(angle_deg).max() < 60.1


@pytest.mark.parametrize(("shape", "progress"), [("straight", 1), ("u-turn", 0)])
def test_shapes_and_pace(town, shape, progress):
    truth = town.walks(walk={"shape": shape, "pace_mps": 2}).truth.devices["walk000"]
    walked_m = bearing_and_distance(truth.lat[:-1], truth.lon[:-1], truth.lat[1:], truth.lon[1:])[1].sum()
    assert walked_m / (len(truth) - 1) == pytest.approx(2, rel=0.25)
    assert bearing_and_distance(truth.lat[0], truth.lon[0], truth.lat[-1], truth.lon[-1])[
        1
    ] / walked_m == pytest.approx(progress, abs=0.02)


def test_blockage_persistence_and_serving_only(town):
    def reports(**radio):
        return town.walks(walk={"duration_s": 900}, radio=radio).log.devices["walk000"]

    assert len(reports(blockage=0.3)) / len(reports()) == pytest.approx(0.7, abs=0.06)
    free, sticky = reports(serving_only=True), reports(serving_only=True, persistence_m=5)
    assert (np.diff(free.time_s) > 0).all()
    assert (np.diff(sticky.ssb) != 0).mean() < 0.12 * (np.diff(free.ssb) != 0).mean()
