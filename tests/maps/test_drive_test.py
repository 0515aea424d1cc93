from dataclasses import replace

import numpy as np
import pytest

import cellfix
from cellfix.maps.drive_test import map_from_log
from cellfix.maps.map import angle_bin
from cellfix.maps.reports import ReportLog
from cellfix.site.frame import LocalFrame, bearing_and_distance, wrap_deg
from cellfix.tracking.fixes import FixLog


@pytest.fixture(scope="module")
def campaign(town):
    city = {"blocks": 3, "azimuth_error_deg": 4}
    return town.walks(26, city=city, walk={"duration_s": 240}, radio={"persistence_m": 1.5, "wild_share": 0.02})


def calibrate(campaign, cells=None):
    return map_from_log(list(campaign.log.devices.values())[:20], cells or campaign.city.cells, "walks")


def busiest(campaign):
    pci = np.concatenate([reports.pci for reports in campaign.log.devices.values()])
    return np.argsort(-np.bincount(pci, minlength=1008)[campaign.city.cells.pci])


def test_azimuths_are_learned_and_a_sound_sheet_is_not_accused(campaign):
    result, cells = calibrate(campaign), campaign.city.cells
    true_deg = dict(zip(cells.pci, campaign.city.true_azimuth_deg.ravel(), strict=True))
    learned_deg = np.array([wrap_deg(azimuth - true_deg[pci]) for pci, *_, azimuth in result.beam_map.panels])
    assert learned_deg.std() < 0.6 * wrap_deg(cells.azimuth_deg - campaign.city.true_azimuth_deg.ravel()).std()
    assert not [cell for cell in result.contradictions if cell.listed == "position"]
    assert not len(result.beam_map.ring_edges_m)


def test_a_turned_and_a_moved_cell_are_named(campaign):
    cells, (turned, moved) = campaign.city.cells, busiest(campaign)[:2]
    azimuth_deg, lat = campaign.city.true_azimuth_deg.ravel().copy(), cells.lat.copy()
    azimuth_deg[turned] += 120
    lat[moved] += 150 / 111_200
    result = calibrate(campaign, replace(cells, azimuth_deg=azimuth_deg, lat=lat))
    named = {(cell.pci, cell.listed) for cell in result.contradictions}
    assert named == {(cells.pci[turned], "azimuth"), (cells.pci[moved], "position")}


def test_the_learned_map_tracks_other_walks(campaign):
    names = list(campaign.log.devices)[20:]
    log = ReportLog({name: campaign.log.devices[name] for name in names})
    beam_map = calibrate(campaign).beam_map
    track = cellfix.track(log, campaign.city.cells, beam_map, fixes=campaign.start)
    scores = cellfix.evaluate(track, FixLog({name: campaign.truth.devices[name] for name in names}))
    assert scores.median_m < 3
    assert scores.coverage > 0.88


def test_beams_that_depend_on_range_get_rings(campaign):
    cells, devices = campaign.city.cells, []
    row_of = np.zeros(1008, int)
    row_of[cells.pci] = np.arange(len(cells))
    for reports in list(campaign.log.devices.values())[:8]:
        rows = row_of[reports.pci]
        near = bearing_and_distance(cells.lat[rows], cells.lon[rows], reports.lat, reports.lon)[1] < 50
        devices.append(replace(reports, ssb=(reports.ssb % 32 + 32 * near).astype(np.int32)))
    beam_map = map_from_log(devices, cells, "walks").beam_map
    near_share = beam_map.probability[:, angle_bin(np.arange(-50, 50)), 32:].sum(-1).mean(1)
    assert near_share[0] > 0.7
    assert near_share[-1] < 0.25


def test_a_device_off_the_learned_routes_is_still_tracked(town):
    scenario = town.walks(3, city={"buildings": False})
    routes = []
    for truth in scenario.truth.devices.values():
        frame = LocalFrame(truth.lat[0], truth.lon[0])
        east_m, north_m = frame.to_local(truth.lat, truth.lon)
        heading_deg = np.degrees(np.arctan2(np.gradient(east_m), np.gradient(north_m)))
        routes.append(np.stack([*frame.to_geodetic(east_m + 12, north_m + 12), heading_deg], axis=-1))
    misleading = replace(town.map, routes=np.concatenate(routes))
    track = cellfix.track(scenario.log, scenario.city.cells, misleading, fixes=scenario.start)
    assert cellfix.evaluate(track, scenario.truth).median_m < 2.5


def test_a_parked_log_is_refused(campaign):
    reports = campaign.log.devices["walk000"]
    parked = replace(reports, lat=np.full(len(reports), reports.lat[0]), lon=np.full(len(reports), reports.lon[0]))
    with pytest.raises(cellfix.InputError, match="at least 15 spots"):
        map_from_log([parked], campaign.city.cells, "parked")
