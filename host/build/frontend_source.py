"""The chip's front end: its sources, and the files that are generated for a bundle."""

from contextlib import suppress

import numpy as np

from host.build.generated import render
from model.backends import Backend
from model.bundle import Bundle
from model.frontend import DC_BINS, LOWEST_LEVEL_DB, Floats

FRONTEND_SOURCES = (
    "listener/frontend/decimator.c",
    "listener/frontend/frontend.c",
    "listener/frontend/spectrum.c",
)
FRONTEND_ASSEMBLY = "earmark_spectrum_cortex_m4.S"
FULL_SCALE = 32768


def frontend_files(bundle: Bundle, backend: Backend) -> dict[str, str]:
    """The settings and tables, and for the Cortex-M4 the assembly."""
    # These bring the whole compiler, which a command whose firmware is in the cache need not wait for.
    from model.compiler.cortex_m4.assembler import Unsuited
    from model.compiler.spectrum.routine import assembly_parts

    settings = bundle.settings.front_end
    filters = bundle.filters / np.float32(settings.level_scale)
    constants = {
        "POWER_SCALE": settings.level_scale / FULL_SCALE**2,
        "LOWEST_LEVEL": 10 ** (LOWEST_LEVEL_DB / 10),
        "GAIN_RATE": settings.gain_rate,
        # Without gain control the gain stays 0, so this is the whole divisor.
        "QUIETEST": 10 ** (settings.quietest_db / 10) if settings.gain_s else 1.0,
        "FLOOR": 10 ** (settings.floor_db / 10),
    }
    assembly = {}
    if backend == "cortex-m4":
        with suppress(Unsuited):
            assembly = render([FRONTEND_ASSEMBLY], **assembly_parts(settings, filters))
    spans = [filter_span(weights) for weights in filters]
    half_turn = np.exp(-2j * np.pi * np.arange(settings.fft_size // 2) / settings.fft_size)
    return assembly | render(
        ("earmark_frontend_settings.h", "earmark_spectrum_tables.c"),
        settings=settings,
        constants=constants,
        dc_bins=DC_BINS,
        assembly=bool(assembly),
        taper=settings.taper().tolist(),
        twiddles=half_turn.view(np.float64).tolist(),
        spans=spans,
        weights=[weight for row, span in zip(filters, spans, strict=True) for weight in row[span]],
    )


def filter_span(weights: Floats) -> slice:
    """A filter's bins, from its first weight to its last. At least one, as C has no empty array."""
    bins = np.flatnonzero(weights).tolist() or [0]
    return slice(bins[0], bins[-1] + 1)
