"""Counts the instructions that Unicorn runs, for a core whose timing is not modelled."""

import ctypes
from functools import cache
from pathlib import Path

import unicorn
from unicorn.unicorn_py3.unicorn import uclib

from host.build.toolchain import load_library
from host.targets.chips import FLASH_ADDRESS


class _Counter(ctypes.Structure):
    _fields_ = (
        ("executed", ctypes.c_uint64),
        ("code", ctypes.c_char_p),
        *((name, ctypes.c_uint32) for name in ("start", "nbytes", "is_thumb")),
    )


class InstructionCounter:
    """Stands in for a `CycleCounter`, with one cycle for each instruction."""

    def __init__(self, cpu: unicorn.Uc, flash_image: bytes, is_thumb: bool) -> None:
        self._counter = _Counter(0, flash_image, FLASH_ADDRESS, len(flash_image), is_thumb)
        # Unicorn's own hook_add would call through Python. The range from 1 to 0 means everywhere.
        handle, everywhere = ctypes.c_size_t(), (ctypes.c_uint64(1), ctypes.c_uint64(0))
        hook = unicorn.UC_HOOK_BLOCK, _hook().count_block, ctypes.byref(self._counter)
        if status := uclib.uc_hook_add(cpu._uch, ctypes.byref(handle), *hook, *everywhere):
            raise unicorn.UcError(status)
        # The hook points into this object for as long as the processor lives.
        vars(cpu)["instruction_counter"] = self

    @property
    def cycles(self) -> int:
        return int(self._counter.executed)

    def count_in_full(self) -> None:
        """The count is never rough."""


@cache
def _hook() -> ctypes.CDLL:
    return load_library(Path(__file__).with_suffix(".c"))
