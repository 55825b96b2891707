"""Gathers the openly licensed audio that the `home` model is trained on."""
