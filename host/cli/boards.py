"""The commands that look after a board: flash, info, config, events and doctor."""

from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from host.cli.console import notice, record
from host.cli.options import Device, Json, Model, Port, Trace, connect
from model.errors import EarmarkError

app = typer.Typer()


@app.command()
def flash(
    board: Annotated[
        str | None, typer.Option(metavar="NAME", help="disco_l496ag or nucleo_l496zg; found if not given.")
    ] = None,
    model: Model = None,
    port: Port = "auto",
    gcc: Annotated[bool, typer.Option("--gcc", help="Build with arm-none-eabi-gcc, not zig.")] = False,
    xcubeai: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Use the network that ST's tools generated here.")
    ] = None,
    discard_store: Annotated[
        bool, typer.Option("--discard-store", help="Flash even if the store cannot be backed up.")
    ] = False,
) -> None:
    """Build the firmware for a model, and put it on a board."""
    from host.build.firmware import build_firmware
    from host.build.toolchain import Toolchain
    from host.device.connect import resolve_port
    from host.flashing import flash as flashing
    from host.flashing.pace import warn_if_too_slow
    from host.targets.boards import find_board_type
    from model.bundle import Bundle

    bundle, chosen = Bundle.load(model), find_board_type(board) if board else None
    name = resolve_port(port, allow_virtual=False)
    network = flashing.network_from_st(xcubeai, None, bundle, name) if xcubeai else None
    toolchain = Toolchain.GCC if gcc or xcubeai else Toolchain.ZIG
    image = build_firmware(bundle, chosen or flashing.detect_board(name), toolchain, network=network)
    flashing.flash(image, name, discard_store)
    if not network:
        warn_if_too_slow(image, bundle)


@app.command()
def info(port: Port = "auto", model: Model = None, json: Json = False, trace: Trace = False) -> None:
    """Show what a board is, what it runs, and why it last reset."""
    from host.diagnosis.info import describe_board

    with connect(port, model, trace) as board:
        fields = describe_board(board)
    if json:
        record(fields)
        return
    for key, value in fields.items():
        if isinstance(value, list):
            value = ", ".join(value) or "none"
        elif isinstance(value, bool):
            value = "yes" if value else "no"
        print(f"{key.replace('_', ' '):<20}{value}")


@app.command()
def config(
    labels: Annotated[
        list[str] | None, typer.Argument(help="The classes for --only.", show_default=False)
    ] = None,
    name: Annotated[str | None, typer.Option(help="What to call the board.")] = None,
    threshold: Annotated[
        list[str] | None, typer.Option(metavar="LABEL=VALUE", help="Above 0 and up to 1, or `default`.")
    ] = None,
    mute: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="Raise no event for a class.")
    ] = None,
    unmute: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="Raise events for a muted class.")
    ] = None,
    only: Annotated[
        bool, typer.Option("--only", help="Raise events for the LABELS that follow, and mute all others.")
    ] = False,
    reset: Annotated[
        bool, typer.Option("--reset", help="Clear the name, thresholds and mutes first.")
    ] = False,
    port: Port = "auto",
    model: Model = None,
    json: Json = False,
    trace: Trace = False,
) -> None:
    """Show or change the settings that a board keeps in flash."""
    from host.device.config import Config
    from model.bundle import UNKNOWN

    if only != bool(labels):
        raise typer.BadParameter("give --only and then one or more labels.", param_hint="--only")
    thresholds = dict(map(_parse_threshold, threshold or ()))
    mutes = dict.fromkeys(mute or (), True) | dict.fromkeys(unmute or (), False)
    with connect(port, model, trace, allow_virtual=False) as board:
        classes = [label for label in board.labels if label != UNKNOWN]
        if strangers := [label for label in (*thresholds, *mutes, *(labels or ())) if label not in classes]:
            raise EarmarkError(f"The board has no class {strangers[0]}.", f"it has: {', '.join(classes)}.")
        if reset:
            board.config = Config(model=board.model.settings)
        kept = board.config
        if labels:
            kept.mute_all_but(classes, labels)
        kept.name = kept.name if name is None else name
        for label, value in thresholds.items():
            kept.set_threshold(label, value)
        for label, muted in mutes.items():
            kept.set_muted(label, muted)
        if reset or only or name is not None or thresholds or mutes:
            board.save_config()

    current = {label: kept.threshold(label) or kept.default_threshold(label) for label in classes}
    if json:
        record(
            {
                "board": board.name,
                "name": kept.name,
                "thresholds": current,
                "muted": list(filter(kept.is_muted, current)),
            }
        )
        return
    print(board.name)
    width = max(map(len, current), default=0)
    for label, value in current.items():
        notes = "  changed" * bool(kept.threshold(label)) + "  muted" * kept.is_muted(label)
        print(f"  {label:<{width}}  {value:.2f}{notes}")


def _parse_threshold(text: str) -> tuple[str, float | None]:
    label, _, value = text.rpartition("=")
    try:
        if label:
            return label, None if value == "default" else float(value)
    except ValueError:
        pass
    raise typer.BadParameter(f"{text} is not of the form dog=0.7 or dog=default.", param_hint="--threshold")


@app.command()
def events(port: Port = "auto", model: Model = None, json: Json = False, trace: Trace = False) -> None:
    """List the latest events that a board heard by itself."""
    with connect(port, model, trace) as board:
        name, heard, state = board.name, board.events(), board.state()
    reset_at = datetime.now(UTC) - timedelta(milliseconds=state.uptime_ms)
    for event in heard:
        began = reset_at + timedelta(seconds=event.start)
        if json:
            rounded = {
                key: round(value, 3) if isinstance(value, float) else value
                for key, value in asdict(event).items()
                if key != "tag"
            }
            record({"board": name, **rounded, "time": began.isoformat(timespec="milliseconds")})
        else:
            length = "going on" if event.end is None else f"{event.end - event.start:.1f} s"
            details = f"{length}, {event.confidence:.0%} sure, peak {event.peak_db:.0f} dBFS"
            print(f"{began.astimezone():%Y-%m-%d %H:%M:%S}  {event.label}: {details}")
    if state.events > len(heard):
        notice(f"The board heard {state.events} events, and keeps only the latest.")
    if not heard:
        notice(
            "The board has heard nothing since it was reset."
            if state.can_listen
            else "This board cannot listen by itself."
        )


@app.command()
def doctor(
    port: Port = "auto",
    model: Model = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Check the tools, the port, the microphone and the board, for a bug report."""
    from host.diagnosis.doctor import Doctor, Health

    examination, failed = Doctor(port, model, device), False
    for finding in examination.examine():
        failed |= finding.health is Health.FAILED
        if json:
            record({"board": examination.board_name, **finding._asdict()})
        else:
            print(
                f"{finding.health:<7} {finding.check:<13} {finding.detail}".replace("\n", "\n" + " " * 22),
                flush=True,
            )
    raise typer.Exit(int(failed))
