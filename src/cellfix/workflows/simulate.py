"""A simulated campaign as the files that the other commands read."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cellfix.errors import InputError
from cellfix.formats.plain import write_buildings, write_cells, write_fixes, write_log
from cellfix.maps.reports import ReportLog
from cellfix.simulation.scenario import Scenario
from cellfix.storage import PathLike

_MARK = "SIMULATED.txt"
_FILES = (
    *("beams.csv", "cells.csv", "fixes.csv", "gnss.csv", "truth.csv", "buildings.geojson", "survey.csv"),
    *("synthetic.map", "track.csv", "demo.png", "report.html", "csi-fixes.csv"),
)


def claim_folder(folder: PathLike) -> Path:
    """Make a folder for simulated files. It refuses to replace users' own files of the same names."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / _MARK).exists() and (taken := [name for name in _FILES if (folder / name).exists()]):
        raise InputError(f"{folder}: it holds a {taken[0]} that cellfix did not simulate; choose another folder")
    (folder / _MARK).write_text("This data is simulated. The next cellfix simulate or demo here replaces it.\n")
    return folder


def write_scenario(scenario: Scenario, folder: PathLike, with_positions: bool = False) -> None:
    """Write beams.csv, cells.csv, fixes.csv (the start fixes), gnss.csv, truth.csv and buildings.geojson."""
    if not scenario.log.devices:
        raise InputError("no walk came within range of a gNB; raise the range or lower the spacing")
    folder, log = claim_folder(folder), scenario.log
    if not with_positions:
        unknown = {name: np.full(len(reports), np.nan) for name, reports in log.devices.items()}
        log = ReportLog(
            {name: replace(each, lat=unknown[name], lon=unknown[name]) for name, each in log.devices.items()}
        )
    write_log(log, folder / "beams.csv")
    write_cells(scenario.city.cells, folder / "cells.csv")
    for name, fixes in (("fixes", scenario.start), ("gnss", scenario.gnss), ("truth", scenario.truth)):
        write_fixes(fixes, folder / f"{name}.csv")
    if len(scenario.city.blocks):
        write_buildings(scenario.city.buildings(), folder / "buildings.geojson")
    else:
        (folder / "buildings.geojson").unlink(missing_ok=True)
