"""Locate devices from 5G signals where GNSS fails."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cellfix.csi.locator import Locator
    from cellfix.errors import CellfixError, InputError
    from cellfix.evaluation.scores import evaluate
    from cellfix.formats.gnss import read_fixes
    from cellfix.formats.logs import read_log
    from cellfix.formats.options import ReadOptions
    from cellfix.formats.site.buildings import read_buildings
    from cellfix.formats.site.cells import read_cells
    from cellfix.formats.tracks import write_track
    from cellfix.maps.map import BeamMap
    from cellfix.tracking.findings import Finding
    from cellfix.tracking.measurements import Beam, Position
    from cellfix.tracking.tracker import Tracker
    from cellfix.workflows.calibrate import calibrate
    from cellfix.workflows.coverage import with_coverage
    from cellfix.workflows.report import write_report
    from cellfix.workflows.track import track

# Each name loads on first use, so that the command starts quickly.
_MODULES = {
    "Beam": "tracking.measurements",
    "BeamMap": "maps.map",
    "CellfixError": "errors",
    "Finding": "tracking.findings",
    "InputError": "errors",
    "Locator": "csi.locator",
    "Position": "tracking.measurements",
    "ReadOptions": "formats.options",
    "Tracker": "tracking.tracker",
    "calibrate": "workflows.calibrate",
    "evaluate": "evaluation.scores",
    "read_buildings": "formats.site.buildings",
    "read_cells": "formats.site.cells",
    "read_fixes": "formats.gnss",
    "read_log": "formats.logs",
    "track": "workflows.track",
    "with_coverage": "workflows.coverage",
    "write_report": "workflows.report",
    "write_track": "formats.tracks",
}
__all__ = [
    "Beam",
    "BeamMap",
    "CellfixError",
    "Finding",
    "InputError",
    "Locator",
    "Position",
    "ReadOptions",
    "Tracker",
    "calibrate",
    "evaluate",
    "read_buildings",
    "read_cells",
    "read_fixes",
    "read_log",
    "track",
    "with_coverage",
    "write_report",
    "write_track",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'cellfix' has no attribute {name!r}")
    return getattr(import_module(f"cellfix.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
