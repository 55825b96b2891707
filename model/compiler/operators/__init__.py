"""One module for each operator: how to read it, how it moves along time, and its portable kernel."""

from collections.abc import Sequence

from model.compiler.graph import Tensor
from model.compiler.node import READERS, Node
from model.compiler.operators import (  # noqa: F401 (importing a module registers its readers)
    activation,
    arithmetic,
    concatenation,
    convolution,
    dense,
    depthwise,
    dilation,
    folding,
    functions,
    gather,
    loop,
    lstm,
    matmul,
    normalize,
    pad,
    pairwise,
    pool,
    quantize,
    rearrange,
    reduce,
    reshape,
    resize,
    select,
    softmax,
    split,
    transposed,
    variables,
)


def read(node: Node) -> Sequence[Tensor]:
    """The operator's outputs. The layers that compute them, if it takes any, are added to the node."""
    dilation.check_reader(node)
    # A loop cuts empty pieces from the list that it fills, and a scalar's shape is empty.
    is_empty = any(not tensor.size and tensor.dtype != "int32" for tensor in node.inputs)
    if is_empty and node.origin.operator != "CONCATENATION":
        node.refuse("one of its inputs is empty")
    outputs = folding.fold(node) or READERS[node.origin.operator](node)
    return [outputs] if isinstance(outputs, Tensor) else outputs
