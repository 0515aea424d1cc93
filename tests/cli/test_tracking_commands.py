import json
import subprocess
import sys

import polars as pl
import pytest

import cellfix
from cellfix.workflows import track as workflow


def test_simulate_calibrate_track_evaluate(run, tmp_path):
    run("simulate", "-o", tmp_path, "--walks", 2, "--duration", 90, "--positions")
    names = ("survey.csv", "beams.csv", "cells.csv", "fixes.csv", "truth.csv", "a.map", "track.csv")
    survey, log, cells, fixes, truth, beam_map, track = (tmp_path / name for name in names)
    for source in ([survey], [log, "--cells", cells]):
        run("calibrate", *source, "-o", beam_map)
        run("track", log, "--cells", cells, "--beam-map", beam_map, "--fixes", fixes, "-o", track)
        assert json.loads(run("evaluate", track, "--truth", truth, "--json"))["median_m"] < 6
    assert pl.read_csv(track).columns[:6] == ["device", "time", "lat", "lon", "radius95_m", "status"]
    with pytest.raises(cellfix.InputError, match="needs --cells"):
        run("track", log, "--beam-map", beam_map, "-o", track)
    result = json.loads(run("compare", survey, "--json", "-o", tmp_path / "a.png"))
    assert result["divergence"] == [[0, 0], [0, 0]]
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_simulate_refuses_bad_settings(run, tmp_path):
    with pytest.raises(cellfix.InputError, match="spacing_m is -5"):
        run("simulate", "-o", tmp_path, "--spacing", -5)


def test_a_bad_log_is_reported_and_spares_the_rest(command, town_files, tmp_path):
    folder, site = town_files
    empty, output = tmp_path / "empty.csv", tmp_path / "track.csv"
    empty.write_text("time,pci,ssb\n")
    assert "no LTE or NR reports" in command("track", empty, *site, "-o", output, ok=False).stderr
    assert not output.exists()
    result = command("track", empty, folder / "beams.csv", *site, "-o", output, ok=False)
    assert (result.returncode, "empty.csv" in result.stderr) == (3, True)
    assert pl.read_csv(output)["device"].n_unique() == 2
    assert "also an input" in command("track", empty, *site, "-o", empty, ok=False).stderr


def test_repeated_shuffled_and_split_rows_give_the_clean_track(town_files, tmp_path):
    folder, (_, cells, _, beam_map) = town_files
    log = pl.read_csv(folder / "beams.csv")
    clean = cellfix.track(folder / "beams.csv", cells, beam_map)
    pl.concat([log, log.head(7)]).sort(pl.col("time").hash(0), maintain_order=True).write_csv(tmp_path / "shuffled.csv")
    shuffled = cellfix.track(tmp_path / "shuffled.csv", cells, beam_map)
    assert shuffled.table.equals(clean.table)
    assert 7 in shuffled.skipped.values()
    halves = [tmp_path / "late.csv", tmp_path / "early.csv"]
    log.filter(pl.col("time") > log["time"][100]).write_csv(halves[0])
    log.filter(pl.col("time") <= log["time"][100]).write_csv(halves[1])
    assert cellfix.track(halves, cells, beam_map).table.equals(clean.table)


def test_fixes_must_share_the_logs_devices_time_and_place(town_files, tmp_path):
    folder, (_, cells, _, beam_map) = town_files
    fixes = pl.read_csv(folder / "fixes.csv", try_parse_dates=True)
    for changed, cause in [
        (fixes.with_columns(pl.col("device") + "x"), "are not the log's"),
        (fixes.with_columns(pl.col("time").dt.offset_by("5h")), "--time-offset=18000"),
        (fixes.rename({"lat": "lon", "lon": "lat"}), "swapped"),
    ]:
        changed.write_csv(tmp_path / "fixes.csv")
        with pytest.raises(cellfix.InputError, match=cause):
            cellfix.track(folder / "beams.csv", cells, beam_map, fixes=tmp_path / "fixes.csv")


def test_worker_processes_give_the_same_track(town_files, monkeypatch):
    folder, (_, cells, _, beam_map) = town_files
    alone = cellfix.track(folder / "beams.csv", cells, beam_map)
    monkeypatch.setattr(workflow, "_WORTH_PROCESSES_S", 0)
    assert cellfix.track(folder / "beams.csv", cells, beam_map).table.equals(alone.table)


def test_the_demo_beats_algorithm_1_and_saves_its_pictures(command, tmp_path):
    lines = command("demo", cwd=tmp_path).stdout.splitlines()
    paper_m, live_m, smooth_m = (float(line[18:].split()[0]) for line in lines[2:5])
    assert "synthetic" in lines[0]
    assert max(smooth_m, live_m) < paper_m / 2
    assert "powers" in lines[5] and float(lines[5].partition("median")[2].split()[0]) < 12
    assert "Simulated CSI" in lines[6] and float(lines[6].split()[-2]) < 0.5
    assert min((tmp_path / "cellfix-demo" / name).stat().st_size for name in ("demo.png", "report.html")) > 20_000


def test_help_loads_no_heavy_library():
    code = "import sys, cellfix.cli.app; print(*{'numpy', 'polars', 'numba', 'torch', 'pydantic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


def test_every_public_name_loads():
    assert [getattr(cellfix, name).__name__ for name in cellfix.__all__] == cellfix.__all__
