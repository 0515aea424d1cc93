"""The options that every command which reads a log shares."""

from typing import Annotated

import typer

from cellfix.errors import InputError
from cellfix.formats.options import ReadOptions
from cellfix.formats.tables.headers import SPELLINGS

Zone = Annotated[
    str | None,
    typer.Option("--zone", metavar="ZONE", help="Zone of the times that state none: UTC, -05:00 or America/Chicago."),
]
TimeOffset = Annotated[
    float,
    typer.Option("--time-offset", metavar="SECONDS", help="Add this to the beam log's or track's times, not to GNSS."),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column", metavar="NAME=HEADER", help="Read a column from this header, as in ssb='Beam'. Repeatable."
    ),
]
OwnPositions = Annotated[bool, typer.Option("--own-positions", help="Use the positions inside the log as fixes.")]
DateOrder = Annotated[
    str | None, typer.Option("--date-order", metavar="dmy|mdy|ymd", help="How to read dates such as 01/02/24.")
]
Encodings = Annotated[
    list[str] | None,
    typer.Option(
        "--encoding", metavar="[FILE=]NAME", help="Of all tables, or of one: windows-1252 or utf-16. Default: utf-8."
    ),
]
Crs = Annotated[str | None, typer.Option("--crs", help="The grid of the cell sheet's coordinates, as in EPSG:27700.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output, whatever it is now.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def read_options(
    zone: str | None = None,
    time_offset: float = 0.0,
    columns: list[str] | None = None,
    own_positions: bool = False,
    date_order: str | None = None,
    encodings: list[str] | None = None,
    crs: str | None = None,
) -> ReadOptions:
    """Gather the shared options. A name may be mapped twice, when two files spell it differently."""
    mapping: dict[str, tuple[str, ...]] = {}
    for pair in columns or []:
        name, _, header = (part.strip() for part in pair.partition("="))
        if name.lower() not in SPELLINGS or not header:
            raise InputError(f"--column {pair}: write NAME=HEADER, where NAME is one of {', '.join(SPELLINGS)}")
        mapping[name.lower()] = (*mapping.get(name.lower(), ()), header)
    by_file = dict(each.rpartition("=")[::2] for each in encodings or [])
    return ReadOptions(zone, time_offset, mapping, own_positions, date_order, by_file, crs)
