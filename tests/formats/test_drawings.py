import json

import numpy as np
import pytest
import shapely
import trimesh

from cellfix.errors import InputError
from cellfix.formats.site.drawings import read_drawing
from cellfix.formats.site.floor_plans import floor_plan
from cellfix.site.stations import read_site

QUADS = "v 0 0 0\nv 4 0 0\nv 4 0 3\nv 0 0 3\nv 4 2 0\nv 0 2 0\nusemtl {}\nf 1 2 3 4\nusemtl itu_concrete\nf 1 2 5 6\n"
BLOCK = {"type": "Polygon", "coordinates": [[[0, 0], [4, 0], [4, 2], [0, 2], [0, 0]]]}
WALL = {"type": "LineString", "coordinates": [[10, 0], [10, 5], [12, 5]]}


@pytest.fixture
def site_of(tmp_path):
    def make(name, content, **keys):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        radio = {"carrier_hz": 3e9, "bandwidth_hz": 1e8, "subcarriers": 8, "array": {"rows": 1, "columns": 1}}
        (tmp_path / "site.json").write_text(json.dumps({"scene": name, "stations": [{"name": "a"}], **radio, **keys}))
        return read_site(tmp_path / "site.json")

    return make


def areas_m2(site):
    return {name: round(trimesh.triangles.area(faces).sum(), 2) for name, faces in read_drawing(site).items()}


def features(*pairs):
    listed = [{"type": "Feature", "geometry": shape, "properties": tags} for shape, tags in pairs]
    return json.dumps({"type": "FeatureCollection", "features": listed})


@pytest.mark.parametrize("start, line_end", [("", "\n"), ("\ufeffmtllib lost.mtl\n", "\r\n")])
def test_an_obj_keeps_its_materials_with_no_library(site_of, start, line_end):
    site = site_of("a.obj", (start + QUADS.format("Metal.001")).replace("\n", line_end))
    assert areas_m2(site) == {"concrete": 8, "metal": 12}
    assert shapely.MultiLineString(floor_plan(site).walls_m).equals(shapely.LineString([(0, 0), (4, 0)]))


def test_an_unknown_material_is_refused_until_the_site_names_it(site_of):
    with pytest.raises(InputError, match=r"a.obj: the material 'Steel rack' .*\"materials\""):
        read_drawing(site_of("a.obj", QUADS.format("Steel rack")))
    assert areas_m2(site_of("a.obj", QUADS.format("Steel rack"), materials={"Steel rack": "metal"}))["metal"] == 12


def test_gltf_is_turned_upright_and_placed_by_its_nodes(site_of):
    box = trimesh.creation.box(bounds=[[0, 0, 0], [1, 2, 3]])
    box.visual = trimesh.visual.TextureVisuals(material=trimesh.visual.material.PBRMaterial(name="glass"))
    (scene := trimesh.Scene()).add_geometry(box, transform=trimesh.transformations.translation_matrix([5, 0, 0]))
    points_m = read_drawing(site_of("a.glb", scene.export(file_type="glb")))["glass"].reshape(-1, 3)
    np.testing.assert_allclose([points_m.min(axis=0), points_m.max(axis=0)], [[5, -3, 0], [6, 0, 2]])


def test_footprints_and_walls_are_extruded_on_a_ground(site_of):
    plan = features(
        (BLOCK, {"height": "3 m", "material": "brick"}), (WALL, {"height_m": 4, "base_m": 2, "material": "wood"})
    )
    assert areas_m2(site_of("a.geojson", plan)) == {"brick": 12 * 3 + 8, "wood": 7 * 2, "concrete": 14 * 7}


def test_with_an_origin_geojson_is_in_degrees(site_of):
    plan = features(
        ({"type": "LineString", "coordinates": [[2, 48], [2, 48.001]]}, {"building:levels": 1, "material": "wood"})
    )
    assert areas_m2(site_of("a.geojson", plan, origin={"lat": 48, "lon": 2}))["wood"] == pytest.approx(
        3 * 111.19, abs=0.1
    )
    with pytest.raises(InputError, match="look like degrees"):
        read_drawing(site_of("a.geojson", plan))


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("a.geojson", features((BLOCK, {})), "feature 1: it has no height_m"),
        ("a.obj", "v 0 0 0\nv 1 0 0\nv 0 0 9000\nf 1 2 3\n", "in metres"),
        ("a.obj", "v 0 0 0\nf 1 2 3\n", "a.obj"),
        ("a.obj", "", "no surfaces"),
        ("a.glb", "nonsense", "cannot read it as GLB"),
    ],
)
def test_a_bad_drawing_is_named(site_of, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read_drawing(site_of(name, content))
