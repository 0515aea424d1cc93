import io

import numpy as np
import pandas as pd
import pytest

from cellfix.errors import InputError
from cellfix.formats.gnss import read_fixes
from cellfix.formats.logs import own_fixes, read_log
from cellfix.formats.options import ReadOptions
from cellfix.formats.plain import write_log
from cellfix.formats.stream.reader import StreamReader
from cellfix.formats.tables import delimited
from cellfix.maps.reports import LTE, NR, RATS, Reports, strongest_beams

CHICAGO, ROME, UTC = (ReadOptions(zone=zone) for zone in ("America/Chicago", "Europe/Rome", "UTC"))
START_S = 1_717_164_200  # 2024-05-31 14:03:20 UTC


def only_device(log):
    (reports,) = log.devices.values()
    return reports


def rows_of(reports):
    columns = (reports.time_s - START_S, reports.pci, reports.ssb, reports.arfcn, np.nan_to_num(reports.rsrp_dbm))
    rats = [RATS[rat] for rat in reports.rat]
    return list(zip(*(column.tolist() for column in columns), rats, reports.cell_id.tolist(), strict=True))


def unix_s(texts, spelling, zone):
    return np.array([time.timestamp() for time in pd.to_datetime(texts, format=spelling).dt.tz_localize(zone)])


@pytest.mark.parametrize("name", ["verizon-mmwave-short", "tmobile-sub6-drive", "att-mmwave-parked"])
def test_real_xcal_exports_agree_with_pandas(shared, name):
    path = shared / "data" / "xcal" / f"{name}.csv"
    rows = pd.read_csv(path, dtype=str).rename(columns=lambda header: header.removeprefix("5G KPI PCell RF "))
    rows = rows[rows["TIME_STAMP"].str.startswith("2022")]
    beams = rows[rows["Serving SSB Idx"].notna()]
    reports, time_s = read_log(path, CHICAGO).devices[name], unix_s(beams["TIME_STAMP"], "ISO8601", "America/Chicago")
    first = reports[np.searchsorted(reports.time_s, time_s - 1e-4)]
    np.testing.assert_allclose(first.time_s, time_s, atol=1e-6, rtol=0)
    theirs = {"ssb": "Serving SSB Idx", "pci": "Serving PCI", "arfcn": "NR-ARFCN", "lat": "Lat"}
    for ours, header in (theirs | {"rsrp_dbm": "Serving SS-RSRP [dBm]"}).items():
        np.testing.assert_allclose(getattr(first, ours), beams[header].astype(float), rtol=1e-7)
    assert (reports.rat == LTE).sum() == rows.filter(regex="^LTE KPI .* Serving PCI$").count().sum()
    assert ((reports.rat == NR) & (reports.ssb < 0)).sum() >= rows.filter(regex=r"Top\d SS-RSRP").count().sum() * 0.95
    with pytest.raises(InputError, match="no zone"):
        read_log(path)


def test_the_real_scanner_export_keeps_every_beam_and_serves_as_fixes(shared):
    path = shared / "data" / "rome" / "scanner-lap1.csv.gz"
    rows = pd.read_csv(path)
    rows["time_s"] = unix_s(rows["Date"] + rows["Time"], "%d.%m.%Y%H:%M:%S.%f", "Europe/Rome")
    rows = rows.sort_values("time_s", kind="stable").drop_duplicates(["time_s", "EARFCN", "PCI", "SSBIdx"])
    reports = only_device(read_log(path, ROME))
    theirs = {"time_s": "time_s", "pci": "PCI", "ssb": "SSBIdx", "arfcn": "EARFCN", "rsrp_dbm": "SSS_RSRP"}
    for ours, header in theirs.items():
        np.testing.assert_allclose(getattr(reports, ours), rows[header], atol=1e-4, rtol=0)
    assert (reports.rat == NR).all()
    moved = rows[rows[["Latitude", "Longitude"]].diff().ne(0).any(axis=1)].drop_duplicates("time_s")
    np.testing.assert_allclose(only_device(read_fixes(path, ROME)).time_s, moved["time_s"], atol=1e-4, rtol=0)


def test_the_real_phone_exports_agree_with_the_benchmark_and_with_pandas(shared):
    expected = pd.read_csv(shared / "bench" / "surveyed" / "rome-phone" / "survey.csv.gz").query("device == 'lap1'")
    reports = only_device(read_log(shared / "data" / "rome" / "phone-lap1.csv.gz", ROME))
    ours = {(round(row[0] + START_S, 3), row[5], row[1]) for row in rows_of(reports)}
    assert ours >= set(zip(expected["time"], expected["rat"], expected["pci"], strict=True))
    assert len(reports) <= len(expected) + 1 and not np.isnan(reports.rsrp_dbm).any()

    path = shared / "data" / "cork" / "B_2019.11.26_07.29.24.csv.gz"
    rows = pd.read_csv(path).query("NetworkMode in ('5G', 'LTE')").drop_duplicates(["Timestamp", "RAWCELLID"])
    reports = only_device(read_log(path, UTC))
    np.testing.assert_array_equal(reports.time_s, unix_s(rows["Timestamp"], "%Y.%m.%d_%H.%M.%S", "UTC"))
    assert (reports.rat == LTE).all() and reports.cell_id.tolist() == rows["RAWCELLID"].tolist()
    np.testing.assert_array_equal(reports.rsrp_dbm, rows["RSRP"].where(rows["RSRP"] > -200))


# Each log, and its reports: seconds from START_S, PCI, SSB, ARFCN, power (0 for none), technology and cell identity.
LAYOUTS = {
    "xcal": (
        "\tTIME_STAMP\tLTE KPI PCell Serving PCI\tLTE KPI PCell Serving RSRP[dBm]\t"
        "5G KPI PCell RF Neighbor Top1 PCI\t5G KPI PCell RF Neighbor Top1 SS-RSRP [dBm]\t"
        "[Call & 5G KPI PCell RF Serving PCI]\tCall & 5G KPI PCell RF Serving SSB Idx\t5G KPI PCell RF NR-ARFCN\t"
        "5G KPI PCell RF Best Beam SSB Idx\t5G KPI PCell RF Best Beam SS-RSRP[dBm]\n"
        "0\t2024-05-31 14:03:20\t1\t-70\t9\t-99\t3.0\t4.0\t2078331\t5\t-80\n"
        "1\t2024-05-31 14:03:21\t\t\t\t\t3.0\t4.0\t2078331\t4\t-80\n",
        [
            (0, 3, 4, 2078331, 0, "NR", -1),
            (0, 1, -1, -1, -70, "LTE", -1),
            (0, 9, -1, 2078331, -99, "NR", -1),
            (0, 3, 5, 2078331, -80, "NR", -1),
            (1, 3, 4, 2078331, 0, "NR", -1),
        ],
    ),
    "g-nettrack": (
        "Timestamp\tLongitude\tLatitude\tOperatorname\tNode\tCellID\tNetworkTech\tNetworkMode\tLevel\tARFCN\tPSC\t"
        "Location\tIMSI\tNTech1\tNCellid1\tNCell1\tNARFCN1\tNRxLev1\tNTech2\tNCell2\tNARFCN2\tNRxLev2\n"
        "2024.05.31_14.03.20\t2\t48\tA\t1000\t3\t5G\tNR\t-90\t1850\t77\tG\t001010123456789\t4G\t0\t78\t6300\t-99\t"
        "3G\t5\t10700\t-80\n"
        "2024.05.31_14.03.21\t2\t48\tA\t1\t40000\t3G\tHSPA+\t-60\t10700\t5\tG\t001010123456789\n"
        "2024.05.31_14.03.22\t2\t48\tA\t9\t1\t5G\tNR\t-91\t632628\t700\tN\t001010123456789\t\t\t\t\t-\n",
        [
            (0, 77, -1, 1850, -90, "LTE", 256_003),
            (0, 78, -1, 6300, -99, "LTE", -1),
            (2, 700, -1, 632628, -91, "NR", -1),
        ],
    ),
    "network survey": (
        "# Created by Network Survey version=1.30\ndeviceTime,groupNumber,eci,earfcn,pci,rsrp,servingCell\n"
        "2024-05-31T10:03:20-04:00,1,256003,1850,77,-90.0,true\n2024-05-31T10:03:20-04:00,1,,,78,-99.0,false\n",
        [(0, 77, -1, 1850, -90, "LTE", 256_003), (0, 78, -1, -1, -99, "LTE", -1)],
    ),
    "romes phone": (
        "Day;Timestamp [dd.mm.yyyy,hh:mm:ss.ss];5G NR UE_Cell Environment_1. PCI : [2];"
        "5G NR UE_5G NR Carriers_SS-RSRP, SS-RSRP[SCG-PCell] [dBm] : [2]\n"
        "31.05.2024;14:03:19.5;?;-70\n31.05.2024;14:03:20;261;?\n31.05.2024;14:03:21;?;-95\n31.05.2024;14:03:22;?;-96\n",
        [(1, 261, -1, -1, -95, "NR", -1), (2, 261, -1, -1, -96, "NR", -1)],
    ),
    "romes scanner": (
        "Date;Time;UTC;EARFCN;PCI;SSB Idx;SSS-RSRP;Add. PLMNs\n"
        "31.05.2024;14:03:20;1719756200;641664;7;1;-84.5;1/2;1/3;\n",
        [(0, 7, 1, 641664, -84.5, "NR", -1)],
    ),
    "nemo": (
        'time,pci,Beam index,Beam type,RSRP\n1717164200,7,"3, 9","Detected beam, Serving beam","-88.5, -80"\n'
        "1717164201,7,4,Serving beam,-81\n",
        [(0, 7, 9, -1, -80, "NR", -1), (0, 7, 3, -1, -88.5, "NR", -1), (1, 7, 4, -1, -81, "NR", -1)],
    ),
    "both technologies in a row": (
        "time,LTE PCI,EARFCN,LTE RSRP,NR PCI,SS-RSRP\n1717164200,12,1850,-70,100,-80\n",
        [(0, 100, -1, -1, -80, "NR", -1), (0, 12, -1, 1850, -70, "LTE", -1)],
    ),
    "the specific header wins": ("time,PCI,NR PCI,SSB Idx\n1717164200,12,100,6\n", [(0, 100, 6, -1, 0, "NR", -1)]),
    "identities alone": (
        "time,rat,cell_id\n1717164200,LTE,5\n1717164200,nr,68719476000\n1717164200,GSM,7\n",
        [(0, -1, -1, -1, 0, "LTE", 5), (0, -1, -1, -1, 0, "NR", 68_719_476_000)],
    ),
}


@pytest.mark.parametrize("tool", LAYOUTS)
def test_each_layout_gives_all_of_its_transmitters_from_a_file_a_stream_and_a_copy(tmp_path, tool):
    text, expected = LAYOUTS[tool]
    (tmp_path / "a.txt").write_text(text)
    log = read_log(tmp_path / "a.txt", UTC)
    assert rows_of(log.devices["a"]) == expected
    write_log(log, tmp_path / "copy.csv")
    assert rows_of(read_log(tmp_path / "copy.csv").devices["a"]) == expected
    for read in (io.BytesIO(text.encode()).read, io.BytesIO(text.encode()).readline):
        beams = [beam for _, beam in StreamReader(UTC).read(read)]
        assert [
            (beam.time_s - START_S, *beam[1:4], np.nan_to_num(beam.rsrp_dbm), *beam[5:]) for beam in beams
        ] == expected


def test_positions_from_the_network_are_none_and_aged_ones_go_where_they_were_measured(tmp_path):
    (tmp_path / "a.txt").write_text(LAYOUTS["g-nettrack"][0])
    assert np.isnan(read_log(tmp_path / "a.txt", UTC).devices["a"].lat).tolist() == [False, False, True]
    rows = ["10,48.0,0,4", "14,48.0,4000,4", "18,48.6,2000,4", "20,49.0,0,4", "21,55.0,0,900"]
    header = "deviceTime,latitude,locationAge,accuracy,longitude,groupNumber,pci,missionId\n"
    (tmp_path / "b.csv").write_text(
        header + "".join(f"{row},2,1,7,NS 358240051111110 20240531-140320\n" for row in rows)
    )
    log = read_log(tmp_path / "b.csv")
    np.testing.assert_allclose(log.devices["survey-20240531-140320"].lat, [48, 48.4, 48.8, 49, np.nan])
    assert only_device(own_fixes(log)).time_s.tolist() == [10, 16, 20, 21]


def test_the_cells_of_one_network_survey_scan_share_a_time(tmp_path):
    rows = ["10.0,1,7", "10.03,1,8", "10.05,1,9", "11.0,2,7", "11.04,2,8", "60.0,2,7"]
    (tmp_path / "a.csv").write_text("\n".join(["deviceTime,groupNumber,pci", *rows, ""]))
    assert read_log(tmp_path / "a.csv").devices["a"].time_s.tolist() == [10, 10, 10, 11, 11, 60]


def test_rows_are_sorted_and_only_true_repeats_go(tmp_path):
    rows = ["9,1,5,-90,2078331", "9,1,6,-80,2080000", "9,1,5,-70,2078331", "9,1,2,-60,520110", "8,1,5,,2078331"]
    (tmp_path / "a.csv").write_text("\n".join(["time,pci,ssb,rsrp,arfcn", *rows, "7,65535,1,,", "7,1,255,,", ",1,1,,"]))
    log = read_log(tmp_path / "a.csv", ReadOptions(time_offset_s=START_S))
    assert [row[:3:2] for row in rows_of(log.devices["a"])] == [(7, -1), (8, 5), (9, 5), (9, 6), (9, 2)]
    assert {reason.split(" (")[0]: count for reason, count in log.dropped.items()} == {
        "no time": 1,
        "no PCI or cell identity": 1,
        "earlier than the row before": 2,
        "repeats a transmitter at the same time": 1,
    }


def test_the_strongest_beam_is_chosen_for_each_cell_and_band():
    reports = Reports.of(
        [1] * 7,
        pci=1,
        ssb=[5, 6, 7, 2, 9, -1, 3],
        arfcn=[2078331, 2080000, 2078331, 520110, 2018333, 2078331, 1850],
        rsrp_dbm=[-90, -80, np.nan, -60, -99, -50, -40],
        rat=[NR] * 6 + [LTE],
    )
    assert strongest_beams(reports).ssb.tolist() == [6, 2, 9]


def test_a_log_of_many_blocks_reads_as_one(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 40)
    monkeypatch.setattr(delimited, "_PART_ROWS", 7)
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 40)
    rows = [f"{'ab'[row % 2]},{100 - row},{row if row % 5 else ''}" for row in range(30)]
    (tmp_path / "a.csv").write_text("\n".join(["device,time,pci", *rows]))
    log = read_log(tmp_path / "a.csv")
    assert log.devices["b"].pci.tolist() == [row for row in range(29, 0, -2) if row % 5]
    assert log.dropped["no PCI or cell identity"] == 6


@pytest.mark.parametrize(("own_positions", "times_s"), [(False, [2, 4]), (True, [2, 4, 5])])
def test_a_held_position_is_one_fix(tmp_path, own_positions, times_s):
    (tmp_path / "a.csv").write_text("time,pci,ssb,lat,lon\n1,1,1,,\n2,1,1,5,6\n3,1,1,5,6\n4,1,1,5,7\n5,,,5,8\n")
    log = read_log(tmp_path / "a.csv", ReadOptions(own_positions=own_positions))
    assert own_fixes(log).devices["a"].time_s.tolist() == times_s


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("time,pci,ssb\n", "no LTE or NR reports"),
        ("time,pci,ssb\n1,,2\n", "no PCI or cell identity: 1"),
        ("time,pci,ssb\n1,2,12.5\n", "line 2.*averaged"),
        ("time,pci,ssb\n1,2,149\n", "0 to 63"),
        ('time,pci,ssb,rsrp\n1,2,"3, 4",-80\n', "one value for each beam"),
        ("time,rsrp\n1,-80\n", "no column for pci or cell_id"),
        ("device,time,pci,ssb\na,1,2,3\n,2,2,3\n", "line 3.*name their device"),
        ("<log></log>", "enable 5G_NR_ML1"),
        ("Layer 0: NR-ARFCN: 1, SCell PCI: 1/SSB: 1\n", "has no times"),
        ("\x10\0\x1c\0\x1c\0~", "raw log.*SCAT"),
    ],
)
def test_a_log_that_cannot_work_says_why(tmp_path, content, cause):
    (tmp_path / "log").write_text(content)
    with pytest.raises(InputError, match=cause):
        read_log(tmp_path / "log")


MODEM_PACKET = [
    *((16, 37, 2078331, -80, "NR", -1), (16, 38, 2078331, -91.5, "NR", -1), (0, 0, 2078331, -99, "NR", -1)),
    *((77, -1, 1850, -101.25, "LTE", -1), (131, -1, 1850, -104.5, "LTE", -1)),
]


@pytest.mark.parametrize("name", ["log.pcap", "log.xml"])
def test_modem_logs_give_every_measured_beam_and_lte_cell_in_utc(sample, name):
    reports = only_device(read_log(sample(name), CHICAGO))
    assert rows_of(reports) == [(time_s, *row) for time_s in (18.25, 19.25) for row in MODEM_PACKET]


@pytest.mark.parametrize("name", ["log.pcap", "log.xml"])
def test_a_modem_log_that_was_cut_off_keeps_its_whole_records_and_says_so(sample, name):
    path = sample(name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 5 // 9])
    log = read_log(path)
    assert [row[1:] for row in rows_of(only_device(log))] == MODEM_PACKET
    assert log.dropped["cut off at the end of the file"] == 1


def test_scat_text_gives_the_same_reports_and_a_time_for_each_packet(scat_lines):
    burst = "".join(f"Radio 0: {line}\n" for line in scat_lines * 2).encode()
    warnings, arrivals = [], iter([burst, burst[:200], burst[200:], b""])
    beams = [beam for _, beam in StreamReader(UTC, warnings.append).read(lambda size: next(arrivals))]
    assert [beam[1:] for beam in beams] == MODEM_PACKET * 4
    assert len({beam.time_s for beam in beams if beam.rat == "NR"}) == 4
    assert len(warnings) == 1 and "PYTHONUNBUFFERED" in warnings[0]
