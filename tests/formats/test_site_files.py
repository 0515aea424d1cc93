import json

import numpy as np
import pyogrio
import pytest
import shapely

from cellfix.errors import InputError
from cellfix.formats.options import ReadOptions
from cellfix.formats.site.buildings import read_buildings
from cellfix.formats.site.cells import read_cells
from cellfix.formats.site.surveys import is_survey, read_surveys


def test_an_operators_sheet(sample):
    cells = read_cells(sample("cells.csv"))
    assert (cells.pci.tolist(), cells.lat.tolist(), cells.site) == ([0, 7], [42.35, 42.36], ("A", "B"))
    assert (cells.azimuth_deg.tolist(), cells.arfcn.tolist()) == ([0, 350], [2078331, -1])


def test_unusable_cells_are_counted_and_maps_are_found_beside_the_sheet(tmp_path):
    rows = ["1,5,6,90,a.map", "1,5,6,90,a.map", "65535,5,6,90,", "2,0,0,90,", "3,5,6,,", "4,5,6,90,"]
    (tmp_path / "cells.csv").write_text("\n".join(["pci,lat,lon,azimuth,beam_map", *rows]))
    cells = read_cells(tmp_path / "cells.csv")
    assert cells.beam_map == (str(tmp_path / "a.map"), "")
    assert cells.dropped == {"repeated row": 1, "no PCI": 1, "no position": 1, "no azimuth": 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("radio,mcc,net,area,cell,unit,lon,lat,range,samples\nNR,310,1,1,1,1,-71,42,9,9\n", "OpenCelliD.*no azimuths"),
        ("pci,lat,lon,azimuth\n1,-71.08,42.35,0\n", "swapped"),
        ("pci,lat,lon,azimuth\n1,4690000,328000,0\n", "WGS84"),
        ("pci,easting,northing,azimuth\n1,530000,180000,0\n", "--crs"),
        ("pci,lat,lon,azimuth\n1,0,0,0\n", "no position: 1"),
    ],
)
def test_a_sheet_that_cannot_work_says_why(tmp_path, content, cause):
    (tmp_path / "cells.csv").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_cells(tmp_path / "cells.csv")


@pytest.mark.parametrize(
    "sheet",
    [
        "SYSTEM;LAT;LON;CH;PCI;DIR;BEAM\nLTE;5;6;5230;7;10;65\nGSM;5;6;20;;10;65\nNR;5;6;2078331;7;90;65\n",
        "LAT\tLON\tDIR\tPCI\tEARFCN\tARFCN\n5\t6\t10\t7\t5230\t\n5\t6\t90\t7\t\t2078331\n",
        "55 TEMS_-_Cell_names\r\nLAT\tLON\tANT_DIRECTION\tPCI\tARFCN\r\nN5.0\tE6.0\t90\t7\t2078331\r\n",
        "pci,lat,lon,azimuth,direction,arfcn\n7,5°00'00\"N,6°E,90 deg,east,2078331\nTotal,5,6,90,,2078331\n",
    ],
)
def test_tools_sheets_give_their_nr_cells(tmp_path, sheet):
    (tmp_path / "cells").write_text(sheet, encoding="utf-8")
    cells = read_cells(tmp_path / "cells")
    assert [*cells.pci, *cells.lat, *cells.lon, *cells.azimuth_deg, *cells.arfcn] == [7, 5, 6, 90, 2078331]


def test_omnidirectional_cells_have_no_azimuth_and_antarctica_has_cells(tmp_path):
    rows = ["1,-62.2,-58.96,360,360", "2,-67.57,-68.13,Omni,", "3,-77.85,166.67,360,65", "4,-69.0,39.58,10,"]
    (tmp_path / "cells.csv").write_text("\n".join(["pci,lat,lon,azimuth,beamwidth", *rows]))
    np.testing.assert_array_equal(read_cells(tmp_path / "cells.csv").azimuth_deg, [np.nan, np.nan, 0, 10])


def test_a_sheet_in_a_national_grid(tmp_path):
    """The place is the Ordnance Survey's own worked example, the water tower at Caister."""
    (tmp_path / "cells.csv").write_text("pci,Easting,Northing,azimuth\n1,651409.903,313177.270,90\n")
    cells = read_cells(tmp_path / "cells.csv", ReadOptions(crs="EPSG:27700"))
    assert (*cells.lat, *cells.lon) == pytest.approx((52.65798, 1.71605), abs=1e-4)
    with pytest.raises(InputError, match="unknown coordinate system"):
        read_cells(tmp_path / "cells.csv", ReadOptions(crs="British"))


def test_a_surveys_total_row_is_no_gnb(tmp_path):
    (tmp_path / "s.csv").write_text("gnb,angle,ssb\ng1,10,3\ng1,20,4\nTotal,30,7\n")
    assert [survey.name for survey in read_surveys(tmp_path / "s.csv")] == ["g1"]


def test_surveys_are_split_by_gnb_and_told_from_logs(sample):
    surveys = read_surveys(sample("survey.csv"))
    assert [(s.name, *s.angle_deg, *s.ssb, *s.weight) for s in surveys] == [("g1", -60, 23, 1), ("g2", 10, 0, 0.5)]
    assert [name for name in ("survey.csv", "log.csv", "log.pcap", "log.xml") if is_survey(sample(name))] == [
        "survey.csv"
    ]


def test_a_published_survey(shared):
    (survey,) = read_surveys(shared / "data/ssb-survey/boston/g1.csv")
    assert (survey.name, len(survey.ssb), sorted(set(survey.angle_deg))) == ("g1", 13 * 1200, list(range(-60, 61, 10)))


def test_buildings_keep_holes_mend_bow_ties_and_leave_parks_open(sample):
    footprints = read_buildings(sample("buildings.geojson")).footprints
    assert shapely.is_valid(footprints).all()
    assert shapely.area(footprints).tolist() == [15, 1, 1]


@pytest.mark.parametrize("record_start", ["", "\x1e"])
def test_a_sequence_of_features_without_what_is_underground_or_overhead(tmp_path, record_start):
    tags = [{"building": "yes", "layer": "-1"}, {"class": "house", "is_underground": False}, {"class": "roof"}]
    tags += [{"is_underground": True}, {"building": "parking", "parking": "underground"}, {"building:levels": "0"}]
    features = [
        {"type": "Feature", "properties": each, "geometry": shapely.box(0, 0, width, 1).__geo_interface__}
        for width, each in enumerate(tags, 1)
    ]
    (tmp_path / "b").write_text("".join(f"{record_start}{json.dumps(feature)}\n" for feature in features))
    assert shapely.area(read_buildings(tmp_path / "b").footprints).tolist() == [1, 2]


@pytest.mark.parametrize("name", ["b.gpkg", "b.shp"])
def test_buildings_in_a_gis_file_and_its_own_grid(tmp_path, name):
    boxes = shapely.to_wkb([shapely.box(651_409.9, 313_177.3, 651_420, 313_190)] * 2)
    kinds = [np.array(["yes", "roof"], object)]
    pyogrio.raw.write(str(tmp_path / name), boxes, kinds, ["building"], crs="EPSG:27700", geometry_type="Polygon")
    (footprint,) = read_buildings(tmp_path / name).footprints
    assert footprint.bounds[:2] == pytest.approx((1.71605, 52.65798), abs=1e-4)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[" * 100_000, "nested"),
        ('{"elements": []}', "not GeoJSON"),
        ('{"type": "Polygon", "coordinates": [[[328000, 4690000], [1, 2], [3, 4]]]}', "feature 1.*WGS84"),
    ],
    ids=["deep", "overpass", "projected"],
)
def test_unusable_buildings_are_refused(tmp_path, content, cause):
    (tmp_path / "b.geojson").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_buildings(tmp_path / "b.geojson")
