"""From sums to int8 outputs, in as few instructions as give LiteRT's result.

For a sum that is not negative, rounding the product and then the shift equals one floor:

    ⌊(sum · mantissa + 2^30 + 2^(30 + s)) / 2^(31 + s)⌋,   s = −exponent

Raising each channel's sum by a power of two gives all channels the same final shift. Then MLA adds
the bias and raises, SMMLA multiplies and adds the rounding and the zero point, and SSAT shifts and
saturates. Negative sums round the other way at a tie; that costs two more instructions unless a
ReLU discards them, or one where the channels need no raising.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from model.compiler.cortex_m4.assembler import Pointer, Unsuited
from model.compiler.cortex_m4.block import Block, Value
from model.compiler.fixed_point import INT32_MAX, Multiplier, round_away
from model.compiler.graph import Array
from model.compiler.operators.convolution import Weighted
from model.compiler.operators.window import Windowed

# The product takes 30 bits, which leaves 30 for a zero point of 8 bits above the shift.
MAX_SHARED_SHIFT = 22
MAX_SHIFT = 30

Constants = Callable[[str], Value]


@dataclass(frozen=True)
class Rescale:
    columns: dict[str, Array]
    """The constants that `emit` needs, each with a value for every channel."""
    shared_shift: int | None
    zero: int
    bits: int = 8
    """Of the output."""
    rounds_product: bool = False
    """Whether SMMLAR makes LiteRT's first rounding, as it can where all channels have one exponent."""

    @classmethod
    def of(
        cls,
        factor: Multiplier,
        bias: Array | int,
        reach: Array | int,
        zero: int,
        low: float,
        rounds_once: bool = False,
    ) -> Self:
        """`bias` turns a kernel's raw sum into the true one, whose magnitude is at most `reach`."""
        mantissa, exponent = np.atleast_1d(factor.mantissa), np.atleast_1d(factor.exponent)
        own_shift = np.maximum(-exponent, 0) + 1
        for shared in (int(own_shift.max()), None):
            shift = own_shift if shared is None else np.full_like(own_shift, shared)
            raised = shift + exponent + 1
            if shift.max() <= (MAX_SHARED_SHIFT if shared else MAX_SHIFT) and np.all(
                reach * 2.0**raised < 2**31
            ):
                break
        else:
            raise Unsuited
        first_rounding = (1 << (shift - own_shift)) * (exponent < 0) * (not rounds_once)
        columns = {
            "gain": 1 << raised,
            "bias": bias << raised,
            "mantissa": mantissa,
            "addend": (1 << (shift - 1)) + first_rounding + (zero << shared if shared else 0),
        }
        if low < zero and shared and np.all(first_rounding == 1):
            addend = columns["addend"] >> 1
            columns |= {"gain": columns["gain"] >> 1, "bias": columns["bias"] >> 1, "addend": addend}
            return cls(columns, shared - 1, zero, rounds_product=True)
        if low < zero and first_rounding.any():
            columns["tie"] = 2 * first_rounding
        if not shared:
            columns["shift"] = shift
        return cls(columns, shared, zero)

    @classmethod
    def of_layer(cls, layer: Weighted, excess: int = 0, input_offset: int = 0) -> Self:
        """For raw sums of weight · (stored input + `input_offset`), plus `excess`."""
        bias = layer.raw_bias(input_offset) - excess
        reach = np.abs(layer.sum_limits()).max(axis=0)
        factor = _like_doubles(layer.factors, reach) if layer.rounds_once else layer.multiplier
        rescale = cls.of(factor, bias, reach, layer.output.zero_point, layer.low, layer.rounds_once)
        return replace(rescale, bits=8 * layer.output.dtype.itemsize)

    def after_gain(self) -> Self:
        """For a kernel that multiplies by the gain and adds the bias itself."""
        return replace(
            self, columns={name: column for name, column in self.columns.items() if name != "gain"}
        )

    @property
    def instructions(self) -> int:
        """For each output, its store included."""
        ties = self.rounds_product + 2 * ("tie" in self.columns or "fall" in self.columns)
        return 3 + ("gain" in self.columns) + ties + 2 * ("shift" in self.columns)

    @property
    def rounds_ties(self) -> bool:
        return self.rounds_product or "tie" in self.columns

    @property
    def varying(self) -> list[str]:
        return [name for name, column in self.columns.items() if np.ptp(column)]

    @property
    def record_bytes(self) -> int:
        return 4 * len(self.varying)

    def records(self) -> Array:
        """For each channel, as bytes, the constants that differ between channels."""
        table = np.array([self.columns[name] for name in self.varying]).reshape(
            -1, len(self.columns["mantissa"])
        )
        return np.ascontiguousarray(table.T).astype("<i4").view(np.int8)

    def constants(self, block: Block, pointer: Pointer | None = None, offset: int = 0) -> Constants:
        """Those of the channel whose record lies at this address."""
        varying = self.varying

        def constant(name: str) -> Value:
            if name not in varying:
                return block.constant(self.columns[name][0])
            assert pointer is not None
            return block.load(pointer, offset + 4 * varying.index(name))

        return constant

    def emit(self, block: Block, sums: Sequence[Value], constant: Constants) -> list[Value]:
        """Rescale sums of one channel. It goes stage by stage, so that few constants are live at once."""

        def multiplied(value: Value) -> Value:
            if "addend" not in self.columns:
                return block.op("smmul", value, constant("mantissa"))
            if self.rounds_product:
                addend = block.op("add", constant("addend"), value, "asr #31")
                return block.op("smmlar", value, constant("mantissa"), addend)
            if "tie" not in self.columns:
                return block.op("smmla", value, constant("mantissa"), constant("addend"))
            tie = block.op("and", constant("tie"), value, "asr #31")
            return block.op("smmla", value, constant("mantissa"), block.op("sub", constant("addend"), tie))

        if "gain" in self.columns:
            sums = [block.op("mla", value, constant("gain"), constant("bias")) for value in sums]
        products = [multiplied(value) for value in sums]
        if "fall" in self.columns:
            products = [
                block.subtract_if_less(value, constant("middle"), constant("fall")) for value in products
            ]
        if self.shared_shift:
            return [block.op("ssat", self.bits, value, f"asr #{self.shared_shift}") for value in products]
        steps = [block.op("asr", value, constant("shift")) for value in products]
        return [block.op("ssat", self.bits, block.op("add", value, self.zero)) for value in steps]


def rounds_negative_ties(layer: Windowed) -> bool:
    """Whether its rescaling is likely to take the two more instructions, for estimates."""
    return isinstance(layer, Weighted) and layer.low < layer.output.zero_point and not layer.rounds_once


def _like_doubles(factors: Array, reach: Array) -> Multiplier:
    """Mantissas for which one integer rounding gives what LiteRT's product of doubles rounds to.

    Both rise with the sum, so it is enough that they agree on either side of each of the output's steps.
    """
    distinct, channels = np.unique(factors, return_inverse=True)
    limits = np.zeros(len(distinct), np.int64)
    np.maximum.at(limits, channels, reach)
    nearest = Multiplier.of(distinct)
    with np.errstate(divide="ignore"):
        edges = np.floor((np.arange(-256, 256) + 0.5)[:, None] / distinct)
    sums = np.concatenate([edges + offset for offset in (-1, 0, 1, 2)]).clip(-limits, limits).astype(np.int64)
    expected, mantissa = round_away(sums * distinct).clip(-255, 255), nearest.mantissa
    for nudge in (1, -1, 2, -2, 0):
        results = Multiplier(mantissa, nearest.exponent).apply_rounding_once(sums).clip(-255, 255)
        wrong = (results != expected).any(axis=0)
        if not wrong.any():
            return Multiplier(mantissa[channels], nearest.exponent[channels])
        mantissa = np.where(wrong, (nearest.mantissa + nudge).clip(max=INT32_MAX), mantissa)
    raise Unsuited
