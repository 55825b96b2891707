"""The compiler's back ends. They are named apart from it, so that `--help` need not import it."""

from typing import Literal, get_args

Backend = Literal["cortex-m4", "portable"]
"""Assembly for the cores that have the Cortex-M4's DSP instructions, or C99 for any."""
BACKENDS: tuple[Backend, ...] = get_args(Backend)
