"""An emulated Cortex-M4 with no board around it, whose functions Python calls one at a time."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import unicorn
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection
from unicorn import arm_const

from host.build.toolchain import Arguments, Toolchain
from host.targets.chips import FLASH_ADDRESS, RAM_ADDRESS
from host.virtual.cycles import CycleCounter
from host.virtual.interrupt import deferred_interrupt

PAGE = 4096
STACK_START, STACK_BYTES = 0x10000000, 1 << 14
RETURN_ADDRESS = 0x00001000
STACK_PAINT = b"\xa5"
ARGUMENT_REGISTERS = tuple(getattr(arm_const, f"UC_ARM_REG_R{number}") for number in range(4))
CALLEE_SAVED = (
    *(getattr(arm_const, f"UC_ARM_REG_R{number}") for number in range(4, 12)),
    *(getattr(arm_const, f"UC_ARM_REG_S{number}") for number in range(16, 32)),
)
# There is room for any program. Whether one fits a real chip is checked elsewhere.
SECTIONS = f"""
SECTIONS {{
    . = {FLASH_ADDRESS:#x};
    .text : {{ *(.text*) }}
    .rodata : {{ *(.rodata*) }}
    . = {RAM_ADDRESS:#x};
    .data : {{ *(.data*) }}
    .bss : {{ *(.bss*) *(COMMON) }}
    /DISCARD/ : {{ *(.ARM.exidx*) }}
}}
"""


class BareCore:
    """Flash and RAM are no larger than the program needs, so that a stray access faults."""

    def __init__(self, path: Path, wait_states: int | None = None, rough: bool = False) -> None:
        """With `wait_states`, it estimates cycles: see `CycleCounter`."""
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
        self.static_bytes: int = max(at + len(data) for at, data in sections) - RAM_ADDRESS

        self.cpu = cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
        cpu.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
        for start, nbytes, access in (
            (FLASH_ADDRESS, self.flash_bytes, unicorn.UC_PROT_EXEC),
            (RAM_ADDRESS, self.static_bytes, unicorn.UC_PROT_WRITE),
            (STACK_START, STACK_BYTES, unicorn.UC_PROT_WRITE),
            (RETURN_ADDRESS, PAGE, unicorn.UC_PROT_EXEC),
        ):
            cpu.mem_map(start, -(-nbytes // PAGE) * PAGE, unicorn.UC_PROT_READ | access)
        for at, data in (*sections, (STACK_START, STACK_PAINT * STACK_BYTES)):
            self.write(at, data)
        image = self.read(FLASH_ADDRESS, self.flash_bytes)
        self.counter = None if wait_states is None else CycleCounter(cpu, image, wait_states, rough)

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
    ) -> Self:
        """Compile some sources, and keep what these symbols need. The first is a function."""
        with tempfile.TemporaryDirectory() as folder:
            script, elf = Path(folder, "bare.ld"), Path(folder, "bare.elf")
            script.write_text(f"ENTRY({symbols[0]})\nEXTERN({' '.join(symbols)}){SECTIONS}")
            return cls(
                toolchain.build(sources, script, elf, flags, hard_float=hard_float), wait_states, rough
            )

    @property
    def cycles(self) -> int:
        """Of all calls so far."""
        return self.counter.cycles if self.counter else 0

    @property
    def stack_bytes(self) -> int:
        """The most that any call has used."""
        return len(self.read(STACK_START, STACK_BYTES).lstrip(STACK_PAINT))

    def call(self, function: str, *arguments: int) -> int:
        kept = {register: register for register in CALLEE_SAVED}
        kept[arm_const.UC_ARM_REG_SP] = STACK_START + STACK_BYTES
        given = zip(ARGUMENT_REGISTERS, arguments, strict=False)
        for register, value in (*kept.items(), *given, (arm_const.UC_ARM_REG_LR, RETURN_ADDRESS | 1)):
            self.cpu.reg_write(register, value)
        with deferred_interrupt():
            self.cpu.emu_start(self.addresses[function] | 1, RETURN_ADDRESS)
        if any(self.cpu.reg_read(register) != value for register, value in kept.items()):
            raise RuntimeError(f"{function} broke the calling convention")
        return int(self.cpu.reg_read(arm_const.UC_ARM_REG_R0))

    def read(self, address: int, nbytes: int) -> bytes:
        return bytes(self.cpu.mem_read(address, nbytes))

    def write(self, address: int, data: bytes) -> None:
        self.cpu.mem_write(address, data)
