"""Scores as a table for people, and as JSON for scripts."""

import math
from dataclasses import fields
from typing import Any

from cellfix.evaluation.scores import Scores

_LABELS = {
    "median_m": "Median error",
    "p67_m": "67th percentile",
    "p80_m": "80th percentile",
    "p90_m": "90th percentile",
    "p95_m": "95th percentile",
    "worst_m": "Worst error",
    "availability": "Availability",
    "coverage": "Inside 95% radius",
    "median_radius95_m": "Median radius",
    "moments": "Moments scored",
}


def format_figure(name: str, value: float) -> str:
    """One figure with its unit."""
    if math.isnan(value):
        return "-"
    if name.endswith("_m"):
        return "no fix" if math.isinf(value) else f"{value:,.{2 if value < 1 else 1}f} m"
    return f"{value:,}" if name == "moments" else f"{value:.1%}"


def as_rows(scores: Scores) -> list[list[str]]:
    """A header row, then a row per figure, with a column for each set of scores."""
    sources = {"3D" if scores.horizontal else "cellfix": scores, "Horizontal": scores.horizontal, "GNSS": scores.gnss}
    columns = {}
    for title, each in sources.items():
        if each is not None:
            columns[title] = each
            if each.located is not None:
                columns[f"{title}, with a fix"] = each.located
    figures = (
        [label, *(format_figure(name, getattr(each, name)) for each in columns.values())]
        for name, label in _LABELS.items()
    )
    return [["", *columns], *figures]


def as_text(scores: Scores) -> str:
    """The table, aligned for a terminal."""
    rows = as_rows(scores)
    label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "   ".join([label.ljust(label_width), *map(str.rjust, cells, widths, strict=True)]) for label, *cells in rows
    )


def as_dict(scores: Scores) -> dict[str, Any]:
    """The figures for JSON, with None for one that is infinite or unknown."""
    values = {field.name: getattr(scores, field.name) for field in fields(scores)}
    return {
        name: as_dict(value) if isinstance(value, Scores) else value if math.isfinite(value) else None
        for name, value in values.items()
        if value is not None
    }
