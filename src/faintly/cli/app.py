"""The `faintly` command."""

import sys
from io import TextIOWrapper
from typing import Annotated

import typer

from faintly._version import __version__
from faintly.cli import (
    classify,
    compare,
    demo,
    formats,
    maps,
    movies,
    pick,
    rank,
    review,
    separate,
    simulate,
)
from faintly.cli.options import collect_garbage_rarely
from faintly.errors import FaintlyError, as_flags

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for family in (
    demo,
    pick,
    rank,
    classify,
    maps,
    separate,
    movies,
    compare,
    review,
    formats,
    simulate,
):
    app.add_typer(family.app)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"faintly {__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and stop.")
    ] = False,
) -> None:
    """Find faint particles in cryo-EM micrographs, and mitochondria in movies of axons."""


def main() -> None:
    """Run the command. A fault that the user can mend is one line, not a traceback."""
    if isinstance(sys.stdout, TextIOWrapper):
        # Redirected on Windows, it has an encoding that cannot hold every file's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    collect_garbage_rarely()
    try:
        app(prog_name="faintly")
    except (FaintlyError, OSError) as error:
        typer.echo(f"faintly: {as_flags(str(error))}", err=True)
        sys.exit(2)
