"""GPX 1.0 and 1.1."""

from collections.abc import Sequence
from pathlib import Path

from cellfix.formats.tables.records import records_table
from cellfix.formats.tables.table import Table
from cellfix.formats.xml_points import read_points


def read_gpx(path: Path, extensions: Sequence[str] = ("device", "accuracy_m", "radius95_m", "hdop")) -> Table:
    """The track points; or, in a file with none, the waypoints, which is how landmarks are noted."""
    points = read_points(path, ("trkpt", "wpt", "rtept"))
    records = ((number, {"accuracy_m": point.get("accuracy"), **point}) for number, point in points)
    table = records_table(path, ("time", "lat", "lon", "tag", "fix", *extensions), records, "point")
    table = table.drop(table.texts("fix") == "none", "no fix")
    on_track = table.texts("tag") == "trkpt"
    return table.drop(~on_track, "waypoint beside the track") if on_track.any() else table
