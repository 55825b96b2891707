"""An emulated core with no board around it, whose functions Python calls one at a time."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import unicorn
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection
from unicorn import arm_const, riscv_const

from host.build.toolchain import Arguments, Toolchain
from host.targets.chips import FLASH_ADDRESS, RAM_ADDRESS
from host.targets.cores import CORTEX_M4, RISCV, THUMB, Core
from host.virtual.cycles import CycleCounter
from host.virtual.instructions import InstructionCounter
from host.virtual.interrupt import deferred_interrupt

PAGE = 4096
STACK_START, STACK_BYTES = 0x10000000, 1 << 14
RETURN_ADDRESS = 0x00001000
STACK_PAINT = b"\xa5"
# There is room for any program. Whether one fits a real chip is checked elsewhere.
SECTIONS = f"""
SECTIONS {{
    . = {FLASH_ADDRESS:#x};
    .text : {{ *(.text*) }}
    .rodata : {{ *(.rodata*) *(.srodata*) }}
    . = {RAM_ADDRESS:#x};
    .data : {{ *(.data*) *(.sdata*) }}
    .bss : {{ *(.bss*) *(.sbss*) *(COMMON) }}
    /DISCARD/ : {{ *(.ARM.exidx*) *(.eh_frame*) }}
}}
"""


@dataclass(frozen=True)
class Convention:
    """Of calls, by Unicorn's numbers for the registers. The first argument's also holds the result."""

    arguments: Sequence[int]
    callee_saved: Sequence[int]
    stack: int
    link: int
    code_bit: int
    """Set in the address of a function."""


def _arm(names: str) -> list[int]:
    return [getattr(arm_const, f"UC_ARM_REG_{name}") for name in names.split()]


def _riscv(names: str) -> list[int]:
    return [getattr(riscv_const, f"UC_RISCV_REG_{name}") for name in names.split()]


_FPU_SAVED = " ".join(f"S{number}" for number in range(16, 32))
CONVENTIONS = {
    THUMB: Convention(
        _arm("R0 R1 R2 R3"),
        _arm(f"R4 R5 R6 R7 R8 R9 R10 R11 {_FPU_SAVED}"),
        arm_const.UC_ARM_REG_SP,
        arm_const.UC_ARM_REG_LR,
        1,
    ),
    RISCV: Convention(
        _riscv("A0 A1 A2 A3"),
        _riscv("S0 S1 S2 S3 S4 S5 S6 S7 S8 S9 S10 S11"),
        riscv_const.UC_RISCV_REG_SP,
        riscv_const.UC_RISCV_REG_RA,
        0,
    ),
}


def _processor(core: Core) -> unicorn.Uc:
    """It faults on an instruction that the core lacks. With UC_MODE_MCLASS, any would be a Cortex-M33."""
    if core.architecture is RISCV:
        cpu = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
        cpu.ctl_set_cpu_model(getattr(riscv_const, f"UC_CPU_RISCV32_{core.unicorn_model}"))
    else:
        cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        cpu.ctl_set_cpu_model(getattr(arm_const, f"UC_CPU_ARM_{core.unicorn_model}"))
    return cpu


class BareCore:
    """Flash and RAM are no larger than the program needs, so that a stray access faults."""

    def __init__(
        self, path: Path, wait_states: int | None = None, rough: bool = False, core: Core = CORTEX_M4
    ) -> None:
        """With `wait_states`, it estimates a Cortex-M4's cycles. Without, each instruction is one."""
        with path.open("rb") as file:
            elf = ELFFile(file)
            tables = [table for table in elf.iter_sections() if isinstance(table, SymbolTableSection)]
            symbols = [symbol for table in tables for symbol in table.iter_symbols()]
            sections = [
                (s["sh_addr"], s.data()) for s in elf.iter_sections() if s["sh_flags"] & SH_FLAGS.SHF_ALLOC
            ]
        self.addresses: dict[str, int] = {symbol.name: symbol["st_value"] for symbol in symbols}
        self.symbol_bytes: dict[str, int] = {symbol.name: symbol["st_size"] for symbol in symbols}
        self.flash_bytes: int = (
            max(at + len(data) for at, data in sections if at < RAM_ADDRESS) - FLASH_ADDRESS
        )
        self.static_bytes: int = max(0, *(at + len(data) - RAM_ADDRESS for at, data in sections))

        self.cpu = cpu = _processor(core)
        self._convention = CONVENTIONS[core.architecture]
        for start, nbytes, access in (
            (FLASH_ADDRESS, self.flash_bytes, unicorn.UC_PROT_EXEC),
            (RAM_ADDRESS, self.static_bytes, unicorn.UC_PROT_WRITE),
            (STACK_START, STACK_BYTES, unicorn.UC_PROT_WRITE),
            (RETURN_ADDRESS, PAGE, unicorn.UC_PROT_EXEC),
        ):
            cpu.mem_map(start, (-(-nbytes // PAGE) or 1) * PAGE, unicorn.UC_PROT_READ | access)
        for at, data in (*sections, (STACK_START, STACK_PAINT * STACK_BYTES)):
            self.write(at, data)
        image = self.read(FLASH_ADDRESS, self.flash_bytes)
        self.counter = (
            InstructionCounter(cpu, image, core.architecture is THUMB)
            if wait_states is None
            else CycleCounter(cpu, image, wait_states, rough)
        )

    @classmethod
    def build(
        cls,
        sources: Sequence[Path],
        symbols: Sequence[str],
        toolchain: Toolchain = Toolchain.ZIG,
        flags: Arguments = (),
        hard_float: bool = True,
        wait_states: int | None = None,
        rough: bool = False,
        core: Core = CORTEX_M4,
    ) -> Self:
        """Compile some sources, and keep what these symbols need. The first is a function."""
        with tempfile.TemporaryDirectory() as folder:
            script, elf = Path(folder, "bare.ld"), Path(folder, "bare.elf")
            script.write_text(f"ENTRY({symbols[0]})\nEXTERN({' '.join(symbols)}){SECTIONS}")
            return cls(
                toolchain.build(sources, script, elf, flags, hard_float=hard_float, core=core),
                wait_states,
                rough,
                core,
            )

    @property
    def cycles(self) -> int:
        """Of all calls so far."""
        return self.counter.cycles

    @property
    def stack_bytes(self) -> int:
        """The most that any call has used."""
        return len(self.read(STACK_START, STACK_BYTES).lstrip(STACK_PAINT))

    def call(self, function: str, *arguments: int) -> int:
        convention = self._convention
        kept = {register: register for register in convention.callee_saved}
        kept[convention.stack] = STACK_START + STACK_BYTES
        given = zip(convention.arguments, arguments, strict=False)
        for register, value in (
            *kept.items(),
            *given,
            (convention.link, RETURN_ADDRESS | convention.code_bit),
        ):
            self.cpu.reg_write(register, value)
        with deferred_interrupt():
            self.cpu.emu_start(self.addresses[function] | convention.code_bit, RETURN_ADDRESS)
        if any(self.cpu.reg_read(register) != value for register, value in kept.items()):
            raise RuntimeError(f"{function} broke the calling convention")
        return int(self.cpu.reg_read(convention.arguments[0]))

    def read(self, address: int, nbytes: int) -> bytes:
        return bytes(self.cpu.mem_read(address, nbytes))

    def write(self, address: int, data: bytes) -> None:
        self.cpu.mem_write(address, data)
