"""The weights of an int8 convolution, as portable/convolution.h reads them."""

import numpy as np

from model.compiler.graph import Array

RAISED, TILE = 128, 4


def in_tiles(weights: Array) -> Array:
    """Groups of channels × groups of inputs × TILE channels × TILE inputs, raised and padded with zeros."""
    rows = weights.reshape(len(weights), -1).astype(np.int16) + RAISED
    rows = np.pad(rows, [(0, -length % TILE) for length in rows.shape]).astype(np.uint8)
    return rows.reshape(len(rows) // TILE, TILE, -1, TILE).swapaxes(1, 2)
