"""Seeded random graphs of the operators that a plain CNN lacks, among a few of those that it has."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from model.compiler.writer import Ref
from tools.graphs.generator import ACTIVATIONS, RandomGraph
from tools.graphs.layers import SPREAD, fused, slid
from tools.graphs.recurrent import Recurrent

Step = Callable[[Ref], Ref]


def rare_graph(seed: int, dtype: str = "int8", wildness: float = 0.1) -> bytes:
    """One of each. Odd seeds put other layers around them, for the passes to rewrite."""
    return RareGraph(seed, dtype, wildness, streams=False).tour(seed)


class RareGraph(RandomGraph, Recurrent):
    def tour(self, seed: int) -> bytes:
        """Each step gets a branch of its own, since a long chain would lose its signal."""
        source = self.start(1, self.between(2, 9), self.between(2, 7), self.pick(4, 6, 8, 12))
        outputs = []
        for step in self.rare_steps():
            before = self.pick(self.some_dense, self.some_depthwise, self.some_pool, self.some_residual)
            after = self.pick(self.some_broadcast, self.some_activation)
            outputs.append(after(step(before(source))) if seed % 2 else step(source))
        return self.finish(*dict.fromkeys(outputs))

    def channels(self, most: int = 130) -> int:
        return super().channels(min(most, 12))

    def rare_steps(self) -> list[Step]:
        functions = ["GELU", "EXP", "LOG", "RSQRT", "ABS"]
        pairs = ["MINIMUM", "MAXIMUM", "PRELU", "DIV"]
        steps: list[Step] = [
            self.some_groups,
            self.some_transposed,
            self.some_product,
            self.some_sum,
            self.some_split,
            self.some_stack,
            self.some_tiles,
            self.some_gather,
            self.some_blocks,
            self.some_mirror,
            partial(self.some_resize, "RESIZE_BILINEAR"),
            partial(self.some_resize, "RESIZE_NEAREST_NEIGHBOR"),
            self.some_delay,
            self.some_loop,
        ]
        # LiteRT has the rest only for some types.
        if self.dtype != "int16":
            functions += ["HARD_SWISH", "ELU", "SQRT", "NEG", "RELU_0_TO_1", *["SQUARE"] * self.is_float]
            pairs += ["SQUARED_DIFFERENCE"]
            steps += [self.some_selection, self.some_lstm, self.some_normalization, self.some_log_softmax]
        steps += [partial(self.function, name) for name in functions]
        steps += [partial(self.some_pair, name) for name in pairs]
        return steps if self.is_float else [*steps, self.through_float]

    def through_float(self, source: Ref) -> Ref:
        return self.convert(self.convert(source, "float32"), self.dtype)

    def positive(self, source: Ref) -> Ref:
        """At least an eighth of the usual spread."""
        least = np.full(1, 0.2 if self.is_float else 6 * self.fineness + min(source.zero_point, 100))
        floor = self.constant(least, self.dtype, source.scale, source.zero_point)
        if source.zero_point > 100 and not self.is_float:
            return self.positive(self.convert(source, self.dtype))
        return self.operator("MAXIMUM", [source, floor], self.like(source, source.shape))

    def function(self, name: str, source: Ref) -> Ref:
        source = self.positive(source) if name in ("LOG", "SQRT", "RSQRT") else source
        usual = max(source.scale * SPREAD * self.fineness, 1e-6)
        reach = {"EXP": math.exp(min(usual, 5)), "LOG": 2, "SQRT": usual**0.5, "RSQRT": usual**-0.5}
        output = self.result(
            source.shape, reach.get(name, usual) * self.random.uniform(0.7, 1) / SPREAD / self.fineness
        )
        if name == "HARD_SWISH" and output.scale * 64 < source.scale:
            output = self.like(source, source.shape)
        if name == "GELU":
            return self.operator(name, [source], output, "GeluOptions", approximate=self.pick(True, False))
        return self.operator(name, [source], output)

    def some_pair(self, name: str, source: Ref) -> Ref:
        shape = self.pick(source.shape[3:], source.shape[1:], (source.shape[2], 1))
        if name in ("MINIMUM", "MAXIMUM"):
            other = self.pick(
                self.pool("MAX_POOL_2D", source, (2, 2), (1, 1), "SAME"),
                self.reduce("REDUCE_MAX", source, [2], True),
            )
            return self.operator(name, [source, other], self.like(source, source.shape))
        if name == "PRELU":
            slopes = self.random.integers(-60, 128, shape)
            other = (
                self.constant(slopes / 128, "float32")
                if self.is_float
                else self.constant(slopes, "int8", 0.007)
            )
            return self.operator(name, [source, other], self.result(source.shape, source.scale * 0.8))
        if name == "DIV":
            other = self.positive(self.reduce("REDUCE_MAX", source, [self.pick(1, 3)], True))
            # With a coarser output, LiteRT shifts the smallest quotients by over 31 bits, and gets noise.
            output = self.tensor(source.shape, self.dtype, self.random.uniform(0.008, 0.015) / self.fineness)
            return self.operator(name, [source, other], output, "DivOptions")
        other = self.pick(self.operand(shape, source.scale * 0.8), self.reduce("MEAN", source, [3], True))
        scale = max(source.scale, other.scale) ** 2 * self.random.uniform(40, 200)
        return self.operator(name, [source, other], self.tensor(source.shape, self.dtype, scale, -128))

    def some_selection(self, source: Ref) -> Ref:
        other = self.pool("MAX_POOL_2D", source, (1, 2), (1, 1), "SAME")
        threshold = self.pick(other, self.operand(self.pick((), source.shape[3:]), source.scale))
        name = self.pick("GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
        condition = self.operator(name, [source, threshold], self.tensor(source.shape, "bool"))
        rectified = self.operator("RELU6", [self.pick(source, other)], self.like(source, source.shape))
        return self.operator(
            self.pick("SELECT", "SELECT_V2"), [condition, rectified, source], self.like(source, source.shape)
        )

    def some_groups(self, source: Ref) -> Ref:
        groups = self.pick(*(count for count in range(1, 13) if source.shape[3] % count == 0))
        return self.convolution(source, groups * self.between(1, 5), *self.some_window(source), groups=groups)

    def some_transposed(self, source: Ref) -> Ref:
        size, stride = ((self.between(1, most), self.between(1, most)) for most in (5, 3))
        padding, activation = self.pick("SAME", "VALID"), self.pick(*ACTIVATIONS)
        lengths = [
            self.pick(
                *(n for n in range(1, 60) if slid([n, n], (k, k), (s, s), (1, 1), padding)[0] == inputs)
            )
            for inputs, k, s in zip(source.shape[1:3], size, stride, strict=True)
        ]
        shape = (1, *lengths, self.channels())
        _, weights, bias, output = self._weighted(
            source, (shape[3], *size, source.shape[3]), 0, shape, activation
        )
        options = {"strideH": stride[0], "strideW": stride[1], "padding": getattr(schema.Padding, padding)}
        inputs = [self.constant(shape), weights, source, bias]
        return self.operator(
            "TRANSPOSE_CONV", inputs, output, "TransposeConvOptions", **options, **fused(activation)
        )

    def some_product(self, source: Ref) -> Ref:
        turns = self.pick(True, False), self.pick(True, False)
        rows, depth = source.shape[:1:-1] if turns[0] else source.shape[2:]
        if self.pick(True, False):
            second = source if turns[0] != turns[1] else self.transpose(source, (0, 1, 3, 2))
        else:
            shape = (*self.pick((), (source.shape[1],)), *(depth, self.channels())[:: -1 if turns[1] else 1])
            second = self.operand(shape, 0.01 / self.fineness, symmetric=self.pick(True, True, False))
        scale = source.scale * second.scale * SPREAD * self.fineness * math.sqrt(depth)
        output = self.result((*source.shape[:2], rows, second.shape[-2 if turns[1] else -1]), scale)
        return self.operator(
            "BATCH_MATMUL", [source, second], output, "BatchMatMulOptions", adjX=turns[0], adjY=turns[1]
        )

    def some_sum(self, source: Ref) -> Ref:
        return self.reduce("SUM", source, self.pick([1, 2], [1], [3], [1, 3]), keeps=True)

    def some_split(self, source: Ref) -> Ref:
        axis = self.between(1, 3)
        length, first = source.shape[axis], self.between(1, source.shape[axis] - 1)
        is_even = length == 1 or self.pick(True, False)
        count = self.pick(*(count for count in range(1, 5) if length % count == 0))
        lengths = [length // count] * count if is_even else [first, length - first]
        parts = [self.like(source, (*source.shape[:axis], n, *source.shape[axis + 1 :])) for n in lengths]
        if is_even:
            self.add_operator("SPLIT", [self.constant(axis), source], parts, "SplitOptions", numSplits=count)
        else:
            inputs = [source, self.constant([first, -1]), self.constant(axis - 4)]
            self.add_operator("SPLIT_V", inputs, parts, "SplitVOptions", numSplits=2)
        return self.concatenate(parts[::-1], axis)

    def some_stack(self, source: Ref) -> Ref:
        taken, put = self.between(1, 3), self.between(1, 3)
        count, rest = source.shape[taken], [*source.shape[:taken], *source.shape[taken + 1 :]]
        parts = [self.like(source, rest) for _ in range(count)]
        self.add_operator("UNPACK", [source], parts, "UnpackOptions", num=count, axis=taken)
        output = self.like(source, (*rest[:put], count, *rest[put:]))
        return self.operator("PACK", parts[::-1], output, "PackOptions", valuesCount=count, axis=put)

    def some_tiles(self, source: Ref) -> Ref:
        repeats = [1, *(self.between(1, 3) for _ in range(3))]
        if self.dtype == "int16" or self.pick(True, False):
            mean = self.reduce("REDUCE_MAX", source, [self.between(1, 3)], keeps=True)
            return self.operator(
                "BROADCAST_TO", [mean, self.constant(source.shape)], self.like(source, source.shape)
            )
        return self.operator(
            "TILE",
            [source, self.constant(repeats)],
            self.like(source, np.multiply(repeats, source.shape).tolist()),
        )

    def some_gather(self, source: Ref) -> Ref:
        axis = self.between(1, 3)
        turned = self.operator(
            "REVERSE_V2", [source, self.constant([self.between(1, 3)])], self.like(source, source.shape)
        )
        indices = self.random.integers(0, source.shape[axis], self.between(1, 9))
        output = self.like(source, np.empty(source.shape).take(indices, axis).shape)
        return self.operator("GATHER", [turned, self.constant(indices)], output, "GatherOptions", axis=axis)

    def some_blocks(self, source: Ref) -> Ref:
        if self.dtype == "int16":
            return source
        (_, rows, columns, _), deep = source.shape, self.dense(source, 8)
        wide = self.operator(
            "DEPTH_TO_SPACE",
            [deep],
            self.like(deep, (1, 2 * rows, 2 * columns, 2)),
            "DepthToSpaceOptions",
            blockSize=2,
        )
        turned = self.transpose(wide, (0, 2, 1, 3))
        return self.operator(
            "SPACE_TO_DEPTH",
            [turned],
            self.like(deep, (1, columns, rows, 8)),
            "SpaceToDepthOptions",
            blockSize=2,
        )

    def some_mirror(self, source: Ref) -> Ref:
        amounts = [[self.between(0, min(length - 1, 3)) for _ in range(2)] for length in source.shape]
        output = self.like(source, np.sum(amounts, axis=1) + source.shape)
        return self.operator(
            "MIRROR_PAD", [source, self.constant(amounts)], output, "MirrorPadOptions", mode=self.pick(0, 1)
        )

    def some_resize(self, name: str, source: Ref) -> Ref:
        size = [
            self.pick(2 * length, self.between(1, 24), self.between(1, 24)) for length in source.shape[1:3]
        ]
        corners, centres = self.pick((False, False), (True, False), (False, True))
        output, options = (
            self.like(source, (1, *size, source.shape[3])),
            f"{name.title().replace('_', '')}Options",
        )
        return self.operator(
            name,
            [source, self.constant(size)],
            output,
            options,
            alignCorners=corners,
            halfPixelCenters=centres,
        )

    def some_normalization(self, source: Ref) -> Ref:
        return self.operator(
            "L2_NORMALIZATION", [source], self.tensor(source.shape, self.dtype, 1 / 128), "L2NormOptions"
        )

    def some_log_softmax(self, source: Ref) -> Ref:
        return self.operator("LOG_SOFTMAX", [source], self.tensor(source.shape, self.dtype, 1 / 16, 127))

    def some_delay(self, source: Ref) -> Ref:
        return self.delay(source, self.between(1, 12), drops_first=self.pick(True, False))

    def some_lstm(self, source: Ref) -> Ref:
        sequence = self.reshape(source, 1, source.shape[1], -1)
        states = self.lstm(sequence, self.between(1, 21), self.between(9, 15), self.pick(0.0, 10.0, 0.7))
        return self.reshape(states, 1, source.shape[1], 1, -1)

    def some_loop(self, source: Ref) -> Ref:
        states = self.loop(self.reshape(source, source.shape[1], 1, -1), self.between(1, 9))
        return self.reshape(states, 1, source.shape[1], 1, -1)
