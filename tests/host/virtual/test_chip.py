"""The virtual board stops on what would fail on silicon. Each case is the real firmware with one mistake."""

import shutil
import signal

import pytest

from host.build import firmware
from host.build.firmware import FIRMWARE, Image, link_image
from host.build.generated import protocol_files
from host.build.toolchain import Toolchain
from host.device.board import Board
from host.link.port import LinkLost
from host.targets.boards import DISCOVERY, NUCLEO
from host.virtual.chip import Chip
from host.virtual.peripheral import SiliconFault

PROGRAM = """
#include "drivers.h"
#include "registers.h"
__attribute__((used)) static int dive(volatile int n) { return n < 0 ? 0 : dive(n + 1) * 3 + n; }
__attribute__((used)) static int32_t ring[64];
int main(void) {
    board_init();
    board_send((const uint8_t *)"hello", 5);
    board_flush();
    %s;
    for (;;) board_sleep(1);
}
"""
MICROPHONE = "board_microphone_start(ring, 64)"


@pytest.fixture
def start(tmp_path, monkeypatch):
    def build_and_start(statement="", edit=None, board=DISCOVERY):
        copy = shutil.copytree(FIRMWARE / "boards", tmp_path / "firmware/boards")
        monkeypatch.setattr(firmware, "FIRMWARE", copy.parent)
        monkeypatch.setattr(firmware, "CHIP", copy / "stm32l496")
        if edit:
            name, right, wrong = edit
            file = next(path for path in (copy / name, copy / "stm32l496" / name) if path.exists())
            assert right in file.read_text()
            file.write_text(file.read_text().replace(right, wrong))
        for name, text in (protocol_files() | {"main.c": PROGRAM % statement}).items():
            (tmp_path / name).write_text(text)
        image = link_image([tmp_path / "main.c"], Image(tmp_path, board), Toolchain.ZIG)
        chip = Chip(image.bin.read_bytes(), board)
        chip.console.receive(b"hi")
        return chip

    return build_and_start


@pytest.mark.parametrize("board", [DISCOVERY, NUCLEO], ids=lambda board: board.name)
def test_the_drivers_as_they_are_run_at_80_mhz_and_talk(start, board):
    chip = start("board_set_led(true)", board=board)
    assert (chip.rcc.core_hz, bytes(chip.wire.to_host), chip.led_lit) == (80_000_000, b"hello", True)


@pytest.mark.parametrize(
    ("edit", "board", "message"),
    [
        (
            ("uart.c", "enable_clock(console->clock_enable, console->clock_bit);", ""),
            DISCOVERY,
            "USART2 was used with its clock off",
        ),
        (("disco_l496ag.c", "{'D', 6}", "{'A', 3}"), DISCOVERY, "USART2_RX is wired to PD6"),
        (("disco_l496ag.c", "function = 7", "function = 8"), DISCOVERY, "needs alternate function 7 on PA2"),
        (("disco_l496ag.c", "request = 2", "request = 3"), DISCOVERY, "request 3 is selected"),
        (
            ("disco_l496ag.c", "rx_channel = 6", "rx_channel = 5"),
            DISCOVERY,
            "DMA1 channel 6, which is not running",
        ),
        (
            ("board.c", "WAIT_STATES = 4", "WAIT_STATES = 3"),
            DISCOVERY,
            "flash has 3 wait states, and needs 4",
        ),
        (("board.c", "PLL_N = 20", "PLL_N = 18"), DISCOVERY, "baud mismatch: USART2 runs at 1037"),
        (("gpio.c", "PWR->CR2 |= PWR_CR2_IOSV;", ""), NUCLEO, "PG7 has no power, because VDDIO2"),
        (("uart.c", "? 256 : 1", "? 16 : 1"), NUCLEO, "baud mismatch: LPUART1"),
        (("startup.c", "SCB_CPACR |= SCB_CPACR_FPU;", ""), DISCOVERY, "the FPU was left off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_in_the_drivers_is_named(start, edit, board, message):
    with pytest.raises(SiliconFault, match=message):
        start(edit=edit, board=board)


@pytest.mark.parametrize(
    ("statement", "edit", "message"),
    [
        ("board_set_led(dive(0))", None, "the stack overflowed"),
        ("*(reg *)store_start = 1", None, "while flash was locked"),
        ("board_flash_write(8, 1); board_flash_write(8, 2)", None, "without being erased"),
        ("*(reg *)image_start = 1", None, "flash that holds the program"),
        (MICROPHONE, ("microphone.c", "gpio_make_output(power, true);", ""), "the microphone has no power"),
        (MICROPHONE, ("microphone.c", "DIVIDER = 24", "DIVIDER = 20"), "sampled at 19196 Hz"),
    ],
    ids=lambda value: value if isinstance(value, str) and "(" not in value else "",
)
def test_a_mistake_in_a_program_is_named(start, statement, edit, message):
    with pytest.raises(SiliconFault, match=message):
        start(statement, edit)


def test_a_fault_resets_the_board_and_is_reported_with_its_address(open_board, tones):
    board = open_board(tones)
    assert board.reset_cause == "power"
    board.link.port.chip.raise_fault()
    board.reconnect()
    assert board.reset_cause == "fault"
    assert 0x0800_0000 < board.identity.fault_address < 0x0801_0000
    board.link.port.chip.press_reset()
    board.reconnect()
    assert (board.reset_cause, board.identity.fault_address) == ("pin", 0)


def test_a_hang_is_ended_by_the_watchdog(open_board, tones):
    port = open_board(tones).link.port
    board = Board(port, tones)
    port.chip.hang_s = 1
    port.chip.console.read_isr = lambda: 0  # the UART never finishes sending
    with pytest.raises(LinkLost, match="was reset"):
        board.stream().finish()
    board.reconnect()
    assert board.reset_cause == "watchdog"


def test_ctrl_c_while_the_core_runs_stops_the_program_and_leaves_the_board_whole(open_board, tones):
    board = open_board(tones)
    read_isr, finished = board.link.port.chip.console.read_isr, []

    def pressed():
        signal.raise_signal(signal.SIGINT)
        finished.append(True)
        return read_isr()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    board.link.port.chip.console.read_isr = pressed
    try:
        with pytest.raises(KeyboardInterrupt):
            board.stream()
    finally:
        signal.signal(signal.SIGINT, previous)
    board.link.port.chip.console.read_isr = read_isr
    assert finished
    assert board.stream().finish()[-1].last
