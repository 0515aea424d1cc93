import numpy as np
import pandas as pd
import pytest

from cellfix.errors import InputError
from cellfix.formats import delimited
from cellfix.formats.logs import own_fixes, read_log
from cellfix.formats.options import ReadOptions
from cellfix.formats.scat_text import ScatParser

CHICAGO = ReadOptions(zone="America/Chicago")


def only_device(log):
    (reports,) = log.devices.values()
    return reports


@pytest.mark.parametrize("name", ["verizon-mmwave-short", "tmobile-sub6-drive", "att-mmwave-parked"])
def test_real_xcal_exports_agree_with_pandas(shared, name):
    path = shared / "data" / "xcal" / f"{name}.csv"
    rows = pd.read_csv(path, dtype=str).rename(columns=lambda header: header.removeprefix("5G KPI PCell RF "))
    rows = rows[rows["TIME_STAMP"].str.startswith("2022") & rows["Serving SSB Idx"].notna()]
    reports = read_log(path, CHICAGO).devices[name]
    times = pd.to_datetime(rows["TIME_STAMP"]).dt.tz_localize("America/Chicago")
    np.testing.assert_allclose(reports.time_s, [time.timestamp() for time in times], atol=1e-6, rtol=0)
    for ours, theirs in [("ssb", "Serving SSB Idx"), ("pci", "Serving PCI"), ("arfcn", "NR-ARFCN"), ("lat", "Lat")]:
        np.testing.assert_array_equal(getattr(reports, ours), rows[theirs].astype(float))
    with pytest.raises(InputError, match="no zone"):
        read_log(path)


def test_xcal_headers_in_their_other_forms_and_only_the_nr_serving_cell(tmp_path):
    (tmp_path / "x.tsv").write_text(
        "\tTIME_STAMP\tLTE KPI PCell Serving PCI\t5G KPI SCell[1] RF Serving SSB Idx\t"
        "[Call & 5G KPI PCell RF Serving PCI]\tCall & 5G KPI PCell RF Serving SSB Idx\n"
        "0\t2024-05-31 14:03:20\t1\t2\t3.0\t4.0\n"
    )
    reports = only_device(read_log(tmp_path / "x.tsv", CHICAGO))
    assert (reports.pci.tolist(), reports.ssb.tolist()) == ([3], [4])


def test_rows_are_sorted_and_each_cell_keeps_its_strongest_beam(tmp_path):
    rows = ["9,1,5,-90,2078331", "9,1,6,-80,2080000", "9,1,7,0,2078331", "9,1,2,-60,520110", "8,1,5,,2078331"]
    (tmp_path / "a.csv").write_text("\n".join(["time,pci,ssb,rsrp,arfcn", *rows, "7,65535,1,,", "7,1,255,,", ",1,1,,"]))
    log = read_log(tmp_path / "a.csv", ReadOptions(time_offset_s=100))
    assert list(zip(log.devices["a"].time_s, log.devices["a"].ssb, strict=True)) == [(108, 5), (109, 6), (109, 2)]
    assert {reason.split(" (")[0]: count for reason, count in log.dropped.items()} == {
        "no time": 1,
        "no SSB index": 1,
        "no PCI": 1,
        "earlier than the row before": 1,
        "repeats a cell at the same time": 2,
    }


def test_a_log_of_many_blocks_reads_as_one(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 40)
    monkeypatch.setattr(delimited, "_PART_ROWS", 7)
    rows = [f"{'ab'[row % 2]},{100 - row},1,{row if row % 5 else ''}" for row in range(30)]
    (tmp_path / "a.csv").write_text("\n".join(["device,time,pci,ssb", *rows]))
    log = read_log(tmp_path / "a.csv")
    assert log.devices["b"].ssb.tolist() == [row for row in range(29, 0, -2) if row % 5]
    assert log.dropped["no SSB index"] == 6


def test_a_held_position_is_one_fix(tmp_path):
    (tmp_path / "a.csv").write_text("time,pci,ssb,lat,lon\n1,1,1,,\n2,1,1,5,6\n3,1,1,5,6\n4,1,1,5,7\n")
    assert own_fixes(read_log(tmp_path / "a.csv")).devices["a"].time_s.tolist() == [2, 4]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("time,pci,ssb\n", "no beam reports.*scat -C -F"),
        ("time,pci,ssb\n1,2,\n", "no SSB index: 1"),
        ("time,pci,ssb\n1,2,12.5\n", "line 2.*averaged"),
        ("time,pci,ssb\n1,2,149\n", "0 to 63"),
        ("time,pci,SSB Idx Mod8\n1,2,3\n", "modulo 8"),
        ("Timestamp\tOperatorname\tNetworkTech\n1\ta\t5G\n", "Android"),
        ("device,time,pci,ssb\na,1,2,3\n,2,2,3\n", "line 3.*name their device"),
        ("<log></log>", "enable 5G_NR_ML1"),
        ("Layer 0: NR-ARFCN: 1, SCell PCI: 1/SSB: 1\n", "has no times"),
    ],
)
def test_a_log_that_cannot_work_says_why(tmp_path, content, cause):
    (tmp_path / "log").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_log(tmp_path / "log")


@pytest.mark.parametrize("name", ["log.pcap", "log.xml"])
def test_modem_logs_give_the_strongest_measured_beam_in_utc(sample, name):
    reports = only_device(read_log(sample(name), CHICAGO))
    assert reports.time_s.tolist() == [1_717_164_200.25] * 2 + [1_717_164_201.25] * 2
    assert list(zip(reports.pci, reports.ssb, reports.arfcn, strict=True)) == [(16, 37, 2078331), (0, 0, 2078331)] * 2


@pytest.mark.parametrize("name", ["log.pcap", "log.xml"])
def test_a_modem_log_that_was_cut_off_keeps_its_whole_records_and_says_so(sample, name):
    path = sample(name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    log = read_log(path)
    assert only_device(log).ssb.tolist() == [37, 0]
    assert log.dropped["cut off at the end of the file"] == 1


def test_scat_text_reports_a_cell_at_its_last_beam_line(scat_lines):
    parser = ScatParser()
    reports = [(row, beam.ssb, beam.serving) for row, line in enumerate(scat_lines) for beam in parser.feed(line)]
    assert reports == [(5, 37, True), (8, 0, False)]
    assert parser.dropped == {"no PCI": 1}
