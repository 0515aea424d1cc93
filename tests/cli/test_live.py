import io
import json
import math
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter

import polars as pl
import pynmea2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cellfix
from cellfix import Beam, Position, ReadOptions, Tracker
from cellfix.formats.stream.reader import StreamReader
from cellfix.workflows import live as workflow
from cellfix.workflows.live import follow

LIVE = [sys.executable, "-m", "cellfix", "live"]


def read(text, **options):
    reader = StreamReader(ReadOptions(**options))
    return list(reader.read(io.BytesIO(text.encode(errors="replace")).read)), +reader.dropped


@pytest.mark.parametrize("spelling", ["csv", "semicolons", "jsonl"])
def test_live_output_equals_the_batch_track(command, town_files, tmp_path, spelling):
    folder, site = town_files
    log = pl.read_csv(folder / "beams.csv")
    text = {
        "csv": log.write_csv(),
        "semicolons": "\ufeffMy log\r\n" + log.write_csv(separator=";"),
        "jsonl": log.write_ndjson(),
    }
    live = pl.read_ndjson(command("live", *site, input=text[spelling]).stdout.encode())
    cellfix.write_track(cellfix.track(folder / "beams.csv", site[1], site[3]), tmp_path / "track.csv")
    assert live.unique(["device", "time"], keep="last", maintain_order=True).equals(pl.read_csv(tmp_path / "track.csv"))


LINES = st.tuples(
    st.sampled_from([0, 0.25, 1]),
    st.sampled_from(["a", "b\xa0c", "b c"]),
    st.integers(0, 30),
    st.sampled_from(["", "-80.5", "-91 dBm", "#N/A"]),
    st.sampled_from([None, 0, 1, 2, "0", "NA"]),
)


@settings(max_examples=15)
@given(st.lists(LINES, min_size=1, max_size=12), st.sampled_from(",;\t|"), st.sampled_from([40, 200, 10**6]))
def test_the_same_rows_give_the_same_track_from_a_file_and_a_stream(town_files, lines, separator, piece):
    folder, (_, cells, _, beam_map) = town_files
    beams, (lat, lon) = pl.read_csv(folder / "beams.csv"), pl.read_csv(folder / "fixes.csv")["lat", "lon"].row(0)
    rows, second = [("UE Name", "Date", "Time", "PCI", "SSB Idx", "SS-RSRP", "Lat", "Lon")], 0
    for step_s, device, beam, power, place in [(1, name, 0, "", 0) for name in ("a", "b c")] + lines:
        second += step_s
        place = place if step_s else None  # track takes a fix before the beams of its time, as a stream cannot
        position = (lat + place * 1e-5, lon) if isinstance(place, int) else (place or "",) * 2
        rows.append((device, "15.01.2027", f"09:00:{second:05.2f}", *beams["pci", "ssb"].row(beam), power, *position))
    (path := folder.parent / "rows.txt").write_text(
        "".join(separator.join(map(str, row)) + "\n" for row in rows), "utf-8"
    )
    options, site = (
        ReadOptions("+01:00", own_positions=True),
        (cellfix.read_cells(cells), cellfix.BeamMap.load(beam_map)),
    )
    with path.open("rb") as file:
        fixes = follow(StreamReader(options).read(lambda size: file.read(piece)), Tracker(*site), Counter())
        live = {(name, fix.time_s): fix[1:5] for name, fix in fixes}
    table = cellfix.track(path, *site, options=options).table.with_columns(pl.col("time").dt.epoch("us") / 1e6)
    batch = {row[:2]: row[2:6] for row in table.rows()}
    assert live and live == {key: batch[key] for key in live}


def test_senders_may_write_their_times_differently_and_a_bad_line_costs_only_itself():
    times = ["1800000000", "2027-01-15T08:00:01Z", "soon", "1800000002000", "2027-01-15 08:00:03+00:00"]
    found, dropped = read("device,time,pci\n" + "".join(f"{'a' * (len(time) > 10)},{time},7\n" for time in times))
    assert [(name, beam.time_s - 1.8e9) for name, beam in found] == [("live", 0), ("a", 1), ("a", 2), ("a", 3)]
    assert dropped.total() == 1


def test_late_malformed_and_leaping_lines_are_counted_and_change_nothing(command, town_files):
    folder, site = town_files
    lines = (folder / "beams.csv").read_text().splitlines()[:200]
    leap = lines[80].replace("2027-", "2028-")
    noisy = [*lines[:80], "junk", lines[1], "{", "a," * 70_000, "[" * 5000, leap, '{"time": 1, "ssb": 99}', *lines[80:]]
    clean, result = (command("live", *site, input="\n".join(each)) for each in (lines, noisy))
    assert [line for line in result.stdout.splitlines() if "2028-" not in line] == clean.stdout.splitlines()
    for count in (
        "3: malformed line",
        "1: line with no time",
        "1: late line",
        "1: line that is too long",
        "1: line whose time leapt",
    ):
        assert count in result.stderr
    assert "without giving one position" in command("live", *site, input="junk\n", ok=False).stderr


def test_scat_text_gives_every_beam():
    def beam(ssb, dbm):
        powers = f"Filtered RSRP/RSRQ (Nr2Nr): {dbm:.2f}/-11.00, Filtered RSRP/RSRQ (L2Nr): 0.00/0.00"
        return f"    ├── Beam 0: SSB[{ssb}] Beam ID: 1/2, RSRP: {dbm:.2f}/0.00, RSRQ: 0.00/0.00, {powers}\n"

    text = "Layer 0: NR-ARFCN: 2070833, SCell PCI:  216/SSB: 9\n└── Cell 0: PCI:  216, Num Beams: 2\n"
    ((_, weaker), (_, report)), dropped = read(text + beam(3, -95) + beam(41, -80))
    assert (weaker[1:5], report[1:5], dropped) == ((216, 3, 2_070_833, -95), (216, 41, 2_070_833, -80), {})
    assert report.time_s == pytest.approx(time.time(), abs=60)


def test_positions_and_zones_in_a_stream():
    found, _ = read('{"time": "2027-01-01 01:00:00", "Latitude": "48,5", "lon": 2, "accuracy": 3}\n', zone="+01:00")
    ((device, fix),) = found
    assert (device, fix[:3]) == ("live", (1_798_761_600, 48.5, 2))
    assert math.sqrt(-2 * math.log(0.32) * fix.covariance_m2[0][0]) == pytest.approx(3)
    found, dropped = read('{"time": "2027-01-01 01:00:00", "pci": 1, "ssb": 2}')
    assert not found and "--zone" in next(iter(dropped))
    row = "time,pci,ssb,lat,lon\n1800000000,1,2,48,2\n"
    assert [type(each) for _, each in read(row)[0]] == [Beam]
    assert [type(each) for _, each in read(row, own_positions=True)[0]] == [Position, Beam]


values = (
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=8) | st.lists(st.integers(), max_size=2)
)
names = st.sampled_from(["time", "device", "pci", "ssb", "arfcn", "lat", "lon", "accuracy_m", "cov_xx_m2", "cov_yy_m2"])


@given(
    st.lists(
        st.text()
        | st.dictionaries(names, values).map(lambda row: json.dumps({"time": 1.8e9, "lat": 1, "lon": 2} | row))
    )
)
def test_no_line_stops_the_stream(lines):
    good = json.dumps({"device": "the good one", "time": 1.8e9, "lat": 48, "lon": 2})
    assert list(follow(read("\n".join([*lines, good]))[0], Tracker(), Counter()))[-1][0] == "the good one"


def test_idle_devices_are_forgotten():
    skipped = Counter()
    stream = [("gone", Position(0, 48, 2))] + [
        ("busy", Position(second, 49 + second * 1e-6, 2)) for second in range(40)
    ]
    assert len(list(follow(stream, Tracker(), skipped, idle_s=30))) == 41
    assert skipped == {"idle device forgotten": 1}


def test_past_the_limit_newcomers_are_refused_aloud_and_the_rest_keep_their_tracks(monkeypatch):
    assert workflow.MAX_DEVICES >= 2000
    monkeypatch.setattr(workflow, "MAX_DEVICES", 2)
    skipped, warnings = Counter(), []
    stream = [(name, Position(second, 48, 2)) for second in range(3) for name in "abc"]
    assert [name for name, _ in follow(stream, Tracker(), skipped, warn=warnings.append)] == ["a", "b"] * 3
    assert skipped == {workflow.TOO_MANY: 3} and len(warnings) == 1 and "'c'" in warnings[0]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("ending", ["ctrl-c", "closed pipe"])
def test_it_answers_as_lines_arrive_and_ends_cleanly(ending):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        LIVE, bufsize=0, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **pipes
    ) as process:
        process.stdin.write(b'{"time": 1800000000, "lat": 48, "lon": 2}\n')
        assert json.loads(process.stdout.readline())["lat"] == pytest.approx(48)
        if ending == "ctrl-c":
            time.sleep(0.5)  # until it waits for input
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
            process.stdin.write(b'{"time": 1800000001, "lat": 48.00001, "lon": 2}\n')
        assert (process.wait(10), process.stderr.read()) == (0, b"")


def test_gpsd_reports_our_position_and_error(command, town_files):
    if not (gpsd := shutil.which("gpsd") or shutil.which("gpsd", path="/usr/sbin")):
        pytest.skip("needs gpsd")
    folder, site = town_files
    options = {"input": (folder / "beams.csv").read_text()}
    sentences = command("live", *site, "--format", "nmea", **options).stdout.splitlines()
    assert [pynmea2.parse(line, check=True).sentence_type for line in sentences[:2]] == ["RMC", "GGA"]
    ours = {}
    for line in command("live", *site, **options).stdout.splitlines():
        ours.setdefault(json.loads(line)["time"][:23], json.loads(line))

    with socket.create_server(("127.0.0.1", 0)) as feed:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        feed.settimeout(30)
        daemon = subprocess.Popen([gpsd, "-N", "-n", "-b", "-S", str(port), f"tcp://127.0.0.1:{feed.getsockname()[1]}"])
        try:
            with feed.accept()[0] as receiver, socket.create_connection(("127.0.0.1", port), 30) as client:
                client.sendall(b'?WATCH={"enable":true,"json":true}\n')
                messages = map(json.loads, client.makefile())
                next(message for message in messages if message["class"] == "WATCH")
                receiver.sendall("".join(line + "\r\n" for line in sentences[-60:]).encode())
                with_error = (message for message in messages if message["class"] == "TPV" and "eph" in message)
                reports = [next(with_error) for _ in range(10)]
        finally:
            daemon.kill()
            daemon.wait()
    for report in reports[2:]:
        fix = ours[report["time"][:23]]
        assert (report["lat"], report["lon"]) == pytest.approx((fix["lat"], fix["lon"]), abs=1e-7)
        assert report["eph"] == pytest.approx(fix["radius95_m"], abs=0.1)
