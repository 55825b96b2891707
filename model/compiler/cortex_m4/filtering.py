"""Ways to get two or three outputs of a short filter from fewer products (Winograd's minimal filtering).

A scheme combines neighbouring inputs, and neighbouring taps, into phases, and multiplies the two
phase by phase. Everything is integer and linear, so the results are exactly the convolution's.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from model.compiler.graph import Axis

MAX_PAIRED_TAPS = 5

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
    def busy_outputs(self) -> range:
        """Those with phases of their own, of which each has as many."""
        return range(0, self.outputs, 1 if all(self.own) else 2)

    @cached_property
    def span(self) -> int:
        """The neighbouring inputs that its phases combine."""
        return 1 + max(max(inputs) for inputs, _ in self.phases)

    @property
    def phases(self) -> list[Phase]:
        return [*self.shared, *(phase for phases in self.own for phase in phases)]


PLAIN = Scheme(1, shared=(), own=((({0: 1}, {0: 1}),),))
# Four products for six.
THREE_TAPS = Scheme(
    3,
    shared=(({1: 1, 2: 1}, {0: 1, 2: 1, 1: 1}), ({2: 1, 1: -1}, {0: 1, 2: 1, 1: -1})),
    own=((({0: 1, 2: -1}, {0: 1}),), (({3: 1, 1: -1}, {2: 1}),)),
    halves=(1, -1),
)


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
    if axis.stride == 1 and axis.size == 3:
        yield THREE_TAPS
    if axis.stride == 1 and axis.size in (2, 4):
        yield in_threes(axis.size)
    if axis.size % (2 * axis.stride) == 0 and 2 * axis.stride <= MAX_PAIRED_TAPS:
        yield paired(2 * axis.stride, axis.stride)
    elif axis.stride < axis.size <= MAX_PAIRED_TAPS:
        yield paired(axis.size, axis.stride)
