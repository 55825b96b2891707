"""Small DFTs, as formulas. They turn anticlockwise, which changes no power and needs no negation."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from model.compiler.spectrum.formulas import Real


class Point(NamedTuple):
    re: Real
    im: Real

    def times(self, other: "Point") -> "Point":
        return Point(self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re)

    def times_conjugate(self, other: "Point") -> "Point":
        return Point(self.re * other.re + self.im * other.im, self.im * other.re - self.re * other.im)

    def turned(self, turns: float) -> "Point":
        """Rotated by less than a quarter of a turn."""
        if not turns:
            return self
        block, angle = self.re.block, 2 * math.pi * turns
        cos, sin = block.constant(math.cos(angle)), block.constant(math.sin(angle))
        if cos is sin:
            return Point((self.re - self.im) * cos, (self.re + self.im) * cos)
        return self.times(Point(cos, sin))

    def power(self) -> Real:
        return self.re * self.re + self.im * self.im


def complex_dft(points: Sequence[Point]) -> list[Point]:
    size = len(points)
    if size == 1:
        return list(points)
    low, high = [], []
    for k, (even, odd) in enumerate(zip(complex_dft(points[::2]), complex_dft(points[1::2]), strict=True)):
        odd = odd.turned(k / size % 0.25)
        if k / size < 0.25:
            low.append(Point(even.re + odd.re, even.im + odd.im))
            high.append(Point(even.re - odd.re, even.im - odd.im))
        else:  # The rest of the rotation is a quarter turn, which only swaps the parts.
            low.append(Point(even.re - odd.im, even.im + odd.re))
            high.append(Point(even.re + odd.im, even.im - odd.re))
    return low + high


def real_dft(values: Sequence[Real]) -> tuple[Real, list[Point], Real]:
    """Bin 0, the bins above it, and the bin at half the size. The first and the last are real."""
    size = len(values)
    if size == 2:
        return values[0] + values[1], [], values[0] - values[1]
    even_first, evens, even_last = real_dft(values[::2])
    odd_first, odds, odd_last = real_dft(values[1::2])
    low, mirrored = [], []
    for k, (even, odd) in enumerate(zip(evens, odds, strict=True), start=1):
        odd = odd.turned(k / size)
        low.append(Point(even.re + odd.re, even.im + odd.im))
        mirrored.append(Point(even.re - odd.re, odd.im - even.im))
    return even_first + odd_first, [*low, Point(even_last, odd_last), *mirrored[::-1]], even_first - odd_first
