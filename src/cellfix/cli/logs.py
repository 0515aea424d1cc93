"""cellfix check."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cellfix.cli.options import AsJson, Columns, Crs, DateOrder, Encodings, OwnPositions, TimeOffset, Zone, read_options

if TYPE_CHECKING:
    from cellfix.workflows.check import LogCheck

app = typer.Typer()


@app.command()
def check(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="A radio log.")],
    cells: Annotated[Path | None, typer.Option(help="A cell sheet, to find the PCIs that it lacks.")] = None,
    beam_map: Annotated[Path | None, typer.Option(help="A beam map, to find the beams that it lacks.")] = None,
    fixes: Annotated[list[Path] | None, typer.Option(help="GNSS fixes, to test against the log. Repeatable.")] = None,
    as_json: AsJson = False,
    zone: Zone = None,
    time_offset: TimeOffset = 0.0,
    column: Columns = None,
    own_positions: OwnPositions = False,
    date_order: DateOrder = None,
    encoding: Encodings = None,
    crs: Crs = None,
) -> None:
    """Say what a log holds, and whether it can give a track."""
    from cellfix.workflows.check import check_log

    result = check_log(
        log,
        cells,
        beam_map,
        read_options(zone, time_offset, column, own_positions, date_order, encoding, crs),
        fixes or (),
    )
    typer.echo(json.dumps(asdict(result)) if as_json else _describe(result))


def _listed(numbers: list[int] | None) -> str | None:
    if numbers is None:
        return None
    return ", ".join(map(str, numbers[:16])) + (f", ... ({len(numbers)} in all)" if len(numbers) > 16 else "") or "none"


def _counted(counts: dict[str, int] | None) -> str | None:
    if counts is None:
        return None
    return "; ".join(f"{reason}: {count:,}" for reason, count in counts.items()) or "none"


def _describe(result: LogCheck) -> str:
    from cellfix.tracking.findings import Finding
    from cellfix.workflows.check import GAP_S

    neighbours = f", and {result.neighbour_reports:,} of other cells" if result.neighbour_reports else ""
    lines = {
        "Format": result.format,
        "Devices": result.devices,
        "Reports": f"{result.reports:,}{neighbours}",
        "Duration": f"{result.duration_s:,.1f} s" + (f" at {result.rate_hz:.1f} Hz" if result.rate_hz else ""),
        f"Gaps over {GAP_S:g} s": f"{result.gaps:,}; the longest pause is {result.longest_gap_s:,.1f} s",
        "mmWave": "unknown: the log has no ARFCN" if result.mmwave_share is None else f"{result.mmwave_share:.0%}",
        "PCIs": _listed(result.pcis),
        "Beams": _listed(result.beams),
        "Own positions": f"in {result.position_share:.0%} of the reports",
        "Rows dropped": _counted(result.dropped),
        "Cells dropped": _counted(result.cells_dropped),
        "PCIs not in sheet": _listed(result.missing_pcis),
        "Beams not in map": _listed(result.missing_beams),
        "Known to the map": None if result.surveyed_reports is None else f"{result.surveyed_reports:,} reports",
        "From another band": result.other_band_reports,
    }
    facts = [f"{label:<19}{value}" for label, value in lines.items() if value is not None]
    facts += [f"{'Found':<19}{each['device']}: {Finding(*list(each.values())[1:])}" for each in result.findings]
    checked = result.surveyed_reports is not None or None not in (result.missing_pcis, result.missing_beams)
    advice = "" if checked else " To check it against a map, pass --beam-map, and --cells if you have them."
    verdict = "This log can give a track." + advice
    return "\n".join([*facts, "", *(result.warnings or [verdict])])
