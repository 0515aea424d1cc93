from datetime import UTC, datetime

import gpxpy.gpx
import numpy as np
import pytest

from cellfix.errors import InputError
from cellfix.formats.gnss import read_fixes
from cellfix.formats.options import ReadOptions
from cellfix.site.frame import bearing_and_distance
from cellfix.tracking.fixes import UNNAMED, circular_covariance


def test_a_real_phones_nmea_and_fix_rows_tell_the_same_walk(shared):
    nmea = read_fixes(shared / "data/gnss/gnsslogger_pixel6.nmea").devices[UNNAMED]
    path = shared / "data/gnss/gnsslogger_pixel6_fix_rows.txt"
    rows = read_fixes(path).devices[UNNAMED]
    assert (len(nmea), len(rows)) == (48, path.read_text().count("\nFix,GPS,"))
    lat, lon = (np.interp(nmea.time_s, rows.time_s, values) for values in (rows.lat, rows.lon))
    assert np.median(bearing_and_distance(lat, lon, nmea.lat, nmea.lon)[1]) < 2


def test_a_real_ublox_log_gives_its_stated_error(shared):
    fixes = read_fixes(shared / "data/gnss/ublox8_gga_gst.nmea").devices[UNNAMED]
    assert len(fixes) == 3
    assert fixes.time_s[0] == datetime(2015, 6, 19, 18, 11, 41, tzinfo=UTC).timestamp()
    assert (fixes.lat[0], fixes.lon[0]) == pytest.approx((52 + 30.88855 / 60, 13 + 27.85591 / 60), abs=1e-9)
    np.testing.assert_allclose(fixes.covariance_m2[0], np.diag([1.9**2, 4.7**2]))


def test_nmea_across_midnight_with_a_lost_fix_and_a_cut_off_end(sample):
    path = sample("fixes.nmea")
    path.write_bytes(path.read_bytes() + b"$GNGGA,000003.50,3351.120,S,15112.000,E,1")
    log = read_fixes(path)
    fixes, midnight_s = log.devices[UNNAMED], datetime(2024, 6, 1, tzinfo=UTC).timestamp()
    assert (fixes.time_s - midnight_s).tolist() == [-0.5, 0.5, 2.5]
    np.testing.assert_allclose(fixes.lat, [-33.85, -33.851, -33.852])
    np.testing.assert_allclose(fixes.covariance_m2, [np.diag([4, 16]), *circular_covariance([10, 30])])
    assert log.dropped == {"no fix": 1, "damaged or cut-off sentence": 1}


def test_nmea_with_no_date_is_refused(sample):
    path = sample("fixes.nmea")
    path.write_text(path.read_text().splitlines()[0])
    with pytest.raises(InputError, match="no date"):
        read_fixes(path)


@pytest.mark.parametrize("name", ["fixes.gpx", "fixes.txt", "fixes.csv"])
def test_neither_zone_nor_offset_moves_a_gnss_time(sample, name):
    fixes = read_fixes(sample(name), ReadOptions(zone="Asia/Tokyo", time_offset_s=18)).devices[UNNAMED]
    assert np.column_stack([fixes.time_s, fixes.lat, fixes.lon]).tolist() == [[1717164200, 42.3, -71.1]]


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_landmarks_that_gpxpy_wrote(tmp_path, version):
    document, time = gpxpy.gpx.GPX(), datetime(2024, 5, 31, tzinfo=UTC)
    document.waypoints.append(gpxpy.gpx.GPXWaypoint(-33.85, 151.2, time=time, name="corner"))
    (tmp_path / "a.gpx").write_text(document.to_xml(version))
    fixes = read_fixes(tmp_path / "a.gpx").devices[UNNAMED]
    assert (fixes.time_s[0], fixes.lat[0], fixes.lon[0]) == (time.timestamp(), -33.85, 151.2)


def test_csi_fixes_keep_their_covariance_and_count_rows_with_no_position(sample):
    path = sample("fixes.csv")
    log = read_fixes(path)
    assert log.devices[UNNAMED].covariance_m2.tolist() == [[[4, 1], [1, 9]]]
    assert log.dropped == {"no position": 1}
    path.write_text(path.read_text().replace("4,1,9", "4,7,9"))
    with pytest.raises(InputError, match="positive definite"):
        read_fixes(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('<!DOCTYPE gpx [<!ENTITY a "b">]><gpx>&a;</gpx>', "entities"),
        ("<gpx>" + "<a>" * 1000, "levels of XML"),
        ('<gpx><trkpt lat="1" lon="2">', "cut off"),
    ],
)
def test_unusable_xml_is_refused(tmp_path, content, cause):
    (tmp_path / "a.gpx").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_fixes(tmp_path / "a.gpx")


PLACE, ELSEWHERE = "4218.000,N,07106.000,W", "4300.000,N,07106.000,W"
ONE_MEASURED_FIX = {
    "gns": [
        f"GNGNS,140320,{PLACE},AN,12,0.9,1,1,,",
        "GNZDA,140320,31,05,2024,,",
        f"GNGNS,140321,{ELSEWHERE},EN,0,,,,,",
    ],
    "gll": [f"INGLL,{PLACE},140320,A,A", "INZDA,140320,31,05,2024,,", f"INGLL,{ELSEWHERE},140321,A,S"],
    "estimated": [
        *(f"BDRMC,140320,A,{PLACE},0,,310524,,,D", f"BDRMC,140321,A,{ELSEWHERE},0,,310524,,"),
        *(f"BDGGA,140321,{ELSEWHERE},6,9,1,1,M,1,M,,", f"BDRMC,140322,V,{ELSEWHERE},0,,310524,,,N"),
        f"BDGGA,140322,{ELSEWHERE},1,9,1,1,M,1,M,,",
    ],
    "mock": "# Fix,Provider,Latitude,Longitude,UnixTimeMillis,MockLocation\n"
    "Fix,GPS,42.3,-71.1,1717164200000,0\nFix,GPS,43,-71,1717164201000,1\n",
    "hemisphere columns": "DATE,TIME,VALID,LATITUDE,N/S,LONGITUDE,E/W\n"
    "2024/05/31,14:03:19,No fix,43,N,71,W\n2024/05/31,14:03:20,SPS,42.3,N,71.1,W\n",
    "columbus": "INDEX,DATE,TIME,LATITUDE N/S,LONGITUDE E/W\n1\0\0,240531,140320,42.300000N,071.100000W\n",
    "rtklib": "%  GPST  latitude(deg) longitude(deg)\n2024/05/31 14:03:38.0 42.3 -71.1 9 2 11 0.4 0.3\n"
    "2024/05/31 14:03:39.0 43 -71 9 7 0 9 9\n",
    "rtklib by weeks": "%  GPST  latitude(d'\") longitude(d'\")\n2316 482618.0 42 18 00.0 -71 06 00.0 9 1 11 0.4 0.3\n",
}


@pytest.mark.parametrize("kind", ONE_MEASURED_FIX)
def test_each_receivers_measured_fixes_are_read_in_utc_and_no_others(tmp_path, nmea, kind):
    content = ONE_MEASURED_FIX[kind]
    (tmp_path / "a").write_text(content if isinstance(content, str) else nmea(*content))
    (fixes,) = read_fixes(tmp_path / "a", ReadOptions(zone="UTC")).devices.values()
    assert (*fixes.time_s - 1_717_164_200, *fixes.lat, *fixes.lon) == pytest.approx((0, 42.3, -71.1))


def test_a_gpx_points_hdop_widens_its_error(tmp_path):
    point = '<trkpt lat="1" lon="2"><time>2024-05-31T14:03:2{0}Z</time><hdop>{0}</hdop></trkpt>'
    (tmp_path / "a").write_text(f"<gpx><trk><trkseg>{point.format(1)}{point.format(8)}</trkseg></trk></gpx>")
    (fixes,) = read_fixes(tmp_path / "a").devices.values()
    assert fixes.covariance_m2[1, 0, 0] / fixes.covariance_m2[0, 0, 0] == pytest.approx((40 / 10) ** 2)
