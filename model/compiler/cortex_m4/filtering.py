"""Ways to get two or three outputs of a short filter from fewer products (Winograd's minimal filtering).

A scheme combines neighbouring inputs, and neighbouring taps, into phases, and multiplies the two
phase by phase. Everything is integer and linear, so the results are exactly the convolution's.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from model.compiler.graph import Axis

MAX_PAIRED_TAPS, MAX_TRIPLED_TAPS = 5, 10

# The sign that each input, or each tap, has in a sum. The first is positive.
Combination = Mapping[int, int]
Phase = tuple[Combination, Combination]


@dataclass(frozen=True, eq=False)
class Scheme:
    taps: int
    shared: tuple[Phase, ...]
    """The phases that go into every output."""
    own: tuple[tuple[Phase, ...], ...]
    """For each output, those that go into it alone."""
    halves: tuple[int, ...] = ()
    """Where m0 and m1 are the sums of the shared phases' two halves: the sign with which each output
    starts from (m0 ± m1) / 2. With none, they all start from m0 + m1."""

    @property
    def outputs(self) -> int:
        return len(self.own)

    @property
    def alike_outputs(self) -> list[range]:
        """The outputs in runs with the same number of phases of their own, which can share their code."""
        counts = [len(phases) for phases in self.own]
        runs = (
            [output for output, each in enumerate(counts) if each == count] for count in dict.fromkeys(counts)
        )
        return [range(run[0], run[-1] + 1, run[1] - run[0] if len(run) > 1 else 1) for run in runs]

    def first_phase(self, output: int) -> int:
        """Of its own."""
        return len(self.shared) + sum(map(len, self.own[:output]))

    @cached_property
    def span(self) -> int:
        """The neighbouring inputs that its phases combine."""
        return 1 + max(max(inputs) for inputs, _ in self.phases)

    @property
    def phases(self) -> list[Phase]:
        return [*self.shared, *(phase for phases in self.own for phase in phases)]


PLAIN = Scheme(1, shared=(), own=((({0: 1}, {0: 1}),),))


@cache
def in_twos(taps: int, stride: int) -> Scheme:
    """Two outputs for each three taps a stride apart, from four products for six. Other taps go plainly."""
    plus, minus, first, second = (list[Phase]() for _ in range(4))
    for start in (tap for tap in range(taps) if tap // stride % 3 == 0):
        a, b, c, d = range(start, start + 4 * stride, stride)
        if b >= taps:
            first.append(({a: 1}, {a: 1}))
            second.append(({b: 1}, {a: 1}))
            continue
        outer = {a: 1, c: 1} if c < taps else {a: 1}
        plus.append(({b: 1, c: 1}, outer | {b: 1}))
        minus.append(({c: 1, b: -1}, outer | {b: -1}))
        first.append(({a: 1, c: -1}, {a: 1}))
        second += [({d: 1, b: -1}, {c: 1})] * (c < taps)
    return Scheme(taps, (*plus, *minus), (tuple(first), tuple(second)), halves=(1, -1))


@cache
def paired(taps: int, stride: int) -> Scheme:
    """Two taps a stride apart share an input between two outputs: three products for four."""
    shared, first, second = list[Phase](), list[Phase](), list[Phase]()
    for tap in (tap for tap in range(taps) if tap // stride % 2 == 0):
        partner = tap + stride
        if partner < taps:
            shared.append(({partner: 1}, {tap: 1, partner: 1}))
            first.append(({tap: 1, partner: -1}, {tap: 1}))
            second.append(({partner + stride: 1, partner: -1}, {partner: 1}))
        else:
            first.append(({tap: 1}, {tap: 1}))
            second.append(({partner: 1}, {tap: 1}))
    return Scheme(taps, tuple(shared), (tuple(first), tuple(second)))


@cache
def in_threes(taps: int) -> Scheme:
    """Three outputs for each two taps, from four products for six. The middle one has none of its own."""
    pairs = [(tap, tap + 1) for tap in range(0, taps, 2)]
    shared = [({a + 1: 1, a + 2: sign}, {a: 1, b: sign}) for sign in (1, -1) for a, b in pairs]
    first = [({a: 1, a + 2: -1}, {a: 1}) for a, _ in pairs]
    last = [({a + 3: 1, a + 1: -1}, {b: 1}) for a, b in pairs]
    return Scheme(taps, tuple(shared), (tuple(first), (), tuple(last)), halves=(-1, 1, -1))


def schemes(axis: Axis) -> Iterator[Scheme]:
    """A filter longer than a scheme is a sum of filters of the scheme's length."""
    yield PLAIN
    if axis.dilation > 1:
        return
    if axis.stride <= 2 and 2 * axis.stride < axis.size <= MAX_TRIPLED_TAPS:
        yield in_twos(axis.size, axis.stride)
    if axis.stride == 1 and axis.size in (2, 4):
        yield in_threes(axis.size)
    if axis.size % (2 * axis.stride) == 0 and 2 * axis.stride <= MAX_PAIRED_TAPS:
        yield paired(2 * axis.stride, axis.stride)
    elif axis.stride < axis.size <= MAX_PAIRED_TAPS:
        yield paired(axis.size, axis.stride)
