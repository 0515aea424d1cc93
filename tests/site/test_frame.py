import numpy as np
import pyproj
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from cellfix.site.frame import LocalFrame
from cellfix.site.nearby import NearbyIndex

places = st.tuples(st.floats(-88, 88), st.floats(-180, 180))
metres = st.floats(-3000, 3000)


@given(places, metres, metres)
def test_the_frame_agrees_with_a_topocentric_one_anywhere(place, east_m, north_m):
    frame = LocalFrame(*place)
    lat, lon = frame.place(east_m, north_m)
    steps = f"+step +proj=cart +ellps=WGS84 +step +proj=topocentric +ellps=WGS84 +lat_0={place[0]} +lon_0={place[1]}"
    expected = pyproj.Transformer.from_pipeline(f"+proj=pipeline {steps}").transform(lon, lat, 0)[:2]
    assert expected == pytest.approx((east_m, north_m), abs=0.01)
    assert frame.to_local(lat, lon) == pytest.approx((east_m, north_m), abs=1e-4)
    assert frame.to_geodetic(east_m, north_m) == pytest.approx((lat, lon))


@given(places, metres, metres)
def test_north_is_where_the_latitude_grows(place, east_m, north_m):
    frame = LocalFrame(*place)
    lat, lon = frame.place(east_m, north_m)
    step = np.subtract(frame.to_local(lat + 1e-4, lon), frame.to_local(lat, lon))
    assert frame.north_deg(lat, lon) == pytest.approx(np.degrees(np.arctan2(*step)), abs=0.01)


def test_things_are_found_across_the_antimeridian():
    index = NearbyIndex(shapely.points([179.9999, -179.9999, 179.9, 0], [-17] * 4))
    assert index.around(LocalFrame(-17, 179.9995), 300).tolist() == [0, 1]
