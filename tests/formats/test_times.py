import io
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellfix.errors import InputError
from cellfix.formats.options import ReadOptions
from cellfix.formats.stream.reader import StreamReader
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


@given(st.integers(-5000, 3000), st.integers(1, 40), st.sampled_from([1, -1]))
def test_a_log_across_the_end_of_daylight_saving_is_put_in_order(start_s, steps, direction):
    change_s, zone = 1_730_617_200, "America/Chicago"  # 2024-11-03 07:00 UTC
    true_s = (change_s + start_s + 200 * np.arange(steps + 2))[::direction].tolist()
    texts = [f"{datetime.fromtimestamp(time_s, ZoneInfo(zone)):%Y-%m-%d %H:%M:%S}" for time_s in true_s]
    first_s, last_s = min(true_s) - change_s, max(true_s) - change_s
    if (first_s >= -3600 and last_s < 0) or (first_s >= 0 and last_s < 3600):
        with pytest.raises(InputError, match="repeat this hour"):
            times_of(texts, ReadOptions(zone=zone))
        return
    assert times_of(texts, ReadOptions(zone=zone)) == true_s


def test_a_stream_carries_the_change_of_clocks_from_line_to_line():
    lines = "time,pci\n" + "".join(
        f"2024-11-03 {clock}:00,7\n" for clock in ("00:50", "01:10", "01:50", "01:10", "01:30")
    )
    found = StreamReader(ReadOptions(zone="America/Chicago")).read(io.BytesIO(lines.encode()).readline)
    assert [(beam.time_s - 1_730_617_200) / 60 for _, beam in found] == [-70, -50, -10, 10, 30]


@pytest.mark.parametrize(
    ("header", "value", "time_s"),
    [("time_utc", "1970-01-01 00:00:05", 5), ("time_ms", "200", 0.2), ("Time (ms)", "1717164200500", 1_717_164_200.5)],
)
def test_a_header_may_give_the_zone_or_the_unit(header, value, time_s):
    table = read_table(pl.DataFrame({header: [value]}), ("time",), options=ReadOptions(zone="-05:00"))
    assert read_times(table).tolist() == [time_s]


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
