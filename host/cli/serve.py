"""`earmark serve`."""

from pathlib import Path
from typing import Annotated

import typer

from host.cli.options import Model
from host.cli.signals import stop_on_interrupt

app = typer.Typer()


@app.command()
def serve(
    config: Annotated[
        Path | None,
        typer.Argument(
            metavar="[CONFIG.toml]",
            readable=False,
            help="Names the sources. Without one, it hears what `earmark listen` would.",
        ),
    ] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where the page is. [default: 127.0.0.1:8410]")
    ] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Loop a few seconds of synthetic sound.")] = False,
    port: Annotated[
        str | None, typer.Option("--port", metavar="PORT", help="The board of each source that names none.")
    ] = None,
    model: Model = None,
) -> None:
    """Keep listening, with a history, alerts and a web page on which to correct it."""
    from host.serving import server
    from host.serving.config import Address, read_config

    try:
        address = None if listen is None else str(Address.parse(listen))
    except ValueError as error:
        raise typer.BadParameter(f"{error}.", param_hint="--listen") from None
    settings = read_config(config, address, sample, port, model)
    with stop_on_interrupt() as interrupted:
        server.serve(settings, interrupted)
