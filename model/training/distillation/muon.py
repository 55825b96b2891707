"""Muon for convolutions. Keras's own hands every kernel of more than two axes to AdamW."""

from typing import Any

import keras
import tensorflow as tf

_MOMENTUM = 0.92
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
"""The quintic of Jordan and others (2024), which drives every singular value to about 1 in five rounds."""
_ADAM_SHARE = 0.2
"""Adam's rate, as a share of Muon's."""


def orthogonalise(matrix: Any, dtype: str) -> Any:
    tall = matrix.shape[0] > matrix.shape[1]
    x = tf.transpose(matrix) if tall else matrix
    x = tf.cast(x / (tf.norm(x) + 1e-12), dtype)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = tf.matmul(x, x, transpose_b=True)
        x = a * x + (b * gram + c * (gram @ gram)) @ x
    return tf.cast(tf.transpose(x) if tall else x, tf.float32)


class Muon(keras.optimizers.Adam):
    """A convolution's kernel keeps its norm, and moves by a share of it along its orthogonalised momentum.

    Batch normalisation makes that norm meaningless, so no weight decay is needed. Adam takes the rest.
    """

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if len(variable.shape) != 4:
            super().update_step(gradient, variable, learning_rate * _ADAM_SHARE)
            return
        momentum = self._momentums[self._get_variable_index(variable)]
        momentum.assign(_MOMENTUM * momentum + gradient)
        ahead = tf.reshape(gradient + _MOMENTUM * momentum, (-1, variable.shape[-1]))
        direction = tf.reshape(
            orthogonalise(ahead, keras.config.dtype_policy().compute_dtype), variable.shape
        )
        norm = tf.norm(variable)
        moved = variable - direction * (learning_rate * norm / (tf.norm(direction) + 1e-12))
        variable.assign(moved * (norm / tf.norm(moved)))
