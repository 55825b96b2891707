"""What a back end turns a layer into: calls to C functions and assembly routines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from model.compiler.graph import Array, Buffer, Tensor

# The initialiser of a C struct. An array goes to flash, and the field points to it.
Fields = Mapping[str, "int | float | Array | Sequence[int] | Fields"]


@dataclass(frozen=True)
class Function:
    """A function of `portable/<header>.h`, whose first parameter points to a `<name>_layer` of `fields`."""

    header: str
    name: str
    fields: Fields


@dataclass(frozen=True)
class Routine:
    """A routine in assembly, written for one shape. Equal routines are emitted once."""

    name: str
    body: str
    needs_fpu: bool
    code_bytes: int


@dataclass(frozen=True)
class Loop:
    """Calls that are repeated. On each pass, every view of some buffers moves on by so many bytes."""

    count: int
    calls: Sequence["Call"]
    strides: Mapping[Buffer, int]


@dataclass(frozen=True)
class Call:
    """Each argument is passed as a pointer. A buffer that only one call names is its scratch space."""

    target: Function | Routine | Loop
    arguments: Sequence[Tensor]
    without_fpu: Sequence["Call"] = ()
    """What to call instead of a routine that needs the FPU, in a build that does not use it."""


def repeated(count: int, calls: Sequence[Call], strides: Mapping[Buffer, int]) -> list[Call]:
    """The loop names all its buffers, so they keep their places throughout."""
    if count < 2:
        return list(calls) * count
    return [Call(Loop(count, calls, strides), [tensor for each in calls for tensor in each.arguments])]


def call(
    header: str, name: str, *arguments: Tensor, **fields: "int | float | Array | Sequence[int] | Fields"
) -> Call:
    return Call(Function(header, name, fields), arguments)
