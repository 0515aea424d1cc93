from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellfix.errors import InputError
from cellfix.formats.options import ReadOptions
from cellfix.formats.tables import read_table
from cellfix.formats.times import parse_time

SPELLINGS = [
    *("%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%dT%H:%M:%S,%f%z", "%Y/%m/%d %H:%M:%S.%f", "%d.%m.%y %H:%M:%S.%f"),
    *("%d/%m/%Y %I:%M:%S.%f %p", "%d-%b-%Y %H:%M:%S.%f", "%A, %B %d, %Y %H:%M:%S.%f", "%Y%m%dT%H%M%S.%f"),
]
ZONES = ["UTC", "America/Chicago", "Asia/Kathmandu", "Australia/Lord_Howe"]


@given(st.datetimes(datetime(2019, 1, 1), datetime(2037, 1, 1)), st.sampled_from(SPELLINGS), st.sampled_from(ZONES))
def test_a_spelled_time_is_the_instant_that_python_wrote(tmp_path_factory, instant, spelling, zone):
    local = instant.replace(tzinfo=UTC).astimezone(ZoneInfo(zone))
    if local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset():
        return
    text, options = local.strftime(spelling), ReadOptions(zone=zone, date_order="dmy")
    path = tmp_path_factory.getbasetemp() / "times.csv"
    path.write_text(f'time\n"{text}"\n')
    assert parse_time(text, options) == pytest.approx(local.timestamp(), abs=1e-6, rel=0)
    assert read_table(path, ("time",), options=options).times()[0] == pytest.approx(local.timestamp(), abs=1e-6, rel=0)


def test_one_late_day_settles_the_order_of_a_whole_column(tmp_path):
    (tmp_path / "t.csv").write_text("time\n5/12/24 23:59:59\n5/13/24 0:00:00\n")
    times = read_table(tmp_path / "t.csv", ("time",), options=ReadOptions(zone="-05:00")).times()
    assert times.tolist() == [datetime(2024, 5, 13, 5, tzinfo=UTC).timestamp() + step for step in (-1, 0)]


@pytest.mark.parametrize(
    ("text", "zone", "cause"),
    [
        ("2024-11-03 01:30:00", "America/Chicago", "skip or repeat"),
        ("2024-05-31 14:03:20", None, "no zone"),
        ("2024-02-30 14:03:20", "UTC", "no such date"),
        ("14:03:20", "UTC", "not a date with a time"),
        ("nan", "UTC", "outside 1970"),
        ("1", "Mars/Olympus", "unknown zone"),
    ],
)
def test_a_doubtful_time_is_refused(text, zone, cause):
    with pytest.raises(InputError, match=cause):
        parse_time(text, ReadOptions(zone=zone))
