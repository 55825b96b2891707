"""`earmark cubemx`."""

from pathlib import Path
from typing import Annotated

import typer

from host.cli.compiler_options import Force
from host.cli.console import notice
from host.cli.options import Model

app = typer.Typer()


@app.command()
def cubemx(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    model: Model = None,
    xcubeai: Annotated[
        Path | None,
        typer.Option(metavar="PROJECT", help="Call the network that X-CUBE-AI generated in this project."),
    ] = None,
    force: Force = False,
) -> None:
    """Write the firmware as one folder for an STM32CubeMX project."""
    from host.build.cubemx import export_cubemx
    from model.bundle import Bundle

    files = export_cubemx(Bundle.load(model), output, xcubeai, force)
    notice(f"Wrote {len(files)} files to {output}. docs/cubemx.md says how to add them to a project.")
