"""From calls and a memory plan to source files. No text from the model's file reaches them."""

import re
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from model.compiler.calls import Call, Fields, Function, Loop, Routine
from model.compiler.graph import Array, Buffer, Origin, Tensor
from model.compiler.passes.memory import Plan

ASSEMBLY_SUFFIX = "_cortex_m4.S"
INCLUDE = re.compile(r'#include "(\w+)\.h"\n')
C_TYPES = {"float32": "float", "float64": "double"}
# Each API, and the headers of its types.
C_APIS = {"legacy": ("ai_platform.h", "ai_datatypes_defines.h"), "st-ai": ("stai.h",)}


@dataclass(frozen=True)
class Step:
    """The calls that one layer takes."""

    origin: Origin
    calls: Sequence[Call]


def c_type(dtype: np.dtype[Any]) -> str:
    return C_TYPES.get(dtype.name, f"{dtype.name}_t")


def c_number(value: float) -> str:
    if isinstance(value, float | np.floating):
        return np.format_float_scientific(np.float32(value), trim="0") + "F"
    return str(value)


def _initialiser(values: Array) -> str:
    numbers = list(map(c_number if values.dtype == np.float32 else repr, values.tolist()))
    per_line = 24 if values.itemsize == 1 else 8
    return ",\n".join(
        "    " + ", ".join(numbers[at : at + per_line]) for at in range(0, len(numbers), per_line)
    )


class Emitter:
    """Turns steps into statements, and gathers the constants, structs and routines that they name."""

    def __init__(self, name: str, memory: Plan) -> None:
        self.name, self.memory = name, memory
        self.constants: dict[tuple[str, bytes], tuple[str, Array]] = {}
        self.structs: dict[tuple[str, str], str] = {}
        self.routines: dict[Routine, tuple[str, int]] = {}
        self.headers = {"common": None}
        self.flash_bytes = Counter[Origin]()

    def statements(self, step: Step) -> list[str]:
        lines = self._lines(step.calls, step.origin, ())
        return [*lines, f"EARMARK_LAYER_DONE({step.origin.index}); /* {step.origin.operator} */"]

    def files(self, c_api: str, context: Mapping[str, object]) -> dict[str, str]:
        constants = [
            {
                "name": name,
                "type": c_type(values.dtype),
                "size": values.size,
                "nbytes": values.nbytes,
                "values": _initialiser(values),
            }
            for name, values in self.constants.values()
        ]
        kernels = [INCLUDE.sub("", _resource(f"portable/{header}.h")) for header in self.headers]
        routines = [
            {
                "name": name,
                "arguments": arguments,
                "needs_fpu": routine.needs_fpu,
                "body": textwrap.indent(routine.body, "    "),
            }
            for routine, (name, arguments) in self.routines.items()
        ]
        shared = {"name": self.name, "NAME": self.name.upper(), "memory": self.memory, "c_api": c_api}
        parts = {"constants": constants, "kernels": kernels, "routines": routines, "structs": self.structs}
        templates = {
            f"{self.name}.h": f"{c_api}/network.h",
            f"{self.name}.c": f"{c_api}/network.c",
            f"{self.name}_data.h": "network_data.h",
            f"{self.name}_data.c": "network_data.c",
            f"{self.name}_kernels.h": "network_kernels.h",
        }
        if routines:
            templates[self.name + ASSEMBLY_SUFFIX] = "network_cortex_m4.S"
        files = {file: render(template, **shared, **parts, **context) for file, template in templates.items()}
        return files | {header: _resource(f"templates/{c_api}/{header}") for header in C_APIS[c_api]}

    def _lines(self, calls: Sequence[Call], origin: Origin, loops: Sequence[Loop]) -> list[str]:
        lines = []
        for call in calls:
            if isinstance(loop := call.target, Loop):
                counter, body = f"pass{len(loops)}", self._lines(loop.calls, origin, (*loops, loop))
                head = f"for (int32_t {counter} = 0; {counter} < {loop.count}; {counter}++) {{"
                lines += [head, *(f"    {line}" for line in body), "}"]
                continue
            usual, *others = (self._statement(each, origin, loops) for each in (call, *call.without_fpu))
            lines += ["#ifdef __ARM_FP", usual, "#else", *others, "#endif"] if others else [usual]
        return lines

    def _statement(self, call: Call, origin: Origin, loops: Sequence[Loop]) -> str:
        target = call.target
        assert not isinstance(target, Loop)
        pointers = [self._pointer(tensor, origin) + _moves(tensor.buffer, loops) for tensor in call.arguments]
        if isinstance(target, Routine):
            entry = f"{self.name}_{target.name}_{len(self.routines)}", len(pointers)
            self.flash_bytes[origin] += target.code_bytes * (target not in self.routines)
            name, _ = self.routines.setdefault(target, entry)
            return f"{name}({', '.join(pointers)});"
        typed = [
            f"({'const ' * tensor.is_constant}{c_type(tensor.dtype)} *)({pointer})"
            for tensor, pointer in zip(call.arguments, pointers, strict=True)
        ]
        return f"{target.name}(&{self._struct(target, origin)}, {', '.join(typed)});"

    def _pointer(self, tensor: Tensor, origin: Origin) -> str:
        if tensor.buffer.data is None:
            return f"ram + {self.memory.offset(tensor)}"
        name, index = self._constant(tensor.buffer.data, origin), tensor.offset // tensor.buffer.data.itemsize
        return f"{name} + {index}" if index else name

    def _constant(self, values: Array, origin: Origin) -> str:
        key = values.dtype.name, values.tobytes()
        if key not in self.constants:
            self.constants[key] = f"{self.name}_constant_{len(self.constants)}", values.ravel()
            self.flash_bytes[origin] += values.nbytes
        return self.constants[key][0]

    def _include(self, header: str) -> None:
        if header not in self.headers:
            for needed in INCLUDE.findall(_resource(f"portable/{header}.h")):
                self._include(needed)
            self.headers[header] = None

    def _struct(self, function: Function, origin: Origin) -> str:
        self._include(function.header)
        key = f"{function.name}_layer", self._value(function.fields, origin)
        return self.structs.setdefault(key, f"{self.name}_layer_{len(self.structs)}")

    def _value(self, value: float | Array | Sequence[int] | Fields, origin: Origin) -> str:
        if isinstance(value, np.ndarray):
            return self._constant(value, origin)
        if isinstance(value, Mapping):
            return (
                "{" + ", ".join(f".{key} = {self._value(item, origin)}" for key, item in value.items()) + "}"
            )
        if isinstance(value, Sequence):
            return "{" + ", ".join(map(c_number, value)) + "}"
        return c_number(value)


def render(template: str, /, **values: object) -> str:
    return _environment().get_template(f"{template}.jinja").render(values)


def _moves(buffer: Buffer, loops: Sequence[Loop]) -> str:
    """What the loops' counters add to a pointer into this buffer."""
    unit = 1 if buffer.data is None else buffer.data.itemsize
    return "".join(
        f" + {loop.strides[buffer] // unit} * pass{depth}"
        for depth, loop in enumerate(loops)
        if buffer in loop.strides
    )


def _resource(path: str) -> str:
    return resources.files("model.compiler").joinpath(path).read_text(encoding="utf-8")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("model.compiler"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["c_number"] = c_number
    return environment
