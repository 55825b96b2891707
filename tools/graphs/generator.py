"""Seeded random graphs of every operator, with odd sizes and extreme numbers."""

import math
from collections.abc import Callable

from model.compiler.writer import Ref
from tools.graphs.layers import Layers, Pair

MAX_ELEMENTS = 30_000
MAX_MACS = 1_500_000
ACTIVATIONS = ("RELU", "RELU", "RELU", "NONE", "NONE", "RELU6", "RELU_N1_TO_1")


def random_graph(seed: int, dtype: str = "int8", streams: bool = False, wildness: float = 0.2) -> bytes:
    """Even seeds make every inner tensor an output. Odd ones leave most hidden, for the passes to rewrite."""
    graph = RandomGraph(seed, dtype, wildness, streams)
    return graph.build(shows_all=seed % 2 == 0)


class RandomGraph(Layers):
    def __init__(self, seed: int, dtype: str, wildness: float, streams: bool) -> None:
        super().__init__(seed, dtype, wildness)
        self.streams = streams

    def between(self, low: int, high: int) -> int:
        return int(self.random.integers(low, max(low, high) + 1))

    def channels(self, most: int = 130) -> int:
        return max(
            min(self.pick(self.between(1, 8), self.between(1, 40), self.between(1, 130), 8, 16, 32), most), 1
        )

    def build(self, shows_all: bool) -> bytes:
        height, width = (
            self.between(24 if self.streams else 1, 48),
            self.pick(1, self.between(1, 8), self.between(1, 32)),
        )
        tensor = self.start(1, height, width, self.channels(MAX_ELEMENTS // (height * width)))
        inner = []
        for _ in range(self.between(3, 7)):
            tensor = self.pick(*self.steps())(tensor)
            inner.append(tensor)
        shown = inner if shows_all else [inner[-1], self.pick(*inner)][: self.between(0, 2)]
        return self.finish(*dict.fromkeys([*shown, *self.some_head(tensor)]))

    def steps(self) -> list[Callable[[Ref], Ref]]:
        return [
            *[self.some_convolution] * 5,
            *[self.some_depthwise] * 3,
            *[self.some_pool] * 2,
            self.some_dense,
            self.some_residual,
            self.some_broadcast,
            self.some_activation,
            self.some_branches,
            self.some_padding,
            self.some_slice,
            self.some_shuffle,
        ]

    def some_window(self, source: Ref, dilates: bool = True) -> tuple[Pair, Pair, Pair, str]:
        padding = self.pick("VALID", "SAME")
        sizes, strides, dilations = [], [], []
        for axis, length in enumerate(source.shape[1:3]):
            size, dilation = (
                self.pick(1, 1, 2, 3, 3, 3, 4, 5, self.between(1, 11)),
                self.pick(1, 1, 1, 2, 3) if dilates else 1,
            )
            if padding == "VALID":
                size = min(size, (length - 1) // dilation + 1)
            sizes.append(1 if self.streams and axis == 0 and padding == "SAME" else size)
            strides.append(self.pick(1, 1, 1, 1, 2, 2, 3))
            dilations.append(dilation)
        return (sizes[0], sizes[1]), (strides[0], strides[1]), (dilations[0], dilations[1]), padding

    def some_convolution(self, source: Ref) -> Ref:
        size, stride, dilation, padding = self.some_window(source)
        most = min(
            MAX_MACS // (math.prod(source.shape) * math.prod(size)),
            MAX_ELEMENTS // math.prod(source.shape[:3]),
        )
        return self.convolution(
            source, self.channels(most), size, stride, dilation, padding, self.pick(*ACTIVATIONS)
        )

    def some_depthwise(self, source: Ref) -> Ref:
        multiplier = self.pick(1, 1, 2, 3) if source.shape[3] < 16 else 1
        return self.depthwise(source, multiplier, *self.some_window(source), self.pick(*ACTIVATIONS))

    def some_pool(self, source: Ref) -> Ref:
        size, stride, _, padding = self.some_window(source, dilates=False)
        name = self.pick("MAX_POOL_2D", "AVERAGE_POOL_2D")
        return self.pool(name, source, size, stride, padding, self.pick("NONE", "NONE", "NONE", "RELU6"))

    def some_dense(self, source: Ref) -> Ref:
        return self.dense(
            source, self.channels(MAX_ELEMENTS // math.prod(source.shape[:3])), self.pick(*ACTIVATIONS)
        )

    def some_residual(self, source: Ref) -> Ref:
        taps = min(self.between(1, 3), source.shape[1])
        branch = self.depthwise(source, 1, (taps, 1), activation=self.pick(*ACTIVATIONS))
        first = self.between(0, taps - 1)
        shortcut = self.slice(source, slice(None), slice(first, first + branch.shape[1]))
        return self.arithmetic(
            self.pick("ADD", "ADD", "SUB", "MUL"), branch, shortcut, self.pick(*ACTIVATIONS)
        )

    def some_broadcast(self, source: Ref) -> Ref:
        if self.pick(True, False):
            other = self.reduce("MEAN", source, self.pick([1, 2], [2], [3]), keeps=True)
        else:
            other = self.operand(self.pick((), source.shape[3:], (source.shape[2], 1)), source.scale * 0.8)
        first, second = self.pick((source, other), (other, source))
        return self.arithmetic(self.pick("ADD", "SUB", "MUL"), first, second, self.pick(*ACTIVATIONS))

    def some_activation(self, source: Ref) -> Ref:
        name = self.pick(
            "RELU", "RELU6", "RELU_N1_TO_1", "LEAKY_RELU", "LOGISTIC", "TANH", "SOFTMAX", "QUANTIZE"
        )
        if name == "RELU_N1_TO_1" and self.dtype == "int16":  # LiteRT has no such kernel
            name = "RELU"
        if name != "QUANTIZE":
            return self.activation(name, source)
        other = "uint8" if self.dtype == "int8" else "int16"
        return (
            source
            if self.is_float
            else self.convert(self.convert(source, self.pick("float32", "int8", other)), self.dtype)
        )

    def some_branches(self, source: Ref) -> Ref:
        if math.prod(source.shape) > MAX_ELEMENTS // 2:
            return source
        other = self.pool("MAX_POOL_2D", source, (1, 3), (1, 1), "SAME")
        return self.concatenate([source, other], self.pick(1, 2, 3, -1))

    def some_padding(self, source: Ref) -> Ref:
        rows, columns, channels = ((self.between(0, 2), self.between(0, 2)) for _ in range(3))
        amounts = [(0, 0), (0, 0) if self.streams else rows, columns, self.pick(channels, (0, 0), (0, 0))]
        return self.pad(source, amounts)

    def some_slice(self, source: Ref) -> Ref:
        def some_range(length: int) -> slice:
            cut = slice(
                self.between(0, length // 4), length - self.between(0, length // 4), self.pick(1, 1, 2)
            )
            return self.pick(slice(None), slice(None), cut, cut, slice(None, None, -1))  # type: ignore[no-any-return]

        return self.slice(source, slice(None), *map(some_range, source.shape[1:]))

    def some_shuffle(self, source: Ref) -> Ref:
        _, height, width, channels = source.shape
        if self.pick(True, False) and width * channels <= 260:
            return self.reshape(source, 1, height, 1, -1)
        # Turning time into another axis leaves the rest to a stream's head, where padding is allowed.
        orders = [
            order for order in ((0, 1, 3, 2), (0, 2, 1, 3), (0, 3, 1, 2)) if source.shape[order[3]] <= 130
        ]
        return self.transpose(source, self.pick(*orders or [(0, 2, 1, 3)]))

    def some_head(self, source: Ref) -> list[Ref]:
        if self.pick(True, False):
            source = self.reduce(
                self.pick("MEAN", "REDUCE_MAX"), source, self.pick([1, 2], [1], [2], [1, 3], [-1])
            )
        flat = self.reshape(source, 1, -1)
        logits = self.dense(flat, self.channels(200_000 // flat.shape[1]))
        return [logits, self.activation("SOFTMAX", logits)]
