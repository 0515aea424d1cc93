"""Coverage columns and findings, from logs into a track and through its files."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cellfix.errors import InputError
from cellfix.formats.options import ReadOptions
from cellfix.formats.tracks import read_track, write_track
from cellfix.tracking.findings import Finding
from cellfix.tracking.track import Track
from cellfix.workflows.coverage import with_coverage

START_S = 1_717_164_200


def track_of(*seconds, device="phone"):
    columns = {"time": [float(START_S + each) for each in seconds], "lat": 42.0, "lon": -71.0, "radius95_m": 5.0}
    return read_track(pl.DataFrame(columns | {"device": device}))


def log_of(*rows):
    frame = pl.DataFrame(rows, ["time", "rat", "arfcn", "pci", "ssb", "rsrp_dbm", "serving"], orient="row")
    return frame.with_columns(pl.col("time") + START_S)


def test_the_serving_cell_is_not_a_stronger_neighbour_nor_the_anchor_and_silence_is_empty():
    log = log_of(
        (0, "LTE", 1300, 9, None, -60, "yes"),
        (0, "NR", 640000, 7, 3, -90.1, "yes"),
        (0, "NR", 640000, 8, 1, -70, "no"),
        (1, "LTE", 1300, 9, None, -61, "yes"),
        (4, "LTE", 1300, 9, None, -62, "yes"),
    )
    table = with_coverage(track_of(-1, 0, 1, 4, 30), log).table
    assert table.select("serving_rat", "serving_pci", "serving_ssb", "serving_rsrp_dbm").rows() == [
        (None, None, None, None),
        ("NR", 7, 3, -90.1),
        ("NR", 7, 3, -90.1),
        ("LTE", 9, None, -62),
        (None, None, None, None),
    ]


def test_a_scanner_that_visits_carriers_in_turn_gives_the_strongest_of_all():
    sweeps = [(640000, 1, -80.0), (650000, 2, -95.0)] * 4
    rows = [
        (step / 2 + beam / 500, "NR", arfcn, pci, beam, dbm - abs(beam - 1), "yes")
        for step, (arfcn, pci, dbm) in enumerate(sweeps)
        for beam in range(3)
    ]
    table = with_coverage(track_of(0, 0.5, 1, 1.7, 3.6), log_of(*rows)).table
    assert set(table.select("serving_pci", "serving_ssb", "serving_rsrp_dbm").rows()) == {(1, 1, -80)}


def test_a_log_with_no_pauses_is_not_one_long_sweep():
    log = log_of(*((step / 100, "NR", 640000, 1 + step // 100, 0, -80.0, "yes") for step in range(300)))
    assert with_coverage(track_of(0.5, 1.5, 2.5), log).table["serving_pci"].to_list() == [1, 2, 3]


def test_a_log_of_other_devices_or_another_time_is_refused():
    log = log_of((0, "NR", 640000, 7, 3, -90, "yes"), (1, "NR", 640000, 7, 3, -90, "yes"))
    with pytest.raises(InputError, match="are not the track's"):
        with_coverage(track_of(0, 1), log.with_columns(device=pl.Series(["a", "b"])))
    with pytest.raises(InputError, match="share no time"):
        with_coverage(track_of(3600, 3601), log)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".geojson", ".gpx", ".kml", ".gpkg"])
def test_coverage_and_findings_come_back_from_every_format(tmp_path, suffix):
    log = log_of((0, "NR", 640000, 7, 3, -90.1, "yes"), (1, "NR", 640000, 8, None, None, "yes"))
    findings = [
        Finding("site", '=é "<b>", & contradicts the log', None, 40.0),
        Finding("frozen", "GNSS", START_S + 0.5),
    ]
    track = Track(with_coverage(track_of(0, 1, 9), log).table, findings={"phone": findings})
    write_track(track, tmp_path / f"track{suffix}")
    again = read_track(tmp_path / f"track{suffix}")
    assert_frame_equal(again.table, track.table)
    assert again.findings == track.findings
    moved = read_track(tmp_path / f"track{suffix}", ReadOptions(time_offset_s=18))
    assert [each.time_s for each in moved.findings["phone"]] == [None, START_S + 18.5]


def test_a_damaged_finding_is_named_by_its_line(tmp_path):
    (tmp_path / "t.csv").write_text("time,lat,lon,tracker_findings\n1,42,-71,\n2,42,-71,frozen\n")
    with pytest.raises(InputError, match=r"line 3.*empty the cell"):
        read_track(tmp_path / "t.csv")


def test_the_track_command_adds_the_logs_cells_and_may_replace_its_own_file(run, town_files, tmp_path):
    folder, site = town_files
    for _ in range(2):
        run(
            "track",
            folder / "beams.csv",
            *site,
            "--fixes",
            folder / "fixes.csv",
            "--coverage",
            "-o",
            tmp_path / "t.csv",
        )
    first_heard = pl.read_csv(folder / "beams.csv").unique(["device", "time"], keep="first")
    rows = pl.read_csv(tmp_path / "t.csv").join(first_heard, on=["device", "time"])
    assert len(rows) > 100 and rows.select("serving_pci", "serving_ssb").rows() == rows.select("pci", "ssb").rows()
