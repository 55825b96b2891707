"""The passes and the filters, joined into one assembly file."""

from typing import Any

from model.compiler.cortex_m4.assembler import Assembler, Unsuited
from model.compiler.spectrum import fft
from model.compiler.spectrum.triangles import write_filterbank
from model.frontend import Floats, FrontEndSettings

TABLE_SYMBOL = "spectrum_table"
BUFFER_SYMBOLS = ("spectrum_ping", "spectrum_pong")


def assembly_parts(settings: FrontEndSettings, filters: Floats) -> dict[str, Any]:
    """What the file's template needs. Raises Unsuited for a front end that must be left to spectrum.c."""
    if settings.fft_size > fft.LARGEST_SIZE:
        raise Unsuited
    asm = Assembler("earmark_spectrum_compute", arguments=2)
    table: list[int | str] = []
    samples, spectrum = asm.arguments
    asm.emit("ldr", fft.SOURCE, f"[sp, #{samples.slot}]")
    fft.point_to(asm, fft.TABLE, TABLE_SYMBOL)
    powers = fft.PowerSpectrum(asm, table, BUFFER_SYMBOLS).write(settings)
    asm.emit("ldr", fft.TARGET, f"[sp, #{spectrum.slot}]")
    write_filterbank(asm, table, powers, filters)
    return {
        "body": asm.routine(needs_fpu=True).body,
        "table_symbol": TABLE_SYMBOL,
        "table": [word if isinstance(word, str) else f"{word:#010x}" for word in table],
        "buffers": BUFFER_SYMBOLS,
        "buffer_bytes": fft.buffer_bytes(settings.fft_size),
    }
