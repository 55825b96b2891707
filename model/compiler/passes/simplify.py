"""Rewrites that leave every output as it was and take less work."""

from dataclasses import replace

from model.compiler.graph import Axis, Buffer, Graph, Layer, Tensor
from model.compiler.operators.arithmetic import Arithmetic
from model.compiler.operators.convolution import Weighted
from model.compiler.operators.pad import Pad
from model.compiler.operators.pool import Pool
from model.compiler.operators.rearrange import Movement, Rearrange, strides_of
from model.compiler.operators.window import Windowed
from model.compiler.passes.sharing import share_weights
from model.compiler.passes.tables import tabulate

SMALL_POOL_TAPS = 4


def simplify(graph: Graph) -> Graph:
    graph = _without_unread_layers(graph)
    for layer in reversed(graph.layers):
        graph = _pool_first(graph, layer)
    graph = share_weights(_without_unread_layers(tabulate(graph)))
    for index in reversed(range(len(graph.layers))):
        graph = _skip_unread_positions(graph, graph.layers[index])
        graph = _skip_unread_rows(graph, graph.layers[index])
    for layer in graph.layers:
        graph = _unfold_padding(graph, layer)
    for layer in graph.layers:
        graph = _fold_padding(graph, layer)
    return _mark_relu_readers(graph)


def _mark_relu_readers(graph: Graph) -> Graph:
    """A ReLU's zeros outlast a move, and many outlast a small max pool."""
    rectified = set[Buffer]()
    for layer in graph.layers:
        keeps_zeros = isinstance(layer, Movement) or (
            isinstance(layer, Pool) and not layer.averages and layer.taps <= SMALL_POOL_TAPS
        )
        if (isinstance(layer, Weighted | Arithmetic) and layer.low == layer.output.zero_point) or (
            keeps_zeros and any(tensor.buffer in rectified for tensor in layer.inputs)
        ):
            rectified.add(layer.output.buffer)
    readers = [
        layer for layer in graph.layers if isinstance(layer, Weighted) and layer.input.buffer in rectified
    ]
    return graph.replacing({layer: [replace(layer, follows_relu=True)] for layer in readers})


def _without_unread_layers(graph: Graph) -> Graph:
    needed, kept = {tensor.buffer for tensor in graph.outputs}, list[Layer]()
    for layer in reversed(graph.layers):
        if layer.output.buffer in needed:
            kept.append(layer)
            needed.update(tensor.buffer for tensor in layer.inputs)
    return replace(graph, layers=tuple(reversed(kept)))


def _pool_first(graph: Graph, layer: Layer) -> Graph:
    """A map that keeps the order of values keeps a window's maximum, so only that needs mapping."""
    pool = graph.only_reader(layer)
    if not isinstance(pool, Pool) or pool.averages or pool.clamps or not layer.keeps_order:
        return graph
    source = min(layer.inputs, key=lambda tensor: tensor.is_constant)
    if source.shape[-1] != pool.input.shape[2]:
        return graph
    pooled = source.like(pool.output.shape)
    inputs = tuple(tensor.reshaped(1, 1, -1) if tensor is not source else pooled for tensor in layer.inputs)
    output = layer.output.like(pool.output.shape).moved(pool.output.buffer)
    first = replace(pool, inputs=(source.reshaped(*pool.input.shape),), output=pooled)
    return graph.replacing({layer: [], pool: [first, replace(layer, inputs=inputs, output=output)]})


def _fold_padding(graph: Graph, pad: Layer) -> Graph:
    """A convolution pads with zeros by itself, as long as every window still meets the input."""
    reader = graph.only_reader(pad)
    if not isinstance(pad, Pad) or not isinstance(reader, Weighted) or pad.value != reader.input.zero_point:
        return graph
    source, before, shape = pad.input, pad.before[:2], pad.output.shape
    if len(shape) == 2:  # a 1-D signal, which its reader sees as one column
        source, before, shape = (
            source.reshaped(source.shape[0], 1, -1),
            (before[0], 0),
            (shape[0], 1, shape[1]),
        )
    if shape != reader.input.shape or source.shape[2] != shape[2]:
        return graph
    axes = [
        replace(axis, before=axis.before + more)
        for axis, more in zip((reader.rows, reader.columns), before, strict=True)
    ]
    source = replace(source, scale=reader.input.scale, zero_point=reader.input.zero_point)
    folded = replace(reader, inputs=(source,), rows=axes[0], columns=axes[1])
    return graph if folded.misses_input else graph.replacing({pad: [], reader: [folded]})


def _unfold_padding(graph: Graph, layer: Layer) -> Graph:
    """SPACE_TO_BATCH_ND can pad by more than a window, and a band of such outputs would have no input."""
    if not isinstance(layer, Weighted) or not layer.misses_input:
        return graph
    return graph.replacing({layer: layer.with_explicit_padding(layer.input.zero_point)})


def _skip_unread_rows(graph: Graph, layer: Layer) -> Graph:
    """Compute only from the first row that anything reads to the last."""
    if not layer.along_rows() or layer.output.shape[0] == layer.input.shape[0] == 1:
        return graph
    output = layer.output
    views = [
        tensor
        for tensor in (*graph.outputs, *(tensor for reader in graph.layers for tensor in reader.inputs))
        if tensor.buffer is output.buffer
    ]
    start = min(view.offset for view in views) // output.row_bytes
    stop = -(-max(view.offset + view.nbytes for view in views) // output.row_bytes)
    band = layer.band(start, stop)
    if any(tensor.shape[0] < 1 for tensor in band.inputs):
        return graph
    if band.output.is_whole and band.inputs == layer.inputs:
        return graph
    graph = graph.replacing({layer: [band]})
    if band.output.is_whole:
        return graph
    smaller = Buffer(band.output.nbytes)

    def moved(tensor: Tensor) -> Tensor:
        return tensor.moved(smaller, band.output.offset) if tensor.buffer is output.buffer else tensor

    layers = tuple(each.rewired(moved) for each in graph.layers)
    return replace(graph, outputs=tuple(map(moved, graph.outputs)), layers=layers)


def _skip_unread_positions(graph: Graph, layer: Layer) -> Graph:
    """Give a window the stride of a reader that skips its outputs, and drop the columns never read."""
    readers = graph.readers(layer.output.buffer)
    if not isinstance(layer, Windowed) or len(readers) != 1 or graph.is_output(layer.output.buffer):
        return graph
    reader, (_, width, channels) = readers[0], layer.output.shape
    if reader.input.offset or reader.input.shape[1:] != (width, channels):
        return graph
    if isinstance(reader, Windowed):
        wanted = [reader.rows, reader.columns]
    elif isinstance(reader, Rearrange) and _crops_columns(reader):
        wanted = [Axis(), Axis()]
    else:
        return graph
    own, lengths = [layer.rows, layer.columns], []
    for index, axis in enumerate(wanted):
        if axis.size == 1 and not axis.pads(reader.input.shape[index], reader.output.shape[index]):
            own[index], wanted[index] = replace(own[index], stride=own[index].stride * axis.stride), Axis()
        lengths.append(
            min(wanted[index].reads(0, reader.output.shape[index]).stop, reader.input.shape[index])
        )
    output = layer.output.like((*lengths, channels))
    source = replace(output, scale=reader.input.scale, zero_point=reader.input.zero_point)
    if isinstance(reader, Windowed):
        reading: Layer = replace(reader, inputs=(source,), rows=wanted[0], columns=wanted[1])
    else:
        reading = replace(reader, inputs=(source,), strides=strides_of(source))
    return graph.replacing(
        {layer: [replace(layer, output=output, rows=own[0], columns=own[1])], reader: [reading]}
    )


def _crops_columns(layer: Rearrange) -> bool:
    keeps_channels = layer.output.shape[2:] == layer.input.shape[2:]
    return keeps_channels and not layer.start and layer.strides == strides_of(layer.input)
