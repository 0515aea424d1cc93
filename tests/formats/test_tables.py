import gzip
import re
from datetime import UTC, datetime

import numpy as np
import openpyxl
import polars as pl
import pytest

from cellfix.errors import InputError
from cellfix.formats.options import ReadOptions
from cellfix.formats.tables import delimited
from cellfix.formats.tables.clocks import read_times
from cellfix.formats.tables.devices import read_devices
from cellfix.formats.tables.reader import read_table

CLEAN = "time,lat,pci\n2024-05-31T14:03:20.5Z,42.35,7\n2024-05-31T14:03:21Z,-0.125,1007\n"
TIMES = [datetime(2024, 5, 31, 14, 3, 20, 500_000), datetime(2024, 5, 31, 14, 3, 21)]
EXPECTED = [[time.replace(tzinfo=UTC).timestamp() for time in TIMES], [42.35, -0.125], [7, 1007]]


def values(path, **options):
    table = read_table(path, ("time", "lat", "pci"), options=ReadOptions(**options))
    return [read_times(table).tolist(), table.numbers("lat").tolist(), table.integers("pci", 1007).tolist()]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table [1].csv"


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("42.35", '"42,35"').replace("-0.125", '"-0,125"'),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "other headers": CLEAN.replace("time,lat,pci", "TIME_STAMP, Latitude (deg) ,NR PCI"),
    "title and blank rows": "Drive test; May\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "no last line end": CLEAN.rstrip(),
    "trailing separators": CLEAN.replace("7\n", "7,\n"),
    "whole numbers as floats": CLEAN.replace("7\n", "7.0\n"),
    "joined files": CLEAN.replace(",7\n", ",7\ntime,lat,pci\n"),
    "statistics": CLEAN + "Count,2,2\nAverage,21.1,507.5\n",
    "date apart": "Date,Time,lat,pci\n31.05.2024,14:03:20.5Z,42.35,7\n31.05.2024,14:03:21Z,-0.125,1007\n",
    "a row of units": CLEAN.replace("pci\n", "pci\nISO 8601,decimal degrees,-\n"),
    "hemispheres": CLEAN.replace("42.35", "42.35N").replace("-0.125", "S 0.125"),
    "minutes and seconds": CLEAN.replace("42.35", "42°21'00.0\"N").replace("-0.125", "0° 7.5' S"),
    "padding with NUL": CLEAN.replace(",7", ",7\0\0"),
    "an elapsed time first": "Time,Timestamp,lat,pci\n0,1717164200.5,42.35,7\n0.5,1717164201,-0.125,1007\n",
    "hhmmss beside a date": "date,utc,lat,pci\n2024-05-31,140320.5,42.35,7\n2024-05-31,140321,-0.125,1007\n",
    "the year first": CLEAN.replace("2024-05-31T", "24/05/31 ").replace("Z", "").replace("time", "time_utc"),
    "the GPS epoch": "millisSinceGpsEpoch,lat,pci\n1401199418500,42.35,7\n1401199419000,-0.125,1007\n",
    "headers that agree": "time,lat,Latitude,pci\n1717164200.5,42.35,42.350,7\n1717164201,,-0.125,1007\n",
    "milliseconds": "time,lat,pci\n1717164200500,42.35,7\n1717164201000,-0.125,1007\n",
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(path, saved):
    path.write_bytes(SAVED[saved].encode())
    assert values(path) == EXPECTED


def test_gzip_parquet_and_xlsx_give_the_clean_result(path):
    path.write_bytes(gzip.compress(CLEAN.encode()))
    assert values(path) == EXPECTED
    pl.DataFrame({"Time": TIMES, "lat": EXPECTED[1], "pci": EXPECTED[2], "other": [[1], [2]]}).write_parquet(path)
    assert values(path, zone="UTC") == EXPECTED
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    for row in [[], ["Drive test"], ["Time", "Lat", "PCI"], *zip(TIMES, *EXPECTED[1:], strict=True)]:
        sheet.append(row)
    workbook.save(path)
    assert values(path, zone="UTC") == EXPECTED
    sheet["C5"] = "seven"
    workbook.save(path)
    with pytest.raises(InputError, match="row 5, column 'PCI'"):
        values(path, zone="UTC")
    workbook.copy_worksheet(sheet)
    workbook.save(path)
    with pytest.raises(InputError, match="could each be the table"):
        values(path)


REFUSED = {
    "line 3, column 'lat' ('north'): it is not a number": CLEAN.replace("-0.125", "north"),
    "line 2: it has more values": CLEAN.replace("42.35", "42,35"),
    "line 3: the file is cut off": CLEAN[:-8],
    "never closed": CLEAN.replace("42.35", '"42.35'),
    "--zone": CLEAN.replace("Z", ""),
    "--date-order": CLEAN.replace("2024-05-31T", "01/02/2024 "),
    "--column pci=HEADER": CLEAN.replace("pci", "cell"),
    "columns 3 and 4": CLEAN.replace("pci", "pci,PCI"),
    "decimals or thousands": CLEAN.replace("1007", '"1,000"'),
    "a thousand times more": CLEAN.replace("1007", "1.000"),
    "cut the seconds off": "time,lat,pci\n5/31/2024 14:03,1,1\n5/31/2024 14:03,1,1\n",
    "rounded the times": "time,lat,pci\n1.72E+09,1,1\n1.72E+09,1,1\n",
    "day number": "time,lat,pci\n45443.58564,1,1\n45443.58566,1,1\n",
    "'Latitude' says otherwise; choose with --column lat": "time,lat,Latitude,pci\n1,42.35,42.36,7\n",
    "or degrees N or S": CLEAN.replace("42.35", "42.35E"),
    "line 3: the file is cut off in this": "time,pci,lat\n1,7,42.3601\n2,7,42.3",
    "the '.' could mark decimals or thousands": "time;lat;pci\n1;42,35;1.200\n",
    "more than one order": CLEAN.replace("2024-05-31T", "21/05/24 "),
    "beside a date": "date,time,lat,pci\n2024-05-31,50999,1,1\n",
    "('42 75 N'): it is not a number": CLEAN.replace("42.35", "42 75 N"),
    "hhmmss": "date,time,lat,pci\n2024-05-31,140357123,1,1\n",
    "it is not UTF-8; name its encoding": CLEAN.replace("42.35", "42.35°").encode("cp1252"),
    "is empty": "\n",
    "--encoding": CLEAN.encode("utf-16"),
    "gzip data is cut off": gzip.compress(CLEAN.encode())[:-12],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_or_ambiguous_file_is_refused_with_the_cause(path, cause):
    content = REFUSED[cause]
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=f"{re.escape(path.name)}.*{re.escape(cause)}"):
        values(path)


@pytest.mark.parametrize("encoding", ["utf-16", "windows-1252"])
def test_a_table_in_another_encoding_is_read_once_that_is_named(path, encoding):
    path.write_text("site\tpci\r\nCafé\t7\r\n", encoding, newline="")
    with pytest.raises(InputError, match="--encoding"):
        read_table(path, ("site",)).texts("site")
    for given in (encoding, {path.name: encoding, "": "utf-32"}):
        assert read_table(path, ("site",), options=ReadOptions(encoding=given)).texts("site").to_list() == ["Café"]


def test_a_number_may_carry_its_own_unit_and_an_error_is_no_value():
    table = read_table(pl.DataFrame({"accuracy": ["4.5 m", "3m", "#DIV/0!"], "z": ["9 ft"] * 3}), ("accuracy_m", "z_m"))
    np.testing.assert_array_equal(table.numbers("accuracy_m"), [4.5, 3, np.nan])
    with pytest.raises(InputError, match="9 ft"):
        table.numbers("z_m")


@pytest.mark.parametrize(
    ("header", "names", "devices"),
    [
        ("UE Name", ["van\xa01", "van 1", "van 2"], ["van 1", "van 1", "van 2"]),
        ("Phone", ["+1 617 555 0142", None, "+1 617 555 0143"], ["log", "log", "log-2"]),
        ("Phone", ["Pixel 6", "S21", "S21"], ["Pixel 6", "S21", "S21"]),
    ],
)
def test_devices_are_told_apart_and_phone_numbers_stay_private(header, names, devices):
    table = read_table(pl.DataFrame({"pci": 1, header: names}), ("pci",), ("device",))
    assert read_devices(table, "log").to_list() == devices


def test_a_mapping_beats_the_usual_spelling_and_a_wrong_one_is_refused(path):
    path.write_text(CLEAN.replace("pci", "Zelle,pci"))
    assert values(path, columns={"pci": "zelle"}) == EXPECTED
    with pytest.raises(InputError, match="no header 'Level'"):
        read_table(path, ("time",), ("rsrp_dbm",), ReadOptions(columns={"rsrp_dbm": "Level"}))


@pytest.mark.parametrize("block_bytes", [7, 64, 2**20])
def test_blocks_never_split_a_row_and_lines_are_counted_through_quotes(path, monkeypatch, block_bytes):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", block_bytes)
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 20)
    path.write_text("pci,site\n" + "".join(f'{pci},"two\nlines, ""quoted"""\n\n' for pci in range(20)) + "2000,x\n")
    table = read_table(path, ("pci", "site"))
    assert table.numbers("pci").tolist() == [*range(20), 2000]
    assert set(table.texts("site")) == {'two\nlines, "quoted"', "x"}
    with pytest.raises(InputError, match="line 62,"):
        table.integers("pci", 1007)


def test_input_past_a_limit_is_refused(path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 100)
    path.write_text(CLEAN + "9" * 3_000_000)
    with pytest.raises(InputError, match="limit of 1,048,576 bytes in a row"):
        values(path)
    monkeypatch.setattr(delimited, "MAX_ROWS", 2)
    path.write_text(CLEAN * 2)
    with pytest.raises(InputError, match="limit of 2 lines"):
        values(path)


def test_placeholders_are_no_position_and_a_swap_is_named(path):
    path.write_text("lat,lon\n0,0\n2147483647,2147483647\n0,36.8\n")
    assert np.isnan(read_table(path, ("lat", "lon")).positions()[0]).tolist() == [True, True, False]
    path.write_text("lat,lon\n-118.2,34.1\n")
    with pytest.raises(InputError, match="swapped"):
        read_table(path, ("lat", "lon")).positions()
