from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellfix.errors import InputError
from cellfix.formats.options import ReadOptions
from cellfix.formats.tables.clocks import read_times
from cellfix.formats.tables.reader import read_table

SPELLINGS = [
    *("%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%dT%H:%M:%S,%f%z", "%Y/%m/%d %H:%M:%S.%f", "%d.%m.%y %H:%M:%S.%f"),
    *("%d/%m/%Y %I:%M:%S.%f %p", "%d-%b-%Y %H:%M:%S.%f", "%A, %B %d, %Y %H:%M:%S.%f", "%Y%m%dT%H%M%S.%f"),
]
ZONES = ["UTC", "America/Chicago", "Asia/Kathmandu", "Australia/Lord_Howe"]


def times_of(texts, options):
    return read_times(read_table(pl.DataFrame({"time": texts}), ("time",), options=options)).tolist()


@given(st.datetimes(datetime(2019, 1, 1), datetime(2037, 1, 1)), st.sampled_from(SPELLINGS), st.sampled_from(ZONES))
def test_a_spelled_time_is_the_instant_that_python_wrote(instant, spelling, zone):
    local = instant.replace(tzinfo=UTC).astimezone(ZoneInfo(zone))
    if local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset():
        return
    text, options = local.strftime(spelling), ReadOptions(zone=zone, date_order="dmy")
    assert times_of([text], options)[0] == pytest.approx(local.timestamp(), abs=1e-6, rel=0)


def test_one_late_day_settles_the_order_of_a_whole_column():
    times = times_of(["5/12/24 23:59:59", "5/13/24 0:00:00"], ReadOptions(zone="-05:00"))
    assert times == [datetime(2024, 5, 13, 5, tzinfo=UTC).timestamp() + step for step in (-1, 0)]


@pytest.mark.parametrize(
    ("text", "zone", "cause"),
    [
        ("2024-11-03 01:30:00", "America/Chicago", "repeat this hour"),
        ("2024-03-10 02:30:00", "America/Chicago", "skip this hour"),
        ("2024-05-31 14:03:20", None, "no zone"),
        ("2024-02-30 14:03:20", "UTC", "no such date"),
        ("14:03:20", "UTC", "not a date with a time"),
        ("-5", "UTC", "1970 to 2099"),
        ("1", "Mars/Olympus", "unknown zone"),
    ],
)
def test_a_doubtful_time_is_refused(text, zone, cause):
    with pytest.raises(InputError, match=cause):
        times_of([text], ReadOptions(zone=zone))
