"""The whole floor is simulated and planned: shadows and sealed rooms, but not the inside of a rack."""

import json

import numpy as np
import polars as pl
import pytest
import shapely

from cellfix.csi.dataset import open_dataset

ROOM, RACK, STORE = shapely.box(0, 0, 24, 16), shapely.box(8, 6, 16, 9), shapely.box(0, 10, 6, 16)


@pytest.fixture(scope="module")
def site(rt, tmp_path_factory):
    parts = [(ROOM.exterior, 0, 5), (ROOM, 5, 5), (RACK, 0, 4), (shapely.LineString([(0, 10), (6, 10), (6, 16)]), 0, 5)]
    features = [
        {"type": "Feature", "geometry": shape.__geo_interface__, "properties": {"base_m": base_m, "height_m": top_m}}
        for shape, base_m, top_m in parts
    ]
    folder = tmp_path_factory.mktemp("plan")
    (folder / "plan.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    units = {"a": ((1, 1, 4), 60), "b": ((23, 1, 4), 300), "$c": ((23, 15, 4), 240)}
    keys = {
        "carrier_hz": 3.75e9,
        "bandwidth_hz": 1e8,
        "subcarriers": 96,
        "array": {"rows": 1, "columns": 2},
        "max_depth": 2,
    }
    keys |= {"scene": "plan.geojson", "area_min_m": [0.2, 0.2, 1], "area_max_m": [23.8, 15.8, 2]}
    keys["stations"] = [{"name": name, "position_m": at, "azimuth_deg": way} for name, (at, way) in units.items()]
    (folder / "site.json").write_text(json.dumps(keys))
    return folder / "site.json"


def test_drawn_places_cover_the_floor_and_can_be_impaired(run, site, tmp_path):
    words = ["csi", "simulate", site, "-n", 600, "--rays", 20_000, "-o"]
    said = run(*words, tmp_path / "clean.h5")
    run(*words, tmp_path / "noisy.h5", "--impairment", "missing_share=0", "--impairment", "noise_figure_db=10")
    clean, noisy = open_dataset(tmp_path / "clean.h5"), open_dataset(tmp_path / "noisy.h5")
    sealed = shapely.contains_xy(STORE, *clean.position_m.T[:2])
    assert not shapely.contains_xy(RACK, *clean.position_m.T[:2]).any() and f"no station hears: {sealed.sum()}." in said
    assert sealed.mean() == pytest.approx(STORE.area / (ROOM.area - RACK.area), abs=0.035)
    assert 10 * np.log10(np.mean(np.abs(noisy.channels[sealed]) ** 2)) == pytest.approx(-174 + 80 + 10 - 10, abs=0.2)


def test_a_plan_shows_the_sealed_room_and_what_each_station_is_worth(site, tmp_path):
    from cellfix.site.stations import read_site
    from cellfix.workflows.csi_plan import plan_site, write_plan

    plan = plan_site(read_site(site), places=300)
    for name in ("plan.csv", "plan.png"):
        write_plan(plan, tmp_path / name)
    table = pl.read_csv(tmp_path / "plan.csv")
    sealed = shapely.contains_xy(STORE, *table["x_m", "y_m"].to_numpy().T)
    assert sealed.sum() > 20 and table.filter(sealed)["error_m"].is_null().all() and table["error_m"].median() < 0.5
    (whole, missed), *others = plan.scores()
    assert sealed.mean() <= missed < sealed.mean() + 0.05 and all(each.median_m > whole.median_m for each, _ in others)
    assert (tmp_path / "plan.png").stat().st_size > 10_000
