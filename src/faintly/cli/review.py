"""`faintly review`."""

from pathlib import Path
from typing import Annotated

import typer

from faintly.core.cores import use_one_thread

app = typer.Typer()


@app.command()
def review(
    run: Annotated[
        Path, typer.Argument(metavar="RUN", help="Folder of a pick, classify, detect or track.")
    ],
    port: Annotated[
        int,
        typer.Option(min=0, max=65535, show_default=False, help="Default: any free port."),
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, where there is a display.")] = True,
    blind: Annotated[
        bool, typer.Option("--blind", help="Shuffle the movies, and hide their names and measures.")
    ] = False,
) -> None:
    """Inspect and correct a run in the browser. Ctrl-C stops."""
    use_one_thread()
    from faintly.review.server import serve

    serve(run, port=port, browser=browser, blind=blind, say=typer.echo)
