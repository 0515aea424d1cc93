import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"  # the other workers have the other cores, so more threads would only spin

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


@pytest.fixture
def run(capsys):
    """Run a command in this process, and give what it printed. Its errors are raised."""
    from cellfix.cli.app import app

    def run(*arguments):
        app(list(map(str, arguments)), standalone_mode=False)
        return capsys.readouterr().out

    return run


@pytest.fixture
def follow(run, tmp_path, monkeypatch):
    """Run a guide's examples as they are written, in an empty folder, and give the names that they set."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def follow(guide):
        names, text = {}, (Path(__file__).parents[1] / "docs" / guide).read_text("utf-8").replace("\\\n", "")
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(code, names)
                continue
            # Plain commands run in this process, which saves loading the libraries for each.
            for number, part in enumerate(re.split(r"(?m)^cellfix ([^|<>$\n]*)$", code)):
                run(*part.split()) if number % 2 else subprocess.run(["sh", "-ec", part], check=True)
        return names

    return follow


@pytest.fixture(scope="session")
def town():
    """A synthetic beam map, and a way to simulate walks past other gNBs than the ones it was made from."""
    import numpy as np

    from cellfix.maps.protractor import map_from_surveys
    from cellfix.simulation.city import CitySettings
    from cellfix.simulation.radio import RadioSettings
    from cellfix.simulation.scenario import GnssSettings, simulate
    from cellfix.simulation.synthetic import synthetic_surveys
    from cellfix.simulation.walks import WalkSettings

    class Town:
        surveys = synthetic_surveys(7, np.random.default_rng(0))
        map = map_from_surveys(surveys[:4])

        def walks(self, count=1, seed=0, city=None, walk=None, radio=None, gnss=None, macro=None):
            return simulate(
                self.surveys[4:],
                count,
                city=CitySettings(**{"blocks": 4, "gnb_share": 1, **(city or {})}),
                walk=WalkSettings(**{"duration_s": 120, "duration_spread": 0, **(walk or {})}),
                radio=RadioSettings(**(radio or {})),
                gnss=GnssSettings(**(gnss or {})),
                macro=macro,
                seed=seed,
            )

    return Town()


@pytest.fixture(scope="session")
def district(town):
    """Drives that hear only a macro network: a survey, its radio map, and a log of three others with their truth."""
    from types import SimpleNamespace

    import cellfix
    from cellfix.maps.reports import ReportLog
    from cellfix.simulation.powers import MacroSettings
    from cellfix.tracking.fixes import FixLog

    drive = {"duration_s": 150, "pace_mps": 7, "rate_hz": 1}
    campaign = town.walks(11, 0, {"blocks": 2, "spacing_m": 120}, drive, {"range_m": 0.1}, macro=MacroSettings())
    devices = list(campaign.log.devices.items())
    survey, log = ReportLog(dict(devices[3:])), ReportLog(dict(devices[:3]))
    truth = FixLog({name: campaign.truth.devices[name] for name in log.devices})
    beam_map = cellfix.calibrate(survey).beam_map
    return SimpleNamespace(city=campaign.city, survey=survey, map=beam_map, log=log, truth=truth)


@pytest.fixture(scope="session")
def town_files(town, tmp_path_factory):
    """Two short walks as files, and the options that name their site."""
    from cellfix.workflows.simulate import write_scenario

    folder = tmp_path_factory.mktemp("town")
    write_scenario(town.walks(2, walk={"duration_s": 40}), folder)
    town.map.save(folder / "town.map")
    return folder, ["--cells", folder / "cells.csv", "--beam-map", folder / "town.map"]
