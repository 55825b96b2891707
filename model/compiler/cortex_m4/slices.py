"""A sum that is too deep for a kernel's fields or its scratch space, taken in slices of the input channels.

Each slice is a call. All but the last leave 32-bit totals in RAM, which the next one adds to.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from model.compiler.graph import Array, Tensor

TOTAL_BYTES = 4


@dataclass(frozen=True)
class Slice:
    channels: range
    is_first: bool
    is_last: bool

    @property
    def is_whole(self) -> bool:
        return self.is_first and self.is_last

    def of_weights(self, weights: Array) -> Array:
        return weights[..., self.channels.start : self.channels.stop]

    def of_image(self, image: Tensor) -> Tensor:
        """The same view, from the slice's first channel on."""
        return replace(image, offset=image.offset + self.channels.start)


def even_slices(channels: int, count: int) -> list[Slice]:
    """At most `count`, of which only the last may be shorter."""
    depth = -(-channels // count)
    return [
        Slice(range(start, min(start + depth, channels)), start == 0, start + depth >= channels)
        for start in range(0, channels, depth)
    ]


def totals_of(slices: Sequence[Slice], count: int) -> list[Tensor]:
    """The further argument that the calls need for this many totals, if they need one."""
    return [Tensor.empty([count], np.int32)] * (len(slices) > 1)
