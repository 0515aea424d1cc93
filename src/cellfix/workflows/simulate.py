"""A simulated campaign as the files that the other commands read."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from cellfix.errors import InputError
from cellfix.formats.plain import write_buildings, write_cells, write_fixes, write_log
from cellfix.maps.reports import ReportLog
from cellfix.simulation.scenario import Scenario
from cellfix.storage import PathLike, replacing

_MARK = "SIMULATED.txt"
_NOTICE = (
    "This data is simulated. The next cellfix simulate or demo here replaces these files, unless they have changed.\n"
)


@contextmanager
def claim_folder(folder: PathLike) -> Iterator[Path]:
    """Yield a place to write files. They then move into the folder, over only what an earlier run left unchanged."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    mark = (folder / _MARK).read_text(errors="replace") if (folder / _MARK).exists() else _NOTICE
    ours = {name: digest for digest, name in re.findall(r"(?m)^([0-9a-f]{64})  (.+)$", mark)}

    def is_ours(name: str) -> bool:
        return (
            not (folder / name).is_symlink() and (folder / name).is_file() and ours.get(name) == _digest(folder / name)
        )

    with TemporaryDirectory(prefix=".cellfix-", dir=folder) as staging:
        yield Path(staging)
        new = {file.name: _digest(file) for file in sorted(Path(staging).iterdir())}
        taken = [name for name in new if os.path.lexists(folder / name) and not is_ours(name)]
        if taken or not mark.startswith("This data is simulated."):
            raise InputError(
                f"{folder}: it holds a {(taken or [_MARK])[0]} that cellfix did not simulate, or that has changed "
                "since; move that file, or choose another folder"
            )
        if "cells.csv" in new and "buildings.geojson" not in new and is_ours("buildings.geojson"):
            (folder / "buildings.geojson").unlink()  # it is of the last city
        with replacing(folder / _MARK) as temporary:
            temporary.write_text(_NOTICE + "".join(f"{digest}  {name}\n" for name, digest in (ours | new).items()))
            for name in new:
                with replacing(folder / name) as place:
                    Path(staging, name).replace(place)


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def write_scenario(scenario: Scenario, folder: PathLike, with_positions: bool = False) -> None:
    """Write beams.csv, cells.csv, fixes.csv (the start fixes), gnss.csv, truth.csv and buildings.geojson."""
    if not scenario.log.devices:
        raise InputError("no walk came within range of a gNB; raise the range or lower the spacing")
    folder, log = Path(folder), scenario.log
    folder.mkdir(parents=True, exist_ok=True)
    if not with_positions:
        log = ReportLog({name: each.unplaced() for name, each in log.devices.items()})
    write_log(log, folder / "beams.csv")
    write_cells(scenario.city.cells, folder / "cells.csv")
    for name, fixes in (("fixes", scenario.start), ("gnss", scenario.gnss), ("truth", scenario.truth)):
        write_fixes(fixes, folder / f"{name}.csv")
    if len(scenario.city.blocks):
        write_buildings(scenario.city.buildings(), folder / "buildings.geojson")
