"""What `analyze` and `validate` print, and the JSON that they can save."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from host.cli.console import record
from host.targets.target import Target
from model.compiler import Compiled, DoesNotFit, LayerSummary
from model.files import write_whole

if TYPE_CHECKING:
    from host.validation.analyze import Analysis
    from host.validation.validate import Validation

LAYER_LINE = "{:>5}  {:<17} {:<14} {:>11} {:>12} {:>7} {:>9} {:>9}"


@dataclass(frozen=True)
class Reporter:
    stem: str
    """Of the file that is saved in `folder`."""
    folder: Path | None
    as_json: bool

    def analysis(self, compiled: Compiled, cost: "Analysis", target: Target) -> None:
        unit = "instructions" if target.wait_states is None else "cycles"
        rows = _rows(compiled.layers, cost.layer_cycles, unit)
        result = {
            "fits": True,
            "core": target.core.name,
            "clock_hz": target.clock_hz,
            "macs": compiled.macs,
            "step_frames": compiled.step_frames,
            "cycles": None,
            unit: cost.cycles,
            "wait_states": target.wait_states,
            "flash_bytes": cost.flash_bytes,
            "ram_bytes": cost.ram_bytes,
            "activation_bytes": compiled.ram_bytes,
            "layers": rows,
        }
        call = f"a step of {compiled.step_frames} frames" if compiled.step_frames else "a run"
        computed = sum(layer.macs for layer in compiled.layers)
        flash, ram = _share(cost.flash_bytes, target.flash_bytes), _share(cost.ram_bytes, target.ram_bytes)
        verdict = "It fits:" if target.flash_bytes and target.ram_bytes else "It needs"
        summary = [
            f"The model has {compiled.macs:,} MACs, and {call} computes {computed:,}.",
            *_time(cost.cycles, target),
            f"{verdict} {flash} of flash, {ram} of RAM.",
            f"The activations take {compiled.ram_bytes:,} bytes of RAM, and the stack most of the rest.",
        ]
        self._show(result, [*_table(rows, unit), "", *summary])

    def refusal(self, refusal: DoesNotFit) -> None:
        rows = _rows(refusal.layers, {})
        self._show({"fits": False, "error": refusal.message, "layers": rows}, _table(rows))

    def validation(self, result: "Validation", mode: str, estimated: bool, target: Target) -> None:
        errors = ", ".join(f"{error:.3g}" for error in result.largest_errors)
        lines = [
            f"Runs: {result.runs}. Wrong values: {result.wrong_values:,} of {result.values:,}.",
            f"The largest error in each output: {errors}.",
        ]
        if result.reference != "LiteRT":
            allowed = ", ".join(f"{each:.3g}" for each in result.tolerances)
            lines.append(
                f"Compared with {result.reference}."
                + f" Rounding can explain: {allowed}." * any(result.tolerances)
            )
        fields = {"mode": mode, **asdict(result), "cycles_estimated": estimated}
        if mode == "emulator" and target.wait_states is None:
            fields |= {"cycles": None, "instructions": result.cycles}
            lines.append(
                f"The longest run took {result.cycles:,} instructions on an emulated {target.core.title}."
            )
        elif result.cycles:
            origin = "estimated" if estimated else "counted by the board"
            lines.append(f"The slowest run took {result.cycles:,} cycles, {origin}.")
        self._show(fields, lines)

    def _show(self, result: Mapping[str, object], lines: Sequence[str]) -> None:
        if self.as_json:
            record(result)
        else:
            print("\n".join(lines))
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)
            text = json.dumps({"version": 1, **result}, indent=2) + "\n"
            write_whole(self.folder / f"{self.stem}.json", text.encode())


def _time(count: int, target: Target) -> list[str]:
    hz = target.clock_hz
    time = f"{count / hz * 1000:.1f} ms at {hz / 1e6:g} MHz" if hz else ""
    if target.wait_states is not None:
        cycles = f"Estimated: {count:,} cycles with {target.wait_states} wait states"
        return [f"{cycles}, {time}, on the {target.title}." if hz else f"{cycles} on the {target.title}."]
    counted = f"Counted: {count:,} instructions. There is no cycle model for the {target.title}."
    return [counted, f"At one cycle each they would take {time}."] if hz else [counted]


def _share(used_bytes: int, available_bytes: int | None) -> str:
    return f"{used_bytes / 1024:.1f}{f' of {available_bytes // 1024}' if available_bytes else ''} KiB"


def _rows(
    layers: Sequence[LayerSummary], counts: Mapping[int, int], unit: str = "cycles"
) -> list[dict[str, Any]]:
    return [
        {
            "layer": layer.origin.index,
            "operator": layer.origin.operator,
            "shape": layer.shape,
            "macs": layer.macs,
            "cycles": None,
            unit: counts.get(layer.origin.index),
            "flash_bytes": layer.flash_bytes,
            "ram_bytes": layer.ram_bytes,
        }
        for layer in layers
    ]


def _table(rows: Sequence[Mapping[str, Any]], unit: str = "cycles") -> list[str]:
    lines = [
        LAYER_LINE.format("Layer", "Operator", "Output", "MACs", unit.capitalize(), "Per MAC", "Flash", "RAM")
    ]
    for row in rows:
        macs, spent, flash, ram = (
            f"{row[key]:,}" if row[key] else "" for key in ("macs", unit, "flash_bytes", "ram_bytes")
        )
        ratio = f"{row[unit] / row['macs']:.2f}" if macs and spent else ""
        index, shape = row["layer"] if row["layer"] >= 0 else "", "x".join(map(str, row["shape"]))
        lines.append(LAYER_LINE.format(index, row["operator"], shape, macs, spent, ratio, flash, ram))
    return lines
