"""Training a listener with independent outputs, on mixed scenes that a larger network has labelled."""
