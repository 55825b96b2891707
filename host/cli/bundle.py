"""`earmark bundle`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from host.cli.compiler_options import Calibration

app = typer.Typer()


def _optional(metavar: str, text: str, default: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=default)


@app.command()
def bundle(
    model: Annotated[str, typer.Argument(help="A network that takes log-mel frames, as `analyze` takes it.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="BUNDLE", help="The folder to make.")],
    labels: Annotated[
        str, typer.Option(metavar="FILE|A,B", help="In the network's order: a file of one a line, or a list.")
    ],
    like: Annotated[
        str | None, typer.Option(metavar="BUNDLE", help="Take the front end from this bundle.")
    ] = None,
    sample_rate: Annotated[int | None, _optional("HZ", "Of the sound.", "16000")] = None,
    fft_size: Annotated[int | None, typer.Option(metavar="N", help="The samples in a frame.")] = None,
    hop: Annotated[int | None, typer.Option(metavar="N", help="The samples from frame to frame.")] = None,
    window: Annotated[
        Literal["hann", "hamming"] | None, _optional("hann|hamming", "Of the FFT.", "hann")
    ] = None,
    bands: Annotated[int | None, _optional("N", "The mel bands.", "from the input's shape")] = None,
    bands_first: Annotated[bool, typer.Option("--bands-first", help="The input is bands × frames.")] = False,
    lowest_hz: Annotated[float | None, _optional("HZ", "Where the first band starts.", "0")] = None,
    highest_hz: Annotated[float | None, _optional("HZ", "Where the last ends.", "half the rate")] = None,
    filters: Annotated[
        str | None, _optional("librosa|torchaudio|FILE", "Whose mel filters, or your own as .npy.", "librosa")
    ] = None,
    floor_db: Annotated[float | None, _optional("DB", "What a band with no sound gives.", "-100")] = None,
    activation: Annotated[
        Literal["softmax", "sigmoid"] | None, typer.Option(help="Add this to a network that ends in scores.")
    ] = None,
    threshold: Annotated[float, typer.Option(help="The probability at which an event starts.")] = 0.7,
    mute: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="A label that raises no event, such as noise.")
    ] = None,
    step: Annotated[int | None, typer.Option(metavar="FRAMES", min=1, help="Between two answers.")] = None,
    calibration: Calibration = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an earlier bundle.")] = False,
) -> None:
    """Make a listener of your own network, from its labels and the settings of its spectrograms."""
    if not like and not (fft_size and hop):
        raise typer.BadParameter(
            "give the --fft-size and --hop that the network was trained with, or --like."
        )
    settings = {
        "sample_rate": sample_rate,
        "fft_size": fft_size,
        "hop": hop,
        "window": window,
        "bands": bands,
        "lowest_hz": lowest_hz,
        "highest_hz": highest_hz,
        "floor_db": floor_db,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    if like and (given or filters):
        raise typer.BadParameter("--like gives the whole front end, so leave out its other options.")

    from host.training.own_network import bundle_network, describe_bundle, read_features, read_labels

    features = read_features(like, given, filters or "librosa", bands_first)
    choices: dict[str, Any] = {"activation": activation, "threshold": threshold, "muted": mute or []}
    made = bundle_network(
        model, output, read_labels(labels), features, calibration, force, step_frames=step, **choices
    )
    print(f"Wrote {output}. {describe_bundle(made)}")
