"""Adding classes to a finished model: one dense layer on its last features, learnt without TensorFlow."""
