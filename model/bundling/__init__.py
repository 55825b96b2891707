"""Making a bundle of a network that was trained elsewhere."""
