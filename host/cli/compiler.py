"""`earmark analyze`, `generate` and `validate`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from host.cli import compiler_options as option
from host.cli.compiler_options import Api, Goal, Mode, port_name
from host.cli.console import notice, record
from host.cli.options import Json
from host.targets.chips import STM32L496
from host.targets.target import Target, find_target
from model.backends import Backend

if TYPE_CHECKING:
    from model.compiler import Limits

NO_LIMIT_BYTES = 1 << 30

app = typer.Typer()


def _limits(target: Target) -> "Limits":
    from model.compiler import Limits

    return Limits(target.flash_bytes or NO_LIMIT_BYTES, target.ram_bytes or NO_LIMIT_BYTES)


def _backend(target: Target, chosen: Backend | None) -> Backend:
    if chosen not in (None, "portable", target.core.backend):
        raise typer.BadParameter(f"a {target.core.title} cannot run the {chosen} back end.")
    return chosen or target.core.backend


@app.command()
def analyze(
    model: option.Model = None,
    name: option.Name = "network",
    stream: option.Stream = False,
    optimization: option.Optimization = Goal.TIME,
    output: option.Report = None,
    calibration: option.Calibration = None,
    flash: option.FlashLimit = None,
    ram: option.RamLimit = None,
    wait_states: option.WaitStates = None,
    target: option.Target = "stm32",
    clock: option.Clock = None,
    backend: option.Backend = None,
    as_json: Json = False,
) -> None:
    """Estimate each layer's cycles, flash and RAM on the target, and tell whether the model fits."""
    from host.cli.compiler_report import Reporter
    from host.validation.analyze import analyze as measure
    from host.validation.model_source import load_model
    from model.compiler import DoesNotFit, check_fit, check_name, compile_model

    check_name(name)
    chip = find_target(target, flash, ram, clock, wait_states)
    backend, limits = _backend(chip, backend), _limits(chip)
    source = load_model(model, calibration)
    stream = stream or bool(source.bundle and source.bundle.settings.streaming)
    report = Reporter(f"{name}_analyze", output, as_json)
    try:
        compiled = compile_model(
            source.tflite, stream=stream, backend=backend, optimize=optimization.own_name, limits=limits
        )
        cost = measure(compiled, chip.wait_states, core=chip.core)
        check_fit(cost.flash_bytes, cost.ram_bytes, compiled.layers, limits)
    except DoesNotFit as refusal:
        report.refusal(refusal)
        raise
    report.analysis(compiled, cost, chip)


@app.command()
def generate(
    model: option.Model = None,
    name: option.Name = "network",
    stream: option.Stream = False,
    optimization: option.Optimization = Goal.TIME,
    output: option.Folder = Path("generated"),
    backend: option.Backend = None,
    c_api: option.CApi = Api.LEGACY,
    calibration: option.Calibration = None,
    flash: option.FlashLimit = None,
    ram: option.RamLimit = None,
    target: option.Target = "stm32",
    clock: option.Clock = None,
    taught: option.Taught = None,
    force: option.Force = False,
    as_json: Json = False,
) -> None:
    """Write a network as C that needs no library. A bundle also gets its front end, detector and labels."""
    from host.validation.model_source import load_model
    from model.compiler import check_name, compile_model
    from model.files import write_whole

    check_name(name)
    chip = find_target(target, flash, ram, clock)
    source = load_model(model, calibration)
    options: dict[str, Any] = {
        "name": name,
        "backend": _backend(chip, backend),
        "optimize": optimization.own_name,
        "c_api": c_api.value,
        "limits": _limits(chip),
    }
    if taught:
        from host.teaching.built_in import built_in_sounds

        if not source.bundle:
            raise typer.BadParameter("--taught needs a bundle as the model.")
        options["taught"], sounds = built_in_sounds(source.bundle, taught)
        notice(f"Building in: {', '.join(sounds)}.")
    if source.bundle:
        from host.build.export_listener import compile_listener

        if stream and not source.bundle.settings.streaming:
            raise typer.BadParameter("this bundle does not stream. For its network alone, give its .tflite.")
        compiled = compile_listener(source.bundle, **options)
    else:
        compiled = compile_model(source.tflite, stream=stream, **options)
    files, nbytes = [path.name for path in compiled.write(output, force)], compiled.ram_bytes
    if source.was_converted:
        # Not NAME.tflite, which is what users call their own export.
        files.append(f"{name}_earmark.tflite")
        write_whole(output / files[-1], source.tflite)
    if as_json:
        sizes = {"activation_bytes": nbytes, "step_frames": compiled.step_frames}
        record({"folder": str(output), "files": files, **sizes})
    else:
        print(f"Wrote {len(files)} files to {output}. The activations take {nbytes:,} bytes of RAM.")


@app.command()
def validate(
    model: option.Model = None,
    name: option.Name = "network",
    stream: option.Stream = False,
    optimization: option.Optimization = Goal.TIME,
    mode: option.Where = None,
    port: option.BoardPort = None,
    inputs: option.Inputs = None,
    batches: option.Batches = 10,
    seed: option.Seed = 0,
    output: option.Report = None,
    calibration: option.Calibration = None,
    flash: option.FlashLimit = None,
    ram: option.RamLimit = None,
    wait_states: option.WaitStates = None,
    target: option.Target = "stm32",
    clock: option.Clock = None,
    backend: option.Backend = None,
    as_json: Json = False,
) -> None:
    """Compare the generated code's outputs with those of LiteRT's reference kernels, or of ONNX Runtime."""
    chip = find_target(target, flash, ram, clock, wait_states)
    mode = mode or (
        Mode.TARGET if port else Mode.HOST if target == "stm32" and not backend else Mode.EMULATOR
    )
    backend = "portable" if mode is Mode.HOST else _backend(chip, backend)
    if mode is Mode.TARGET and chip.core is not STM32L496.core:
        raise typer.BadParameter(f"no board with a {chip.core.title} is supported. Use --mode emulator.")
    if port and mode is not Mode.TARGET:
        raise typer.BadParameter("a port is only for --mode target.")
    if stream and mode is Mode.TARGET:
        raise typer.BadParameter("--stream is validated with --mode host or --mode emulator.")

    from host.cli.compiler_report import Reporter
    from host.validation import validate as workflow
    from host.validation.model_source import load_model
    from host.virtual.runner import DesktopRunner, EmulatedRunner
    from model.compiler import check_name, compile_model
    from model.compiler.examples import read_array

    check_name(name)
    arrays = [read_array(path) for path in inputs or ()]
    source = load_model(model, calibration)
    compiled = compile_model(
        source.tflite,
        stream=stream,
        backend=backend,
        optimize=optimization.own_name,
        limits=None if mode is Mode.HOST else _limits(chip),
    )
    if arrays:
        samples = workflow.given_samples(compiled.inputs, arrays)
    else:
        samples = workflow.random_samples(compiled.inputs, batches, seed)
    trials: Iterable[workflow.Trial]
    if mode is Mode.HOST:
        trials = workflow.trials(DesktopRunner(compiled), samples)
    elif mode is Mode.EMULATOR:
        trials = workflow.emulated_trials(
            EmulatedRunner(compiled, wait_states=chip.wait_states, rough=True, core=chip.core), samples
        )
    else:
        trials = workflow.board_trials(compiled, samples, port_name(port or "auto"))
    result = workflow.compare_source(source, trials)

    estimated = mode is Mode.EMULATOR or port_name(port or "") == "virtual"
    Reporter(f"{name}_validate", output, as_json).validation(result, mode.value, estimated, chip)
    if result.wrong_values:
        notice(f"The generated code does not match {result.reference}.")
        raise typer.Exit(1)
