"""LiteRT's integer arithmetic, for working out tables and bounds at compile time."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from model.compiler.graph import Array

INT32_MAX = 2**31 - 1


def round_away(values: ArrayLike) -> Array:
    """Round to the nearest integer, and halves away from zero."""
    values = np.asarray(values, np.float64)
    halves = np.trunc(2 * values.clip(-(2.0**61), 2.0**61))
    return np.asarray(halves - np.trunc(halves / 2), np.int64)


def high_product(a: ArrayLike, b: ArrayLike, bits: int = 31) -> Array:
    """a·b / 2^bits, with halves rounded up."""
    return np.asarray((np.asarray(a, np.int64) * np.asarray(b, np.int64) + (1 << bits >> 1)) >> bits)


def shift_right(values: ArrayLike, bits: ArrayLike) -> Array:
    """values / 2^bits, with halves rounded away from zero."""
    values, bits = np.asarray(values, np.int64), np.asarray(bits, np.int64)
    return np.asarray(np.sign(values) * ((np.abs(values) + ((1 << bits) >> 1)) >> bits))


def exp_of_negative(values: Array, fraction_bits: int, bits: int = 31) -> Array:
    """To a fraction of `bits`, as LiteRT does it: a series around −1/8, then a factor for each higher bit."""

    def times(a: ArrayLike, b: ArrayLike) -> Array:
        return high_product(a, b, bits)

    def fixed(value: float) -> int:
        return round(value * (1 << bits))

    quarter, almost_one = 1 << (fraction_bits - 2), 2**bits - 1
    within_quarter = (values & (quarter - 1)) - quarter
    x = (within_quarter << (bits - fraction_bits)) + fixed(1 / 8)
    square = times(x, x)
    higher = shift_right(times(square, square), 2) + times(square, x)
    series = x + shift_right(times(higher, fixed(1 / 3)) + square, 1)
    result = np.minimum(fixed(math.exp(-1 / 8)) + times(fixed(math.exp(-1 / 8)), series), almost_one)
    for power in range(-2, 5):
        has_bit = (within_quarter - values) & (1 << (fraction_bits + power))
        result = np.where(has_bit, times(result, fixed(math.exp(-(2.0**power)))), result)
    return np.asarray(np.where(values == 0, almost_one, result))


def reciprocal(halves: Array, bits: int = 31) -> Array:
    """1 / x with two integer bits, for fractions x in [1/2, 1): three Newton steps from 48/17 − 32/17 · x."""
    one = 1 << (bits - 2)
    result = round(48 / 17 * one) + high_product(halves, round(-32 / 17 * one), bits)
    for _ in range(3):
        result = result + 4 * high_product(result, one - high_product(halves, result, bits), bits)
    return np.asarray(result)


def inverse_square_root(value: int) -> "Multiplier":
    """For a value under 2^29: five Newton steps in Q3.28, on the value raised by pairs of bits."""
    if value <= 1:
        return Multiplier(np.array(INT32_MAX), np.array(0))
    pairs = (29 - value.bit_length()) // 2
    half, x = shift_right(value << 2 * pairs >> 1, 1), np.array(1 << 28)
    for _ in range(5):
        cube = high_product(high_product(x, x), x) << 6
        x = (high_product(3 << 27, x) - high_product(half, cube)) << 3
    mantissa = high_product(x, round(math.sqrt(0.5) * 2**31))
    return Multiplier(mantissa << max(pairs - 11, 0), np.array(min(pairs - 11, 0)))


@dataclass(frozen=True)
class Multiplier:
    """Real factors as mantissa · 2^(exponent − 31), with the mantissa in [2^30, 2^31) or zero."""

    mantissa: Array
    exponent: Array

    @classmethod
    def of(cls, factors: ArrayLike) -> Self:
        fraction, exponent = np.frexp(np.asarray(factors, np.float64))
        mantissa = round_away(fraction * 2**31)
        carried = mantissa == 2**31
        mantissa, exponent = mantissa >> carried, exponent.astype(np.int64) + carried
        if np.any(exponent > 30):
            raise ValueError("its scales differ by more than 2^30")
        vanishes = exponent < -31
        return cls(np.where(vanishes, 0, mantissa), np.where(vanishes, 0, exponent))

    @property
    def short_mantissa(self) -> Array:
        """Rounded to 15 bits, as LiteRT has it for sums of 64 bits."""
        return np.asarray(np.minimum((self.mantissa + (1 << 15)) >> 16, 2**15 - 1))

    def apply(self, values: ArrayLike) -> Array:
        """Scale with two roundings: of the product, then of the shift."""
        raised = np.asarray(values, np.int64) << np.maximum(self.exponent, 0)
        return shift_right(high_product(raised, self.mantissa), np.maximum(-self.exponent, 0))

    def apply_rounding_once(self, values: ArrayLike) -> Array:
        bits = 31 - self.exponent
        return np.asarray((np.asarray(values, np.int64) * self.mantissa + (1 << (bits - 1))) >> bits)

    def fields(self) -> dict[str, int]:
        return {"mantissa": int(self.mantissa), "exponent": int(self.exponent)}
