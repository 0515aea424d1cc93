"""The drive-test guide's examples, run as they are written."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from cellfix.workflows.evaluate import evaluate_files

GUIDE = Path(__file__).parents[2] / "docs/drive-test.md"


def test_the_examples_run_and_beat_the_gnss(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL):
        if language == "sh":
            subprocess.run(["sh", "-ec", code], check=True)
        else:
            exec(code, names)
    scores = evaluate_files("track.csv", "test/truth.csv", "test/gnss.csv")
    assert scores.median_m < scores.gnss.median_m / 3
    assert json.loads(Path("fixes.jsonl").read_text().splitlines()[-1])["lat"] == round(names["fix"].lat, 8)
