"""calibrate and compare."""

import json
from pathlib import Path
from typing import Annotated

import typer

from cellfix.cli import options as shared
from cellfix.cli.console import print_skipped
from cellfix.formats.outputs import MAP, PICTURE

app = typer.Typer()


@app.command()
def calibrate(
    surveys: Annotated[list[Path], typer.Argument(metavar="SURVEY...", help="Angle surveys, or logs with positions.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MAP")],
    cells: Annotated[Path | None, typer.Option(help="The cell sheet, which logs need.")] = None,
    arfcn: Annotated[
        int | None, typer.Option(min=0, help="A carrier of the map's band. Default: the log's, or any mmWave.")
    ] = None,
    routes: Annotated[bool, typer.Option(help="Keep in the map where the log's devices travelled.")] = True,
    zone: shared.Zone = None,
    time_offset: shared.TimeOffset = 0.0,
    columns: shared.Columns = None,
    own_positions: shared.OwnPositions = False,
    date_order: shared.DateOrder = None,
    encoding: shared.Encodings = None,
    crs: shared.Crs = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Learn which beams are heard at which angles."""
    from cellfix.site.cells import NO_ARFCN
    from cellfix.workflows import calibrate as workflow

    MAP.check(output, *surveys, cells, overwrite=overwrite)
    options = shared.read_options(zone, time_offset, columns, own_positions, date_order, encoding, crs)
    result = workflow.calibrate(
        surveys, cells, arfcn=NO_ARFCN if arfcn is None else arfcn, routes=routes, options=options
    )
    beam_map = result.beam_map
    beam_map.save(output)
    print(f"{output}: {beam_map.seen.sum()} beams within ±{beam_map.sector_deg:.0f}°, from {beam_map.source}")
    if len(beam_map.ring_edges_m):
        print("The beams differ with range, at", " and ".join(f"{edge_m:.0f} m" for edge_m in beam_map.ring_edges_m))
    if len(beam_map.routes):
        print(f"The map holds {len(beam_map.routes):,} points of the routes travelled; --no-routes leaves them out.")
    for cell in result.contradictions:
        print(
            f"PCI {cell.pci}{f' at {cell.site}' * bool(cell.site)} contradicts its listed {cell.listed}: {cell.detail}"
        )
    print_skipped(result.skipped)


@app.command()
def compare(
    surveys: Annotated[list[Path], typer.Argument(metavar="SURVEY...", help="Angle surveys.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="PICTURE", help="Plot to PNG, SVG or PDF.")
    ] = None,
    as_json: shared.AsJson = False,
    columns: shared.Columns = None,
    encoding: shared.Encodings = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Show how far surveyed gNBs differ. --json adds each one's beams by angle."""
    import numpy as np

    from cellfix.workflows import calibrate as workflow

    result = workflow.compare(surveys, shared.read_options(columns=columns, encodings=encoding))
    if output:
        from cellfix.evaluation.figures import comparison_figure, save_figure

        PICTURE.check(output, *surveys, overwrite=overwrite)
        save_figure(comparison_figure(result), output)
    if as_json:
        arrays = {name: getattr(result, name) for name in ("angles_deg", "divergence", "shares")}
        print(
            json.dumps(
                {"names": result.names} | {name: np.ma.masked_invalid(array).tolist() for name, array in arrays.items()}
            )
        )
        return
    width = max(6, *map(len, result.names))
    print("Jensen-Shannon divergence (base 2, mean over angles)")
    print(*(name.rjust(width) for name in ("", *result.names)))
    for name, row in zip(result.names, result.divergence, strict=True):
        print(name.rjust(width), *(f"{abs(value):{width}.3f}" for value in row))
