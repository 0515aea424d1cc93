"""Damaged files give sound values or an InputError that names the file: never another exception."""

import os
import random

import numpy as np
import polars as pl
import pytest

from cellfix.errors import InputError
from cellfix.formats.gnss import read_fixes
from cellfix.formats.logs import read_log
from cellfix.formats.site.buildings import read_buildings
from cellfix.formats.site.cells import read_cells
from cellfix.formats.site.surveys import read_surveys
from cellfix.formats.tracks import read_track, write_track

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 60))
TOKENS = [
    *(bytes([byte]) for byte in b'\0\xff"\n\r,;.<>[]{}-* 09'),
    b"nan",
    b"1e999",
    b"9" * 30,
    b"null",
    "é٣".encode(),
]


def damaged(content, dice):
    for _ in range(dice.randint(1, 3)):
        start = dice.randrange(len(content) + 1)
        end = dice.choice([start, start + 1, start + 1, start + dice.randrange(20), len(content)])
        content = content[:start] + dice.choice([b"", dice.choice(TOKENS), dice.choice(TOKENS)]) + content[end:]
    return content


def check_log(path):
    for reports in read_log(path).devices.values():
        assert (np.diff(reports.time_s) >= 0).all() and np.isfinite(reports.time_s).all()
        assert ((reports.ssb >= -1) & (reports.ssb < 64) & (reports.pci >= 0) & (reports.pci < 1008)).all()


def check_fixes(path):
    for fixes in read_fixes(path).devices.values():
        assert (np.abs(fixes.lat) <= 90).all() and (np.abs(fixes.lon) <= 180).all() and np.isfinite(fixes.time_s).all()
        assert (np.linalg.eigvalsh(fixes.covariance_m2) > 0).all()


def fuzz(path, read):
    clean, dice, refused = path.read_bytes(), random.Random(path.name), 0
    for _ in range(ROUNDS):
        path.write_bytes(damaged(clean, dice))
        try:
            read(path)
        except InputError as fault:
            assert path.name in str(fault)
            refused += 1
    assert refused


READERS = {
    **dict.fromkeys(["log.csv", "log.pcap", "log.xml"], check_log),
    **dict.fromkeys(["fixes.csv", "fixes.nmea", "fixes.txt", "fixes.gpx", "fixes.pos"], check_fixes),
    "cells.csv": read_cells,
    "survey.csv": read_surveys,
    "buildings.geojson": read_buildings,
}


@pytest.mark.parametrize("name", READERS)
def test_damaged_inputs(sample, name):
    fuzz(sample(name), READERS[name])


@pytest.mark.parametrize("suffix", [".csv.gz", ".parquet", ".geojson", ".kml"])
def test_damaged_tracks(sample, tmp_path, suffix):
    write_track(read_track(sample("log.csv")), tmp_path / f"track{suffix}")
    fuzz(tmp_path / f"track{suffix}", read_track)


def test_damaged_workbooks(sample, tmp_path):
    pl.read_csv(sample("cells.csv"), separator=";").write_excel(tmp_path / "cells.xlsx")
    fuzz(tmp_path / "cells.xlsx", read_cells)
