"""An STM32L496 on its board: the core, its memories and the way time passes.

The core runs until it sleeps, and that takes no time. Time passes while the host waits, and while
flash is busy. Unicorn has no NVIC, so handlers run on a second core that shares the first one's memory.
"""

import ctypes
import random
import struct

import unicorn
from unicorn import arm_const

from host.targets.boards import BoardType
from host.targets.chips import FLASH_ADDRESS, RAM_ADDRESS, STM32L496
from host.virtual.clocks import BORRSTF, IWDGRSTF, PINRSTF, Power, Rcc
from host.virtual.dma import Dma
from host.virtual.flash import ERASED, STORE_ADDRESS, STORE_BYTES, Flash, StorePages
from host.virtual.gpio import PORTS, Gpio
from host.virtual.hang_guard import time_limit
from host.virtual.interrupt import deferred_interrupt
from host.virtual.microphone import Dfsdm, Room
from host.virtual.peripheral import Peripheral, stop
from host.virtual.system import Core, UniqueId, Watchdog
from host.virtual.uart import UARTS, Uart, Wire

BUS_REGIONS = ((0x1FFF_7000, 0x1000), (0x4000_0000, 0x1010_0000), (0xE000_0000, 0x10_0000))
HARD_FAULT, SYSTICK = 3, 15
EXCEPTION_FRAME_BYTES = 104  # with the FPU's registers
RAM_BYTES = STM32L496.ram_bytes
HANG_S = 20.0
"""Of the PC's processor time. The board's watchdog allows ten seconds, and the emulator is quicker."""
_MAX_RESETS = 8
_ENTRY_AND_EXIT_CYCLES = 24
_CODE_CACHE_BYTES = 32 << 20

# This calls the handler in r4 as many times as r5 says, where ST's boot ROM would be:
#   again: blx r4; subs r5, #1; bne again; wfi
_CALLER_ADDRESS, _CALLER = 0x1FFF_0000, struct.pack("<4H", 0x47A0, 0x3D01, 0xD1FC, 0xBF30)

# RAM holds anything at power-up.
_POWER_UP_RAM = random.Random(0).randbytes(RAM_BYTES)


class Chip:
    def __init__(
        self, image: bytes, board: BoardType, estimate_cycles: bool = False, store: StorePages | None = None
    ) -> None:
        self.board = board
        self.wire = Wire()
        self.room = Room()
        self.store = store or StorePages()
        self.button_pressed = False
        self.seconds = 0.0
        self.hang_s = HANG_S
        self.wake_every_s = 0.05
        """A real core wakes at every tick. Waking less often changes only how fast the emulation runs."""
        self._ram = ctypes.create_string_buffer(RAM_BYTES)
        self.cpu, self._handler_cpu = self._make_core(image), self._make_core(image)
        self._counters = []
        self._interrupts = 0
        self._bad_access = ""
        self._owed_ticks = 0.0
        if estimate_cycles:
            from host.virtual.cycles import CycleCounter

            self._counters = [
                CycleCounter(cpu, image, STM32L496.wait_states or 0) for cpu in (self.cpu, self._handler_cpu)
            ]
        self._blank_registers = self.cpu.context_save()
        self._reset_flag: int | None = None
        self.power_cycle()

    @property
    def cycles(self) -> int:
        """Estimated; always 0 unless the estimate was asked for."""
        executed = sum(counter.cycles for counter in self._counters)
        return executed and executed + self._interrupts * _ENTRY_AND_EXIT_CYCLES

    @property
    def led_lit(self) -> bool:
        return self.gpios[self.board.led.port].output(self.board.led.number) == self.board.led_active_high

    @property
    def stack_bytes_used(self) -> int:
        """The most so far. The stack lies at the bottom of RAM."""
        stack = self._ram.raw[: self._vector(0) - RAM_ADDRESS]
        changed = (offset for offset, byte in enumerate(stack) if byte != _POWER_UP_RAM[offset])
        return len(stack) - next(changed, len(stack)) // 4 * 4

    def power_cycle(self) -> None:
        self._ram.raw = _POWER_UP_RAM
        self._reset(1 << BORRSTF)
        self.run()

    def press_reset(self) -> None:
        self._reset(self.rcc.values["CSR"])
        self.run()

    def request_reset(self, flag: int) -> None:
        """Reset as soon as the core can be stopped. `flag` is the bit of RCC_CSR that says why."""
        self._reset_flag = flag
        self.cpu.emu_stop()

    def raise_fault(self) -> None:
        """Enter the hard fault handler, as a bus error at the present instruction would."""
        frame = self.cpu.reg_read(arm_const.UC_ARM_REG_SP) - EXCEPTION_FRAME_BYTES
        self.write_ram(frame + 24, struct.pack("<I", self.cpu.reg_read(arm_const.UC_ARM_REG_PC)))
        self.cpu.reg_write(arm_const.UC_ARM_REG_SP, frame)
        self.cpu.reg_write(arm_const.UC_ARM_REG_PC, self._vector(HARD_FAULT))
        self.run()

    def run(self) -> None:
        """Wake the core, and run until it sleeps again."""
        for _ in range(_MAX_RESETS):
            try:
                self._execute(self.cpu, self.cpu.reg_read(arm_const.UC_ARM_REG_PC))
            except TimeoutError:
                if not self.watchdog.running:
                    stop(f"the firmware hangs near {self.cpu.reg_read(arm_const.UC_ARM_REG_PC):#010x}")
                self._reset_flag = IWDGRSTF
            if self.watchdog.expired:
                self._reset_flag = IWDGRSTF
            if self._reset_flag is None:
                if not self.core.tick_hz:
                    stop("the core went to sleep with no interrupt to wake it")
                if not self.core.fpu_on:
                    stop("the FPU was left off, so the first float would fault")
                return
            self._reset(self.rcc.values["CSR"] | 1 << self._reset_flag)
        stop("the firmware keeps resetting")

    def wait(self, seconds: float) -> None:
        """Let time pass, or as much of it as goes by before the chip sends something."""
        until = self.seconds + seconds
        while self.seconds < until and not self.wire.to_host:
            self.pass_time(max(min(until - self.seconds, self.wake_every_s), 1 / self.core.tick_hz))
            self.run()

    def pass_time(self, seconds: float) -> None:
        """The clock ticks and the microphone is sampled, while the main loop stays where it is."""
        self.seconds += seconds
        self.dfsdm.pass_time(seconds)
        self._owed_ticks += seconds * self.core.tick_hz
        if ticks := int(self._owed_ticks):
            self._owed_ticks -= ticks
            self.interrupt(SYSTICK, ticks)

    def interrupt(self, number: int, times: int = 1) -> None:
        """Run a handler, on the stack of whatever the core is doing."""
        cpu, stack = self._handler_cpu, self.cpu.reg_read(arm_const.UC_ARM_REG_SP) - EXCEPTION_FRAME_BYTES
        cpu.reg_write(arm_const.UC_ARM_REG_SP, stack & ~7)
        cpu.reg_write(arm_const.UC_ARM_REG_R4, self._vector(number))
        cpu.reg_write(arm_const.UC_ARM_REG_R5, times)
        self._interrupts += times
        try:
            self._execute(cpu, _CALLER_ADDRESS)
        except TimeoutError:
            stop(f"the handler of exception {number} does not return")

    def write_ram(self, address: int, data: bytes) -> None:
        offset = address - RAM_ADDRESS
        if not 0 <= offset <= RAM_BYTES - len(data):
            stop(f"{len(data)} bytes were written to {address:#010x}, which is not RAM")
        ctypes.memmove(ctypes.byref(self._ram, offset), data, len(data))

    def _make_core(self, image: bytes) -> unicorn.Uc:
        cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
        cpu.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
        cpu.ctl_set_tcg_buffer_size(_CODE_CACHE_BYTES)
        code = unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC
        program_bytes = STM32L496.program_bytes
        cpu.mem_map(FLASH_ADDRESS, program_bytes, code)
        cpu.mem_write(FLASH_ADDRESS, image.ljust(program_bytes, ERASED))
        cpu.mem_map(_CALLER_ADDRESS, 0x1000, code)
        cpu.mem_write(_CALLER_ADDRESS, _CALLER)
        cpu.mem_map_ptr(RAM_ADDRESS, RAM_BYTES, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE, self._ram)
        cpu.mmio_map(STORE_ADDRESS, STORE_BYTES, self._read_store, None, self._write_store, None)
        for base, size in BUS_REGIONS:
            cpu.mmio_map(base, size, self._read_register, base, self._write_register, base)
        cpu.hook_add(unicorn.UC_HOOK_MEM_INVALID, self._explain_bad_access)
        return cpu

    def _reset(self, flags: int) -> None:
        """Peripherals start afresh; memories and the reset flags are kept."""
        self.rcc = rcc = Rcc(lambda: self.flash.wait_states)
        rcc.values["CSR"] = flags | 1 << PINRSTF
        self.power = Power(rcc)
        self.flash: Flash = Flash(rcc, self.store, self.interrupt, self.pass_time)
        self.core = Core(rcc, lambda: self.cycles, self.request_reset)
        self.watchdog = Watchdog(lambda: self.seconds)
        self.gpios = {
            port: Gpio(port, rcc, self.power, self.board.button, lambda: self.button_pressed)
            for port in PORTS
        }
        dmas = [
            Dma(index, rcc, self.cpu.mem_read, self.write_ram, lambda: self.console.pump())
            for index in (0, 1)
        ]
        self.dmas = {dma.name: dma for dma in dmas}
        self.dfsdm = Dfsdm(rcc, self.gpios, self.dmas, lambda: self.room, self.board.has_microphone)
        uarts = {name: Uart(name, self.board, self.wire, rcc, self.gpios, self.dmas) for name in UARTS}
        self.console: Uart = uarts[self.board.uart]
        single = (
            self.rcc,
            self.power,
            self.flash,
            self.core,
            self.watchdog,
            self.dfsdm,
            UniqueId("UID", 0x1FFF_7590),
        )
        self.registers: dict[int, tuple[Peripheral, str]] = {
            peripheral.address + offset: (peripheral, register)
            for peripheral in (*single, *self.gpios.values(), *self.dmas.values(), *uarts.values())
            for offset, register in peripheral.REGISTERS.items()
        }
        self._reset_flag = None
        self.cpu.context_restore(self._blank_registers)
        self.cpu.reg_write(arm_const.UC_ARM_REG_SP, self._vector(0))
        self.cpu.reg_write(arm_const.UC_ARM_REG_PC, self._vector(1))

    def _vector(self, number: int) -> int:
        table = self.core.values["VTOR"] or FLASH_ADDRESS
        address = int.from_bytes(self.cpu.mem_read(table + 4 * number, 4), "little")
        if number and not (address & 1 and FLASH_ADDRESS <= address < STORE_ADDRESS):
            stop(f"vector {number} holds {address:#010x}, which is not Thumb code in flash")
        return address

    def _execute(self, cpu: unicorn.Uc, address: int) -> None:
        try:
            with deferred_interrupt(), time_limit(cpu, self.hang_s):
                cpu.emu_start(address | 1, 0)
        except unicorn.UcError as error:
            stop(f"{self._bad_access or error}, near {cpu.reg_read(arm_const.UC_ARM_REG_PC):#010x}")

    def _register_at(self, address: int, size: int) -> tuple[Peripheral, str]:
        if size != 4 or address not in self.registers:
            stop(f"{address:#010x} was accessed as {size} bytes, and is no register that this board models")
        return self.registers[address]

    def _read_register(self, _cpu: unicorn.Uc, offset: int, size: int, base: int) -> int:
        peripheral, register = self._register_at(base + offset, size)
        return peripheral.read(register)

    def _write_register(self, _cpu: unicorn.Uc, offset: int, size: int, value: int, base: int) -> None:
        peripheral, register = self._register_at(base + offset, size)
        peripheral.write(register, value)

    def _read_store(self, _cpu: unicorn.Uc, offset: int, size: int, _data: None) -> int:
        return self.flash.load(offset, size)

    def _write_store(self, _cpu: unicorn.Uc, offset: int, size: int, value: int, _data: None) -> None:
        self.flash.program(offset, size, value)

    def _explain_bad_access(self, cpu: unicorn.Uc, access: int, address: int, *_: object) -> bool:
        """Unicorn then raises its own error, which would hide one raised here."""
        if min(address, cpu.reg_read(arm_const.UC_ARM_REG_SP)) < RAM_ADDRESS and address >= _CALLER_ADDRESS:
            self._bad_access = "the stack overflowed"
        elif access == unicorn.UC_MEM_WRITE_PROT:
            self._bad_access = f"{address:#010x} was written, which is flash that holds the program"
        else:
            self._bad_access = f"the firmware reached for {address:#010x}, where there is no such memory"
        return False
