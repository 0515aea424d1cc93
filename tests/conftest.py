import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the measured data in ../shared")
    return folder


@pytest.fixture(scope="session")
def command():
    """Run the real command in its own process. No input may end in a traceback."""

    def run(*arguments, ok=True, **options):
        words = [sys.executable, "-m", "cellfix", *map(str, arguments)]
        result = subprocess.run(words, capture_output=True, text=True, timeout=300, **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert (result.returncode == 0) == ok, result.stdout + result.stderr
        return result

    return run
