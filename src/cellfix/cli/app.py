"""The entry point. Commands import what they need when they run, so that --help is quick."""

import gc
import sys

import typer

from cellfix.cli import beams, csi, logs, results, simulation, tracks
from cellfix.errors import CellfixError

app = typer.Typer(
    help="Locate devices from 5G signals where GNSS fails.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(simulation.app)
app.add_typer(beams.app)
app.add_typer(logs.app)
app.add_typer(tracks.app)
app.add_typer(results.app)
app.add_typer(csi.app, name="csi")


def main() -> None:
    """Run the command. A fault in the input ends it with one message and exit status 1."""
    try:
        app()
    except (CellfixError, OSError) as fault:
        sys.exit(f"cellfix: {fault}")
    finally:
        gc.freeze()  # or else Python sweeps all of Numba's objects on its way out
