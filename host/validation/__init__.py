"""Measuring a compiled network, and checking it against its reference."""
