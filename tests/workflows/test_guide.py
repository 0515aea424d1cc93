"""The tracking guides' examples, run as they are written."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cellfix.maps.map import BeamMap
from cellfix.workflows.evaluate import evaluate_files

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def follow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def follow(guide):
        names = {}
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", (DOCS / guide).read_text("utf-8"), re.DOTALL):
            if language == "sh":
                subprocess.run(["sh", "-ec", code], check=True)
            else:
                exec(code, names)
        return names

    return follow


def test_the_phone_guide_tracks_with_no_sheet(follow):
    names = follow("phone-log.md")
    assert evaluate_files("track.csv", "journey/log.csv").median_m < 10
    assert len(BeamMap.load("newer.map").radio.local.place) > len(names["town"].radio.local.place)


def test_the_drive_test_guide_beats_the_gnss(follow):
    names = follow("drive-test.md")
    scores = evaluate_files("track.csv", "test/truth.csv", "test/gnss.csv")
    assert scores.median_m < scores.gnss.median_m / 3
    assert json.loads(Path("fixes.jsonl").read_text().splitlines()[-1])["lat"] == round(names["fix"].lat, 8)
