"""Estimates the cycles that code takes on an STM32L4, while Unicorn runs it.

`Instruction` prices each one. `cycles.c` adds what shows only as the code runs: pipeline refills,
unaligned accesses, loads that turn from one memory to the other, and the flash's wait states, prefetcher
and two caches. Bus contention with DMA is left out.
"""

import ctypes
from functools import cache
from itertools import starmap
from pathlib import Path

import capstone
import unicorn
from unicorn import arm_const
from unicorn.unicorn_py3.unicorn import uclib

from host.build.toolchain import load_library
from host.targets.chips import FLASH_ADDRESS
from model.compiler.cortex_m4.timing import Instruction

HOOKS = Path(__file__).with_suffix(".c")

_Price = ctypes.CFUNCTYPE(None, ctypes.c_uint32, ctypes.c_uint32)


class _Settings(ctypes.Structure):
    _fields_ = (
        ("cycles", ctypes.c_uint64),
        ("price", _Price),
        ("read_register", ctypes.c_void_p),
        ("write_register", ctypes.c_void_p),
        ("status_register", ctypes.c_int32),
        ("execution_register", ctypes.c_int32),
        ("pc_register", ctypes.c_int32),
        ("wait_states", ctypes.c_int32),
        ("flash_bytes", ctypes.c_uint32),
        ("cycles_at", ctypes.POINTER(ctypes.c_uint8)),
        ("size_at", ctypes.POINTER(ctypes.c_uint8)),
        ("overlaps_at", ctypes.POINTER(ctypes.c_uint8)),
    )


class CycleCounter:
    """Counts from now on in `cpu`, whose flash at 0x08000000 holds `flash_image`."""

    def __init__(self, cpu: unicorn.Uc, flash_image: bytes, wait_states: int, rough: bool = False) -> None:
        """A `rough` count leaves out what accesses to data wait for. It is ten times quicker to take."""
        hooks = _hooks()
        self._cpu, self._image, self._rough = cpu, flash_image, True
        self._disassembler = capstone.Cs(
            capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS
        )
        self._state = ctypes.create_string_buffer(hooks.counter_size())
        self._settings = settings = _Settings.from_buffer(self._state)
        settings.price = _Price(self._price)
        settings.read_register = ctypes.cast(uclib.uc_reg_read, ctypes.c_void_p)
        settings.write_register = ctypes.cast(uclib.uc_reg_write, ctypes.c_void_p)
        settings.status_register, settings.execution_register = (
            arm_const.UC_ARM_REG_XPSR,
            arm_const.UC_ARM_REG_EPSR,
        )
        settings.pc_register, settings.wait_states = arm_const.UC_ARM_REG_PC, wait_states
        settings.flash_bytes = len(flash_image)
        settings.cycles_at, settings.size_at, settings.overlaps_at = (
            (ctypes.c_uint8 * (len(flash_image) // 2 + 1))() for _ in range(3)
        )
        self._add_hook(unicorn.UC_HOOK_BLOCK, hooks.counter_on_block)
        if not rough:
            self.count_in_full()
        # The hooks point into this object for as long as the processor lives.
        vars(cpu).setdefault("cycle_counters", []).append(self)

    @property
    def cycles(self) -> int:
        return int(self._settings.cycles)

    def count_in_full(self) -> None:
        if self._rough:
            self._add_hook(unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, _hooks().counter_on_access)
        self._rough = False

    def _add_hook(self, kind: int, hook: object) -> None:
        # Unicorn's own hook_add would call through Python. The range from 1 to 0 means everywhere.
        handle, everywhere = ctypes.c_size_t(), (ctypes.c_uint64(1), ctypes.c_uint64(0))
        if status := uclib.uc_hook_add(
            self._cpu._uch, ctypes.byref(handle), kind, hook, self._state, *everywhere
        ):
            raise unicorn.UcError(status)
        self._cpu.ctl_flush_tb()

    def _price(self, address: int, size: int) -> None:
        """Called for code that has not run before."""
        code = self._image[address - FLASH_ADDRESS : address - FLASH_ADDRESS + size]
        before, settings = Instruction.nothing(), self._settings
        for instruction in starmap(Instruction, self._disassembler.disasm_lite(code, address)):
            halfword = (instruction.address - FLASH_ADDRESS) // 2
            settings.cycles_at[halfword] = instruction.cycles(before)
            settings.size_at[halfword] = instruction.nbytes
            settings.overlaps_at[halfword] = instruction.overlaps(before)
            before = instruction


@cache
def _hooks() -> ctypes.CDLL:
    return load_library(HOOKS)
