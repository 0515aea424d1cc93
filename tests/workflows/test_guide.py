"""The tracking guides' examples, run as they are written."""

import json
from pathlib import Path

from cellfix.maps.map import BeamMap
from cellfix.workflows.evaluate import evaluate_files


def test_the_phone_guide_tracks_with_no_sheet(follow):
    names = follow("phone-log.md")
    assert evaluate_files("track.csv", "journey/log.csv").median_m < 10
    assert len(BeamMap.load("newer.map").radio.local.place) > len(names["town"].radio.local.place)


def test_the_drive_test_guide_beats_the_gnss(follow):
    names = follow("drive-test.md")
    scores = evaluate_files("track.csv", "test/truth.csv", "test/gnss.csv")
    assert scores.median_m < scores.gnss.median_m / 3
    assert json.loads(Path("fixes.jsonl").read_text().splitlines()[-1])["lat"] == round(names["fix"].lat, 8)
