"""Estimates the cycles that code takes on an STM32L4, while Unicorn runs it.

Instruction timings are those of the Cortex-M4 technical reference manual. `cycles.c` adds pipeline
refills, unaligned accesses, and the flash's wait states, prefetcher and two caches. Bus contention and
FPU result latency are left out, so a board is somewhat slower.
"""

import ctypes
import re
from functools import cache
from pathlib import Path

import capstone
import unicorn
from unicorn import arm_const
from unicorn.unicorn_py3.unicorn import uclib

from host.build.cache import cached
from host.build.toolchain import LIBRARY_SUFFIX, build_library
from host.targets.boards import FLASH_ADDRESS, FLASH_BYTES

HOOKS = Path(__file__).with_suffix(".c")

# A division takes 2 to 12 cycles, by its operands.
FIXED_CYCLES = (
    (re.compile("ldrd|strd|vn?ml[as]|vfn?m[as]"), 3),
    (re.compile("vdiv|vsqrt"), 14),
    (re.compile("[su]div"), 7),
    (re.compile("tb[bh]"), 2),
)
MOVES_A_LIST = re.compile("v?(ldm|stm|push|pop)")
IF_THEN = re.compile("it[te]*")
REGISTER = re.compile(r"\b(?:r\d+|s[blp]|[fi]p|lr|pc)\b")

_Price = ctypes.CFUNCTYPE(None, ctypes.c_uint32, ctypes.c_uint32)


class _Settings(ctypes.Structure):
    _fields_ = (
        ("cycles", ctypes.c_uint64),
        ("price", _Price),
        ("read_register", ctypes.c_void_p),
        ("write_register", ctypes.c_void_p),
        ("status_register", ctypes.c_int32),
        ("execution_register", ctypes.c_int32),
        ("wait_states", ctypes.c_int32),
        ("cycles_at", ctypes.POINTER(ctypes.c_uint8)),
        ("size_at", ctypes.POINTER(ctypes.c_uint8)),
    )


def instruction_cycles(mnemonic: str, operands: str, just_loaded: str | None, after_short: bool) -> int:
    """With no wait states. `just_loaded` is the register that the instruction before loaded, if it did."""
    for pattern, cycles in FIXED_CYCLES:
        if pattern.match(mnemonic):
            return cycles
    if MOVES_A_LIST.match(mnemonic):
        listed = operands.partition("{")[2]
        return 1 + (listed.count(",") + 1) * (2 if listed.startswith("d") else 1)
    address = REGISTER.findall(operands.partition("[")[2])
    if mnemonic.startswith(("vldr", "vstr")) and operands.startswith("d"):
        return 3
    if mnemonic.startswith(("ldr", "vldr")):
        return 1 if just_loaded and just_loaded not in address else 2
    if mnemonic.startswith("str"):
        return 2 if len(address) > 1 and not just_loaded else 1
    if mnemonic.startswith("vstr") or (mnemonic.startswith("vmov") and operands.count(",") > 1):
        return 2
    return 0 if after_short and IF_THEN.fullmatch(mnemonic) else 1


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
        settings.wait_states = wait_states
        settings.cycles_at, settings.size_at = ((ctypes.c_uint8 * (FLASH_BYTES // 2))() for _ in range(2))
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
        just_loaded, after_short = None, False
        for at, length, mnemonic, operands in self._disassembler.disasm_lite(code, address):
            halfword = (at - FLASH_ADDRESS) // 2
            self._settings.cycles_at[halfword] = instruction_cycles(
                mnemonic, operands, just_loaded, after_short
            )
            self._settings.size_at[halfword] = length
            loads = mnemonic.startswith(("ldr", "vldr")) and not mnemonic.startswith("ldrd")
            just_loaded, after_short = operands.partition(",")[0] if loads else None, length == 2


@cache
def _hooks() -> ctypes.CDLL:
    folder = cached("cycles", [HOOKS], lambda work: build_library([HOOKS], work / "cycles"))
    return ctypes.CDLL(str(folder / f"cycles{LIBRARY_SUFFIX}"))
