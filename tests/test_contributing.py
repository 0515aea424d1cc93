"""The contributors' page names files that exist, and its sensor works."""

import re
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/contributing.md").read_text("utf-8")


def test_every_path_exists():
    paths = re.findall(r"`(\w+/[\w/.]*)`", PAGE)
    assert len(paths) > 20
    assert [path for path in paths if not ((ROOT / path).exists() or (ROOT / "src/cellfix" / path).exists())] == []


def test_the_range_sensor_finds_the_device():
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names := {})
    assert np.hypot(*names["device"].to_local(names["fix"].lat, names["fix"].lon)) < 3
