import csv
import json
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cellfix.errors import InputError
from cellfix.formats import plain
from cellfix.formats.gnss import read_fixes
from cellfix.formats.logs import read_log
from cellfix.formats.site.buildings import read_buildings
from cellfix.formats.site.cells import read_cells
from cellfix.formats.site.surveys import read_surveys
from cellfix.formats.tracks import read_track, write_track
from cellfix.tracking.track import TRACK_SCHEMA, Track

NAME = '=SUM(1,2) <b>&"é"</b>'
PLACES = [[151.20929961, -33.86882014], [151.2093, -33.8688], [-0.00001, 51.5]]
ROWS = [
    (device, 1_717_164_200_200_001 + step * 10**6, lat, lon, 4.5, "tracking", 1.25, 90.0, 5.0, 3.0, 45.0)
    for step, (device, (lon, lat)) in enumerate(zip([NAME, NAME, "b"], PLACES, strict=True))
]
TRACK = Track(
    pl.DataFrame([*ROWS, ("b", 1_717_164_204 * 10**6, *[None] * 3, "lost", *[None] * 5)], TRACK_SCHEMA, orient="row")
)


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz", ".parquet", ".geojson", ".GPX", ".kml"])
def test_a_track_comes_back_as_it_was_written(tmp_path, suffix):
    write_track(TRACK, tmp_path / f"track{suffix}")
    expected = TRACK.table if suffix in (".csv", ".csv.gz", ".parquet") else TRACK.table.drop_nulls("lat")
    assert_frame_equal(read_track(tmp_path / f"track{suffix}").table, expected, rel_tol=0, abs_tol=1e-9)


@pytest.mark.skipif(not shutil.which("ogr2ogr"), reason="needs GDAL's ogr2ogr")
@pytest.mark.parametrize(("suffix", "layers"), [(".geojson", []), (".gpx", ["track_points"]), (".kml", [NAME, "b"])])
def test_gdal_opens_the_map_formats_with_the_right_coordinates(tmp_path, suffix, layers):
    write_track(TRACK, tmp_path / f"track{suffix}")
    words = [
        "ogr2ogr",
        "-f",
        "GeoJSONSeq",
        "-lco",
        "COORDINATE_PRECISION=9",
        "/vsistdout/",
        tmp_path / f"track{suffix}",
    ]
    lines = subprocess.check_output([*words, *layers], text=True).splitlines()
    geometries = [json.loads(line)["geometry"] for line in lines]
    points = [geometry["coordinates"][:2] for geometry in geometries if geometry["type"] == "Point"]
    np.testing.assert_allclose(points, PLACES, atol=1e-8, rtol=0)


def test_a_geopackage_track_comes_back_to_the_millisecond(tmp_path):
    write_track(TRACK, tmp_path / "track.gpkg")
    write_track(TRACK, tmp_path / "track.csv")
    expected = read_track(tmp_path / "track.csv").table.drop_nulls("lat").with_columns(pl.col("time").dt.round("1ms"))
    assert read_track(tmp_path / "track.gpkg").table.equals(expected)


def test_csv_has_utc_times_and_no_live_formula(tmp_path):
    write_track(TRACK, tmp_path / "track.csv")
    row = next(csv.DictReader((tmp_path / "track.csv").read_text(encoding="utf-8").splitlines()))
    assert (row["device"], row["time"]) == ("'" + NAME, "2024-05-31T14:03:20.200001Z")


def test_an_unknown_extension_writes_nothing(tmp_path):
    with pytest.raises(InputError, match=r"\.geojson"):
        write_track(TRACK, tmp_path / "track.shp")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "read", "write"),
    [
        ("log.csv", read_log, plain.write_log),
        ("cells.csv", read_cells, plain.write_cells),
        ("fixes.csv", read_fixes, plain.write_fixes),
        ("fixes.txt", read_fixes, plain.write_fixes),
        ("survey.csv", lambda path: read_surveys(path)[0], plain.write_survey),
        ("buildings.geojson", read_buildings, plain.write_buildings),
    ],
)
def test_inputs_come_back_as_they_were_written(sample, tmp_path, name, read, write):
    def content(value):
        return (
            {device: vars(each) for device, each in value.devices.items()} if hasattr(value, "devices") else vars(value)
        )

    original = read(sample(name))
    write(original, tmp_path / "copy")
    np.testing.assert_equal(content(read(tmp_path / "copy")), content(original))
