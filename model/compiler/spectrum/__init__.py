"""Generates the Cortex-M4 assembly behind firmware/listener/frontend/spectrum.h."""
