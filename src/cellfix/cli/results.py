"""cellfix evaluate and cellfix report."""

import json
from pathlib import Path
from typing import Annotated

import typer

from cellfix.cli.options import AsJson, Columns, DateOrder, TimeOffset, Zone, read_options

app = typer.Typer()

TrackFile = Annotated[Path, typer.Argument(metavar="TRACK", help="A track, or CSI fixes.")]
Gnss = Annotated[Path | None, typer.Option(help="A GNSS log to compare with.")]
_TRUTH_HELP = "True positions: a log, timestamped landmarks, or x_m, y_m and z_m for each CSI sample."


@app.command()
def evaluate(
    track: TrackFile,
    truth: Annotated[Path, typer.Option(help=_TRUTH_HELP)],
    gnss: Gnss = None,
    as_json: AsJson = False,
    zone: Zone = None,
    time_offset: TimeOffset = 0.0,
    column: Columns = None,
    date_order: DateOrder = None,
) -> None:
    """Score a track or CSI fixes against the truth."""
    from cellfix.evaluation.summary import as_dict, as_text
    from cellfix.workflows.evaluate import evaluate_files

    scores = evaluate_files(track, truth, gnss, read_options(zone, time_offset, column, date_order=date_order))
    typer.echo(json.dumps(as_dict(scores)) if as_json else as_text(scores))


@app.command()
def report(
    track: TrackFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The HTML file to write.")],
    truth: Annotated[Path | None, typer.Option(help=_TRUTH_HELP)] = None,
    gnss: Gnss = None,
    cells: Annotated[Path | None, typer.Option(help="A cell sheet, to draw the panels.")] = None,
    buildings: Annotated[Path | None, typer.Option(help="GeoJSON footprints to draw.")] = None,
    zone: Zone = None,
    time_offset: TimeOffset = 0.0,
    column: Columns = None,
    date_order: DateOrder = None,
) -> None:
    """Write one HTML page, which works offline, with a map and the errors."""
    from cellfix.workflows.report import report_files

    options = read_options(zone, time_offset, column, date_order=date_order)
    report_files(track, output, truth=truth, gnss=gnss, cells=cells, buildings=buildings, options=options)
    typer.echo(f"Wrote {output}")
