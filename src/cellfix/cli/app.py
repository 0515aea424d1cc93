"""The entry point. Commands import what they need when they run, so that --help is quick."""

import gc
import signal
import sys
from typing import Annotated

import typer

from cellfix.cli import beams, csi, logs, results, simulation, tracks
from cellfix.cli.console import spell_out_control_codes
from cellfix.errors import CellfixError
from cellfix.workflows.executor import collect_seldom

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


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"cellfix {version('cellfix')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    """Run the command. A fault in the input ends it with one message and exit status 1."""
    spell_out_control_codes()
    collect_seldom()
    # As an exception, the signal lets temporary files and workers be cleared away.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        app()
    except (CellfixError, OSError) as fault:
        sys.exit(f"cellfix: {fault}")
    except MemoryError:
        sys.exit("cellfix: there is not enough memory; split the input into smaller files")
    finally:
        if "torch" not in sys.modules:  # its Triton would report every frozen object as a leak
            gc.freeze()  # or else Python sweeps all of Numba's objects on its way out
