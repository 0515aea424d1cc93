"""The report as one HTML file, with its data and script inside."""

import json
import re
from base64 import b64encode
from dataclasses import dataclass
from importlib.resources import files
from string import Template

from cellfix.errors import InputError
from cellfix.evaluation.page.packing import Data

_TILE_URL = re.compile(r"(https?://[A-Za-z0-9.-]+(?::\d+)?)/\S*")


@dataclass(frozen=True)
class StreetMap:
    """A server of 256-pixel Web Mercator tiles. The page asks it for nothing until the user turns the street map on."""

    url: str  # with {z}, {x} and {y}
    credit: str = ""  # by default, the server's name
    credit_url: str = ""

    def __post_init__(self) -> None:
        if not _TILE_URL.fullmatch(self.url) or not all(part in self.url for part in ("{z}", "{x}", "{y}")):
            raise InputError(f"{self.url}: give the tiles as an address such as https://HOST/{{z}}/{{x}}/{{y}}.png")

    @property
    def origin(self) -> str:
        return _TILE_URL.sub(r"\1", self.url)


OPENSTREETMAP = StreetMap(
    "https://tile.openstreetmap.org/{z}/{x}/{y}.png",
    "© OpenStreetMap contributors",
    "https://www.openstreetmap.org/copyright",
)


def render_page(title: str, data: Data, street_map: StreetMap = OPENSTREETMAP) -> str:
    """The page. Users' text reaches it only as JSON, which the script shows as text."""
    web = files("cellfix.evaluation.page") / "web"
    # An import map lets the script stay in real modules with no bundler.
    modules = {
        f"page/{each.name}": "data:text/javascript;charset=utf-8;base64," + b64encode(each.read_bytes()).decode()
        for each in sorted(web.iterdir(), key=lambda each: each.name)
        if each.name.endswith(".js")
    }
    content = data | {"title": title, "streetMap": vars(street_map)}
    return Template((web / "report.html").read_text(encoding="utf-8")).substitute(
        style=(web / "report.css").read_text(encoding="utf-8"),
        tile_origin=street_map.origin,
        modules=json.dumps({"imports": modules}),
        # With no "<" in the data, no name can close the script element that holds it.
        data=json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )
