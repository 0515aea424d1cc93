"""The report as one HTML file, with its data and Plotly inside."""

import json
from importlib.resources import files
from string import Template
from typing import Any

from plotly.offline import get_plotlyjs


def render_page(title: str, data: dict[str, Any]) -> str:
    """The page. Users' text reaches it only as JSON, which the script shows as text."""
    parts = files("cellfix.evaluation") / "page"
    template, style, script = (
        (parts / name).read_text(encoding="utf-8") for name in ("report.html", "report.css", "report.js")
    )
    # With no "<" in the data, no name can close the script element that holds it.
    payload = json.dumps(data | {"title": title}, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return Template(template).substitute(style=style, plotly=get_plotlyjs(), data=payload, script=script)
