"""CALL_ONCE, VAR_HANDLE, READ_VARIABLE and ASSIGN_VARIABLE.

None of them moves data. A read gives the tensor that was last assigned, and `passes.state` later
stores each variable's final value.
"""

from dataclasses import dataclass, replace

import tflite

from model.compiler.graph import Buffer, Tensor
from model.compiler.node import Node, reads
from model.compiler.operators.reshape import relabelled


@dataclass(frozen=True, eq=False, kw_only=True)
class Handle(Buffer):
    name: tuple[bytes, bytes]


def _name(node: Node) -> tuple[bytes, bytes]:
    handle = node.inputs[0].buffer
    if not isinstance(handle, Handle):
        node.refuse("its first input is not a variable")
    return handle.name


@reads("VAR_HANDLE")
def read_handle(node: Node) -> Tensor:
    options = node.options(tflite.VarHandleOptions)
    return replace(
        node.declared, buffer=Handle(0, name=(options.Container() or b"", options.SharedName() or b""))
    )


@reads("CALL_ONCE")
def read_initialiser(node: Node) -> list[Tensor]:
    variables = node.file.variables
    earlier = dict(variables.current)
    node.file.run(node.options(tflite.CallOnceOptions).InitSubgraphIndex(), [], node)
    for name, value in list(variables.current.items()):
        if value is not earlier.get(name):
            if not value.is_constant or name in earlier:
                node.refuse("it must come first, and start each variable from a constant")
            variables.declare(name, value)
    return []


@reads("READ_VARIABLE")
def read_variable(node: Node) -> Tensor:
    value = node.file.variables.current.get(_name(node))
    if not value:
        node.refuse("the variable has no value yet")
    return relabelled(node, value)


@reads("ASSIGN_VARIABLE")
def read_assignment(node: Node) -> list[Tensor]:
    variables, name, value = node.file.variables, _name(node), node.inputs[1]
    old = variables.initial.get(name, value)
    if (old.size, old.dtype) != (value.size, value.dtype):
        node.refuse(f"it turns a variable of {old.dtype} {old.shape} into {value.dtype} {value.shape}")
    variables.current[name] = value
    return []
