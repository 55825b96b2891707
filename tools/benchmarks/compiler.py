"""The compiler's estimated cycles, memory and compile time: on published networks, and by operator."""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from host.validation.analyze import analyze
from host.validation.validate import random_samples
from host.virtual.runner import EmulatedRunner
from model.compiler import LayerSummary, compile_model
from model.compiler.writer import Ref
from tools.graphs.generator import random_graph
from tools.graphs.layers import Layers

# Below these, a layer's time is mostly its call.
FEWEST_MACS, FEWEST_VALUES = 20_000, 500


@dataclass(frozen=True)
class Goal:
    wait_states: int
    cycles: float
    ram_kib: float


GOALS = {
    "baseline-random-weights": Goal(4, 8.2e6, 87.5),
    "baseline-random-weights-float": Goal(4, 27.5e6, 195),
    "kws_ref_model": Goal(5, 2.8e6, 46.25),
    "pretrainedResnet_quant": Goal(5, 9.7e6, 80),
    "pretrainedResnet_large_int8": Goal(5, 62e6, 117.5),
    "vww_96_int8": Goal(5, 4.9e6, 83.75),
    "ad01_int8": Goal(5, 0.45e6, 2.5),
    "made_bcresnet": Goal(4, 1.1e6, 81.25),
    "mltk_keyword_spotting_mobilenetv2": Goal(4, 2.8e6, 81.25),
}

SHAPES: dict[str, Callable[[Layers], Ref]] = {
    "3×3, 1→8": lambda m: m.convolution(m.start(1, 48, 48, 1), 8, (3, 3)),
    "3×3, 8→8": lambda m: m.convolution(m.start(1, 32, 32, 8), 8, (3, 3)),
    "3×3, 32→32, padded": lambda m: m.convolution(m.start(1, 16, 16, 32), 32, (3, 3), padding="SAME"),
    "3×3, stride 2, 16→32": lambda m: m.convolution(m.start(1, 33, 33, 16), 32, (3, 3), (2, 2)),
    "3×3, 512→64, 8×8 padded": lambda m: m.convolution(m.start(1, 8, 8, 512), 64, (3, 3), padding="SAME"),
    "4×1, 16→16": lambda m: m.convolution(m.start(1, 59, 30, 16), 16, (4, 1)),
    "1-D, 3 taps, dilation 4, 32→32": lambda m: m.convolution(
        m.start(1, 128, 1, 32), 32, (3, 1), dilation=(4, 1)
    ),
    "1-D, 9 taps, 24→48": lambda m: m.convolution(m.start(1, 104, 1, 24), 48, (9, 1)),
    "1-D, 80 taps, stride 4, 1→16": lambda m: m.convolution(m.start(1, 2000, 1, 1), 16, (80, 1), (4, 1)),
    "pointwise 32→1": lambda m: m.convolution(m.start(1, 24, 24, 32), 1, (1, 1)),
    "3×3, 16→1": lambda m: m.convolution(m.start(1, 24, 24, 16), 1, (3, 3)),
    "pointwise 64→64": lambda m: m.convolution(m.start(1, 12, 12, 64), 64, (1, 1)),
    "depthwise 3×3, padded": lambda m: m.depthwise(m.start(1, 24, 24, 32), 1, (3, 3), padding="SAME"),
    "depthwise 5×5, padded": lambda m: m.depthwise(m.start(1, 24, 24, 32), 1, (5, 5), padding="SAME"),
    "depthwise 1-D, 15 taps": lambda m: m.depthwise(m.start(1, 128, 1, 64), 1, (15, 1)),
    "dense 512→128": lambda m: m.dense(m.start(1, 512), 128),
}


def published(path: Path, referee: Path | None, **options: Any) -> bool:
    """Print a model's line, and tell whether it meets its goal."""
    tflite, goal = path.read_bytes(), GOALS.get(path.stem, Goal(4, math.inf, 320))
    started = time.process_time()
    compiled = compile_model(tflite, **options)
    seconds = time.process_time() - started
    estimate = analyze(compiled, goal.wait_states)
    figures = {
        "cycles": estimate.cycles,
        "ram_bytes": estimate.ram_bytes,
        "flash_bytes": estimate.flash_bytes,
    }
    if referee:
        with tempfile.TemporaryDirectory() as folder:
            compiled.write(Path(folder))
            command = [
                sys.executable,
                str(referee),
                str(path),
                folder,
                "--wait-states",
                str(goal.wait_states),
            ]
            figures = json.loads(subprocess.check_output(command + ["--stream"] * options["stream"]))
    meets = figures["cycles"] <= goal.cycles and figures["ram_bytes"] <= goal.ram_kib * 1024
    meets &= figures["flash_bytes"] <= 1.3 * len(tflite) + 32 * 1024 and seconds < 5
    # The goals are for the default options.
    meets |= options["optimize"] != "time" or not options["drop_dead_channels"]
    print(
        f"{path.stem:34} {figures['cycles'] / 1e6:7.3f}M cycles (analyze {estimate.cycles / 1e6:7.3f}M)"
        f" {figures['ram_bytes'] / 1024:6.1f} KiB RAM {figures['flash_bytes'] / 1024:6.1f} KiB flash"
        f" {seconds:4.1f} s  {'' if meets else 'MISSES ITS GOAL'}"
    )
    return meets


def layer_cycles(tflite: bytes) -> Iterator[tuple[LayerSummary, int]]:
    compiled = compile_model(tflite)
    runner = EmulatedRunner(compiled, wait_states=4)
    runner.run(*random_samples(compiled.inputs, 1)[0])
    return ((layer, runner.layer_cycles[layer.origin.index]) for layer in compiled.layers)


def by_operator(graphs: int) -> None:
    print("Cycles per MAC, with 4 wait states")
    for name, build in SHAPES.items():
        model = Layers()
        ((layer, cycles),) = layer_cycles(model.finish(build(model)))
        print(f"{name:32} {cycles / layer.macs:5.2f}")

    costs = defaultdict(list)
    for seed in range(0, 2 * graphs, 2):
        for layer, cycles in layer_cycles(random_graph(seed, wildness=0)):
            work = layer.macs or math.prod(layer.shape)
            if work >= (FEWEST_MACS if layer.macs else FEWEST_VALUES):
                costs[layer.origin.operator, "MAC" if layer.macs else "output"].append(
                    (cycles / work, seed, layer.origin.index)
                )
    print(f"\nOn {graphs} random graphs: layers, then the median, 90th percentile and worst cycles")
    for (operator, unit), found in sorted(costs.items()):
        (median, high), (worst, seed, index) = (
            np.percentile([cost for cost, _, _ in found], [50, 90]),
            max(found),
        )
        print(
            f"{operator:18} per {unit:6} {len(found):4} {median:7.2f} {high:7.2f} {worst:7.2f}"
            f"  (seed {seed}, layer {index})"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help=".tflite files; with none, go by operator")
    parser.add_argument("--referee", type=Path, help="an independent measuring script, to report its figures")
    parser.add_argument("--optimize", choices=["time", "ram"], default="time")
    parser.add_argument("--stream", action="store_true")
    parser.add_argument("--keep-dead-channels", action="store_true")
    parser.add_argument("--graphs", type=int, default=200)
    given = parser.parse_args()
    if not given.models:
        by_operator(given.graphs)
    options = {
        "optimize": given.optimize,
        "stream": given.stream,
        "drop_dead_channels": not given.keep_dead_channels,
    }
    return sum(not published(path, given.referee, **options) for path in given.models) > 0


if __name__ == "__main__":
    sys.exit(main())
