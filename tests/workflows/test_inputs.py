"""Folders, data frames, and which fixes go with which log."""

import pandas as pd
import polars as pl
import pytest

import cellfix
from cellfix.workflows.evaluate import evaluate_files


@pytest.fixture(scope="module")
def walk(town_files):
    """Ten seconds of one device, which the tables do not name: its log, its fixes, its site and its track."""
    folder, (_, cells, _, beam_map) = town_files
    log, fixes = (pl.read_csv(folder / f"{name}.csv", try_parse_dates=True) for name in ("beams", "gnss"))
    wanted = (pl.col("device") == log["device"][0]) & (pl.col("time") < log["time"][0] + pl.duration(seconds=10))
    log, fixes = (each.filter(wanted).drop("device") for each in (log, fixes))
    return log, fixes, (cells, beam_map), cellfix.track(log, cells, beam_map, fixes=fixes)


def later(table, interval):
    return table.with_columns(pl.col("time").dt.offset_by(interval))


@pytest.mark.parametrize(
    "convert", [pl.DataFrame.to_arrow, pl.DataFrame.lazy, lambda table: table.to_pandas().set_index(table.columns[0])]
)
def test_any_data_frame_stands_for_a_file(walk, tmp_path, convert):
    log, fixes, (cells, beam_map), clean = walk
    result = cellfix.track(convert(log), convert(pl.read_csv(cells)), beam_map, fixes=convert(fixes))
    assert result.table.equals(clean.table)
    assert isinstance(result.to_pandas()["time"][0], pd.Timestamp)
    assert evaluate_files(result.to_pandas(), convert(fixes)).median_m < 20


def test_a_folder_is_its_logs_and_unnamed_fixes_go_to_the_log_of_their_time(walk, tmp_path):
    log, fixes, site, clean = walk
    log.write_csv(tmp_path / "table.csv")
    (tmp_path / "more").mkdir()
    later(log, "1d").write_csv(tmp_path / "more" / "next.csv")
    (tmp_path / ".DS_Store").write_text("x")
    cellfix.write_track(clean, tmp_path / "track.csv")
    both = [later(fixes, "1d"), fixes]
    for given in (both, pl.concat(both)):
        result = cellfix.track(tmp_path, *site, fixes=given)
        assert not result.failed and result.table.filter(device="table").equals(clean.table)
        assert result.table.filter(device="next")["time"].equals(later(clean.table, "1d")["time"])
    with pytest.raises(cellfix.InputError, match="share no time"):
        cellfix.track(tmp_path, *site, fixes=later(fixes, "5h"))
    later(log, "1s").write_csv(tmp_path / "beside.csv")
    with pytest.raises(cellfix.InputError, match="name no device"):
        cellfix.track(tmp_path, *site, fixes=fixes)


def test_an_apps_files_for_lte_and_nr_are_one_device(walk):
    log, fixes, site, clean = walk
    result = cellfix.track(
        [log, log.drop("ssb", "arfcn", strict=False).with_columns(rat=pl.lit("LTE"))], *site, fixes=fixes
    )
    assert not result.failed and result.table.equals(clean.table)
