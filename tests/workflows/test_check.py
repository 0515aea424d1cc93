import json

import numpy as np
import polars as pl
import pytest

import cellfix
from cellfix import ReadOptions
from cellfix.errors import InputError
from cellfix.workflows.check import check_log
from cellfix.workflows.overlap import require_overlap, require_unswapped


@pytest.mark.parametrize(
    ("name", "reports", "pcis", "mmwave_share"),
    [
        ("verizon-mmwave-short", 123, [190], 1),
        ("tmobile-sub6-drive", 627, [752, 821], 0),
        ("verizon-mmwave-parked", 1196, [216], 1),
        ("att-mmwave-parked", 1394, [660], 1),
    ],
)
def test_real_exports_give_their_known_counts_with_no_zone(shared, name, reports, pcis, mmwave_share):
    result = check_log(shared / "data" / "xcal" / f"{name}.csv")
    assert (result.reports, result.pcis, result.mmwave_share, result.zone_known) == (reports, pcis, mmwave_share, False)


def test_the_command_finds_gaps_and_what_the_sheet_and_map_lack(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ["0,1,4", "0.5,1,9", "1,2,4", "21,1,4", "21.5,,"]
    (tmp_path / "log.csv").write_text("\n".join(["t,pci,ssb", *rows]))
    (tmp_path / "cells.csv").write_text("pci,lat,lon,azimuth\n1,42,-71,0\n")
    (tmp_path / "survey.csv").write_text("angle,ssb\n-60,3\n0,4\n60,5\n")
    run("calibrate", "survey.csv", "-o", "maps.map")
    words = ["check", "log.csv", "--cells", "cells.csv", "--beam-map", "maps.map", "--column", "time=t"]
    result = json.loads(run(*words, "--json"))
    expected = {"reports": 4, "pcis": [1, 2], "rate_hz": 2, "gaps": 1, "longest_gap_s": 20, "usable_reports": 2}
    expected |= {"missing_pcis": [2], "missing_beams": [9], "dropped": {"no PCI or cell identity": 1}}
    assert {key: result[key] for key in expected} == expected
    assert "Only 50% of the reports" in run(*words)


def test_what_track_refuses_is_not_approved(town_files):
    folder, (_, cells, _, beam_map) = town_files
    sheet, own = pl.read_csv(cells), ReadOptions(own_positions=True)
    log = pl.read_csv(folder / "beams.csv").head(100).with_columns(lat=sheet["lat"][0], lon=sheet["lon"][0])
    assert not check_log(log.drop("lat", "lon"), sheet, beam_map).warnings
    with pytest.raises(InputError) as refusal:
        cellfix.track(log, sheet.with_columns(arfcn=648_672), beam_map, options=own)
    assert str(refusal.value) in check_log(log, sheet.with_columns(arfcn=648_672), beam_map, own).warnings[-1]
    assert " km from" in check_log(log, sheet.with_columns(pl.col("lat") + 0.3), beam_map, own).warnings[0]


def test_a_week_rollover_is_named():
    with pytest.raises(InputError, match="rollover"):
        require_overlap("track", [1.7e9, 1.7e9 + 300], "truth", [1.7e9 - 1024 * 604_800])


@pytest.mark.parametrize(("length_s", "slip_s"), [(10, 18), (10, -37), (600, 5 * 3600), (600, -19_800), (60, 1e6)])
def test_logs_that_do_not_overlap_suggest_the_offset_that_mends_them(length_s, slip_s):
    times_s = 1.7e9 + np.arange(length_s)
    with pytest.raises(InputError, match=f"--time-offset={slip_s:.0f},"):
        require_overlap("log", times_s, "gnss", times_s + slip_s, lead_s=0)


def test_a_start_fix_may_come_shortly_before_the_log_but_not_an_hour():
    require_overlap("log", [1.7e9, 1.7e9 + 300], "fix", [1.7e9 - 60])
    with pytest.raises(InputError, match="--time-offset=-3600,"):
        require_overlap("log", [1.7e9, 1.7e9 + 300], "fix", [1.7e9 - 3605])


def test_a_swap_that_is_a_valid_place_shows_against_another_file():
    require_unswapped("log", [48.87], [2.29], "cells", [48.88], [2.3])
    with pytest.raises(InputError, match="swapped"):
        require_unswapped("log", [48.87], [2.29], "cells", [2.3], [48.88])
