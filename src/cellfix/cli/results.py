"""cellfix evaluate and cellfix report."""

import json
from pathlib import Path
from typing import Annotated

import typer

from cellfix.cli.options import AsJson, Columns, Crs, DateOrder, Encodings, Overwrite, TimeOffset, Zone, read_options
from cellfix.formats.outputs import REPORT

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
    encoding: Encodings = None,
) -> None:
    """Score a track or CSI fixes against the truth."""
    from cellfix.evaluation.summary import as_dict, as_text
    from cellfix.workflows.evaluate import evaluate_files

    scores = evaluate_files(
        track, truth, gnss, read_options(zone, time_offset, column, date_order=date_order, encodings=encoding)
    )
    typer.echo(json.dumps(as_dict(scores)) if as_json else as_text(scores))


@app.command()
def report(
    track: Annotated[Path, typer.Argument(metavar="TRACK", help="A track, CSI fixes, or a map from calibrate.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The HTML file to write.")],
    truth: Annotated[Path | None, typer.Option(help=_TRUTH_HELP)] = None,
    gnss: Gnss = None,
    log: Annotated[
        list[Path] | None, typer.Option(help="The radio log, to show serving cell, beam and power. Repeatable.")
    ] = None,
    log_offset: Annotated[
        float, typer.Option(metavar="SECONDS", help="The --time-offset with which the log was tracked.")
    ] = 0.0,
    cells: Annotated[Path | None, typer.Option(help="A cell sheet, to draw the panels.")] = None,
    buildings: Annotated[Path | None, typer.Option(help="Footprints to draw.")] = None,
    site: Annotated[Path | None, typer.Option(help="A CSI site file, to draw its floor plan and stations.")] = None,
    tiles: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The street map's tiles, with {z}, {x} and {y}. Default: OpenStreetMap."),
    ] = None,
    tiles_credit: Annotated[str, typer.Option(metavar="TEXT", help="The credit to show on those tiles.")] = "",
    zone: Zone = None,
    time_offset: TimeOffset = 0.0,
    column: Columns = None,
    date_order: DateOrder = None,
    encoding: Encodings = None,
    crs: Crs = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one HTML page, which works offline: a track with its errors and coverage, CSI fixes, or a map."""
    from cellfix.evaluation.page.render import OPENSTREETMAP, StreetMap
    from cellfix.workflows.report import report_files

    REPORT.check(output, track, truth, gnss, *(log or ()), cells, buildings, site, overwrite=overwrite)
    report_files(
        track,
        output,
        truth=truth,
        gnss=gnss,
        logs=log or (),
        log_offset_s=log_offset,
        cells=cells,
        buildings=buildings,
        site=site,
        street_map=StreetMap(tiles, tiles_credit) if tiles else OPENSTREETMAP,
        options=read_options(zone, time_offset, column, date_order=date_order, encodings=encoding, crs=crs),
    )
    typer.echo(f"Wrote {output}")
