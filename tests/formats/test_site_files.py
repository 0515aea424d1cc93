import pytest
import shapely

from cellfix.errors import InputError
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
        ("pci,lat,lon,azimuth\n1,0,0,0\n", "no position: 1"),
    ],
)
def test_a_sheet_that_cannot_work_says_why(tmp_path, content, cause):
    (tmp_path / "cells.csv").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_cells(tmp_path / "cells.csv")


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
