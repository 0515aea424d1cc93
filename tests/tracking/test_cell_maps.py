"""Cells of two bands, and cells with no direction."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import cellfix
from cellfix.maps.reports import ReportLog, Reports
from cellfix.site.frame import bearing_and_distance

MID_BAND = 640_000


@pytest.fixture(scope="module")
def walk(town):
    return town.walks(walk={"duration_s": 60}, city={"buildings": False}, seed=1)


def test_two_bands_with_their_own_maps_give_one_track(town, walk):
    """The second band numbers its beams backwards, and has the same PCIs. It alone is heard in the second half."""
    ((name, reports),) = walk.log.devices.items()
    backwards = replace(town.map, probability=town.map.probability[..., ::-1].copy(), arfcn=MID_BAND)
    high = replace(reports, arfcn=np.full_like(reports.arfcn, 2_078_331))[: len(reports) * 2 // 3]
    mid = replace(reports, ssb=63 - reports.ssb, arfcn=np.full_like(reports.arfcn, MID_BAND))[len(reports) // 3 :]
    log = ReportLog({name: Reports.merged([high, mid])})
    both = cellfix.track(log, walk.city.cells, [town.map, backwards], fixes=walk.start)
    assert not [reason for reason in both.skipped if "band" in reason or "second" in reason]
    one = cellfix.track(walk.log, walk.city.cells, town.map, fixes=walk.start)
    assert cellfix.evaluate(both, walk.truth).p95_m < 1.5 * cellfix.evaluate(one, walk.truth).p95_m
    with pytest.raises(cellfix.InputError, match="are for one band"):
        cellfix.track(log, walk.city.cells, [town.map, town.map])


@pytest.mark.parametrize("ssb", [0, None])
@pytest.mark.parametrize("smooth", [False, True])
def test_omnidirectional_cells_say_that_the_device_is_near_them(town, ssb, smooth):
    """Two of them stand 150 m apart, east and west, and both are heard."""
    sheet = pl.DataFrame({"pci": [1, 2], "lat": 0.0, "lon": [10 - 0.000674, 10 + 0.000674], "azimuth": "omni"})
    log = pl.DataFrame({"time": np.repeat(1.8e9 + np.arange(60), 2), "pci": [1, 2] * 60, "ssb": ssb})
    last = cellfix.track(log, sheet, town.map, smooth=smooth).table.row(-1, named=True)
    assert bearing_and_distance(0, 10, last["lat"], last["lon"])[1] < 40 < last["radius95_m"] < 400
