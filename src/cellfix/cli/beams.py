"""calibrate and compare."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cellfix.cli import options as shared
from cellfix.cli.console import print_skipped
from cellfix.formats.outputs import MAP, PICTURE

if TYPE_CHECKING:
    from cellfix.maps.map import BeamMap

app = typer.Typer()


@app.command()
def calibrate(
    surveys: Annotated[list[Path], typer.Argument(metavar="LOG...", help="Logs with positions, or angle surveys.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MAP")],
    cells: Annotated[Path | None, typer.Option(help="A cell sheet, to learn the beams by angle too.")] = None,
    fixes: Annotated[list[Path] | None, typer.Option(help="GNSS of the same time as a log. Repeatable.")] = None,
    from_map: Annotated[Path | None, typer.Option("--from", metavar="MAP", help="Add the logs to this map.")] = None,
    arfcn: Annotated[
        int | None, typer.Option(min=0, help="A carrier of the beams' band. Default: the log's, or any mmWave.")
    ] = None,
    routes: Annotated[bool, typer.Option(help="Keep the directions, speeds and cell positions.")] = True,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Tally on this Ray cluster.")] = None,
    zone: shared.Zone = None,
    time_offset: shared.TimeOffset = 0.0,
    columns: shared.Columns = None,
    own_positions: shared.OwnPositions = False,
    date_order: shared.DateOrder = None,
    encoding: shared.Encodings = None,
    crs: shared.Crs = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Learn what is heard where, and with a cell sheet at which angles."""
    from cellfix.site.cells import NO_ARFCN
    from cellfix.workflows import calibrate as workflow

    MAP.check(output, *surveys, *(fixes or ()), cells, overwrite=overwrite)
    options = shared.read_options(zone, time_offset, columns, own_positions, date_order, encoding, crs)
    result = workflow.calibrate(
        surveys,
        cells,
        fixes=fixes or (),
        from_map=from_map,
        arfcn=NO_ARFCN if arfcn is None else arfcn,
        routes=routes,
        options=options,
        cluster=cluster,
    )
    result.beam_map.save(output)
    print(f"{output}:", "\n".join([*_describe(result.beam_map), *result.notes]))
    for cell in result.contradictions:
        print(
            f"PCI {cell.pci}{f' at {cell.site}' * bool(cell.site)} contradicts its listed {cell.listed}: {cell.detail}"
        )
    print_skipped(result.skipped)


def _describe(beam_map: BeamMap) -> Iterator[str]:
    if radio := beam_map.radio:
        local, live = radio.local, radio.live
        yield f"{radio.transmitters.count:,} transmitters at {len(local.place):,} places, {local.spacing_m:.2g} m apart"
        figures = "{} live and {} smoothed".format(
            *(f"{each[0]:.1f} / {each[1]:.1f} m" for each in (live, radio.smoothed))
        )
        if math.isnan(live.median_m):
            yield "The survey is too short to measure its accuracy."
        elif radio.held_out_passes:
            yield f"Expect {figures} on surveyed ground (median / 95th percentile, of passes held out from the rest)."
        else:
            yield f"Half of its own scans give {figures} (median / 95th percentile). Another pass will do worse:"
            yield "cover the ground twice to measure by how much."
    if beam_map.has_angles:
        yield f"{beam_map.seen.sum()} beams within ±{beam_map.sector_deg:.0f}°, from {beam_map.source}"
    if len(beam_map.ring_edges_m):
        yield "The beams differ with range, at " + " and ".join(f"{edge_m:.0f} m" for edge_m in beam_map.ring_edges_m)
    if len(beam_map.routes) or (radio and len(radio.traffic)):
        yield "The map holds the routes travelled; --no-routes leaves out their directions and speeds."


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
