"""What `analyze` and `validate` print, and the JSON that they can save."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from host.cli.console import record
from model.compiler import Compiled, DoesNotFit, LayerSummary, Limits
from model.files import write_whole

if TYPE_CHECKING:
    from host.validation.analyze import Analysis
    from host.validation.validate import Validation

CLOCK_HZ = 80_000_000
LAYER_LINE = "{:>5}  {:<17} {:<14} {:>11} {:>11} {:>7} {:>9} {:>9}"


@dataclass(frozen=True)
class Reporter:
    stem: str
    """Of the file that is saved in `folder`."""
    folder: Path | None
    as_json: bool

    def analysis(self, compiled: Compiled, cost: "Analysis", wait_states: int, limits: Limits) -> None:
        rows = _rows(compiled.layers, cost.layer_cycles)
        result = {
            "fits": True,
            "macs": compiled.macs,
            "step_frames": compiled.step_frames,
            "cycles": cost.cycles,
            "wait_states": wait_states,
            "flash_bytes": cost.flash_bytes,
            "ram_bytes": cost.ram_bytes,
            "layers": rows,
        }
        unit = f"a step of {compiled.step_frames} frames" if compiled.step_frames else "a run"
        computed = sum(layer.macs for layer in compiled.layers)
        summary = [
            f"The model has {compiled.macs:,} MACs, and {unit} computes {computed:,}.",
            f"Estimated: {cost.cycles:,} cycles with {wait_states} wait states, "
            f"{cost.cycles / CLOCK_HZ * 1000:.1f} ms at 80 MHz.",
            f"It fits: {cost.flash_bytes / 1024:.1f} of {limits.flash_bytes // 1024} KiB of flash, "
            f"{cost.ram_bytes / 1024:.1f} of {limits.ram_bytes // 1024} KiB of RAM.",
        ]
        self._show(result, [*_table(rows), "", *summary])

    def refusal(self, refusal: DoesNotFit) -> None:
        rows = _rows(refusal.layers, {})
        self._show({"fits": False, "error": refusal.message, "layers": rows}, _table(rows))

    def validation(self, result: "Validation", mode: str, estimated: bool) -> None:
        errors = ", ".join(f"{error:.3g}" for error in result.largest_errors)
        lines = [
            f"Runs: {result.runs}. Wrong values: {result.wrong_values:,} of {result.values:,}.",
            f"The largest error in each output: {errors}.",
        ]
        if result.cycles:
            origin = "estimated" if estimated else "counted by the board"
            lines.append(f"The slowest run took {result.cycles:,} cycles, {origin}.")
        self._show({"mode": mode, **asdict(result), "cycles_estimated": estimated}, lines)

    def _show(self, result: Mapping[str, object], lines: Sequence[str]) -> None:
        if self.as_json:
            record(result)
        else:
            print("\n".join(lines))
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)
            text = json.dumps({"version": 1, **result}, indent=2) + "\n"
            write_whole(self.folder / f"{self.stem}.json", text.encode())


def _rows(layers: Sequence[LayerSummary], cycles: Mapping[int, int]) -> list[dict[str, Any]]:
    return [
        {
            "layer": layer.origin.index,
            "operator": layer.origin.operator,
            "shape": layer.shape,
            "macs": layer.macs,
            "cycles": cycles.get(layer.origin.index),
            "flash_bytes": layer.flash_bytes,
            "ram_bytes": layer.ram_bytes,
        }
        for layer in layers
    ]


def _table(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    lines = [LAYER_LINE.format("Layer", "Operator", "Output", "MACs", "Cycles", "Per MAC", "Flash", "RAM")]
    for row in rows:
        macs, spent, flash, ram = (
            f"{row[key]:,}" if row[key] else "" for key in ("macs", "cycles", "flash_bytes", "ram_bytes")
        )
        ratio = f"{row['cycles'] / row['macs']:.2f}" if macs and spent else ""
        index, shape = row["layer"] if row["layer"] >= 0 else "", "x".join(map(str, row["shape"]))
        lines.append(LAYER_LINE.format(index, row["operator"], shape, macs, spent, ratio, flash, ram))
    return lines
