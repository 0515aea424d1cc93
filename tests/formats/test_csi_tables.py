import numpy as np
import pytest

from cellfix.csi.dataset import Samples
from cellfix.csi.fixes import CsiFixes
from cellfix.errors import InputError
from cellfix.formats.csi.tables import read_samples, write_csi_fixes
from cellfix.formats.gnss import read_fixes
from cellfix.site.stations import Origin


@pytest.fixture
def read(tmp_path):
    def run(text, **options):
        (tmp_path / "samples.csv").write_text(text)
        return read_samples(tmp_path / "samples.csv", **options)

    return run


def test_rows_keep_their_order(read):
    samples = read("My survey\nX;Y;Route;Time\n1,5;2;b;1700000009\n3;4;a;1700000001\n")
    assert samples.position_m.tolist() == [[1.5, 2, 0], [3, 4, 0]]
    assert samples.time_s.tolist() == [1700000009, 1700000001]
    assert (samples.route.tolist(), samples.device) == (["b", "a"], None)


def test_latitude_and_longitude_use_the_origin(read):
    position_m = read("lat,lon,z_m\n0.001,10,2\n", origin=Origin(lat=0, lon=10)).position_m
    np.testing.assert_allclose(position_m, [[0, 110.574, 2]], atol=1e-3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x_m,y_m\n", "no rows"),
        ("x_m,north\n1,2\n", "no y_m"),
        ("x_m,y_m,z_m\n1,2,3\n1,2,\n", "line 3, column 'z_m'"),
        ("x_m,y_m\n448000,5411000\n", "over 100 km"),
        ("lat,lon\n48,2\n", "origin"),
        ("device,time\na,1700000000\nb,\n", "line 3.*needs a time"),
    ],
)
def test_bad_tables_name_the_place(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_csi_fixes_are_fixes_for_the_tracker(tmp_path):
    covariance_m2 = np.array([[[4, 1, 0.5], [1, 2, 0.25], [0.5, 0.25, 9]], np.full((3, 3), np.nan)]) * 1e-6
    fixes = CsiFixes(
        np.array([[0, 110.574, 1], [np.nan] * 3]), covariance_m2, np.array([4, np.nan]), np.array(["ok", "no_signal"])
    )
    samples = Samples(time_s=np.array([1.7e9 + 0.25, 1.7e9 + 1]), device=np.array(["=a", "=a"], object))
    write_csi_fixes(fixes, tmp_path / "fixes.csv", samples, Origin(lat=0, lon=10))
    back = read_fixes(tmp_path / "fixes.csv").devices["=a"]
    np.testing.assert_allclose([back.time_s - 1.7e9, back.lat, back.lon], [[0.25], [0.001], [10]], atol=1e-6)
    np.testing.assert_allclose(back.covariance_m2, covariance_m2[:1, :2, :2], rtol=1e-6)
