"""What the whole firmware costs on the virtual board: estimated cycles, memory and delay."""

from typing import Annotated

import numpy as np
import typer

from host.build.firmware import build_firmware
from host.build.toolchain import Toolchain
from host.cli.console import run_reporting_errors
from host.device.board import Board
from host.link import framing, messages
from host.link.port import BITS_PER_BYTE
from host.link.protocol import BASE_BAUD, FAST_BAUDS, MICROPHONE_HZ, Message
from host.link.serial_port import SerialPort
from host.listening.microphone import BLOCK_S
from host.listening.sample import synthesise
from host.virtual.microphone import Room
from host.virtual.port import VirtualPort
from model.bundle import Bundle

LISTENED_S = 4


def listening_alone(port: VirtualPort, level: float) -> float:
    """Cycles a second."""
    chip = port.chip
    noise = np.random.default_rng(0).normal(0, level, 3 * LISTENED_S * MICROPHONE_HZ)
    chip.room = Room([noise.astype(np.float32)])
    chip.wait(LISTENED_S)
    before = chip.cycles
    chip.wait(LISTENED_S)
    return (chip.cycles - before) / LISTENED_S


def slowest_answer(port: VirtualPort, bundle: Bundle) -> tuple[int, int]:
    """The most bytes on the wire and cycles, from a frame being sent to the end of its reply."""
    link, settings = Board(port, bundle).link, bundle.settings
    frames = bundle.front_end().feed(synthesise(settings.front_end.sample_rate))
    rows = np.column_stack([frames.level_db, frames.values]).astype("<f4")
    link.request(Message.START)
    wire_bytes = cycles = 0
    for payload in messages.row_payloads(rows, 1, SerialPort.payload_bytes):
        before = port.chip.cycles
        reply = link.request(Message.FRAMES, payload)
        cycles = max(cycles, port.chip.cycles - before)
        wire_bytes = max(
            wire_bytes, len(framing.encode(reply._replace(payload=payload)) + framing.encode(reply))
        )
    return wire_bytes, cycles


def main(model: Annotated[str | None, typer.Option()] = None, toolchain: Toolchain = Toolchain.ZIG) -> None:
    bundle = Bundle.load(model)
    image = build_firmware(bundle, toolchain=toolchain)
    port = VirtualPort(image, estimate_cycles=True)
    clock_hz, front_end = port.chip.rcc.core_hz, bundle.settings.front_end
    print("| Firmware, estimated | |\n|---|---|")
    for name, level in (("loud sound", 0.1), ("silence", 0.0)):
        cycles = listening_alone(port, level)
        load = f"{cycles / 1e6:.2f}M cycles a second, {cycles / clock_hz:.1%} of the core"
        print(f"| Listening alone to {name} | {load} |")

    wire_bytes, cycles = slowest_answer(port, bundle)
    for baud in (BASE_BAUD, FAST_BAUDS[0]):
        answer_s = wire_bytes * BITS_PER_BYTE / baud + cycles / clock_hz
        step_s = bundle.settings.step_frames / front_end.frames_per_second
        parts = f"{wire_bytes} bytes and {cycles / 1e6:.2f}M cycles"
        print(f"| Last frame to probabilities at {baud:,} baud | {answer_s * 1000:.0f} ms: {parts} |")
        longest_s = BLOCK_S + step_s + answer_s
        print(f"| PC's microphone to probabilities at {baud:,} baud | at most {longest_s * 1000:.0f} ms |")
    flash_bytes, ram_bytes = image.sizes()
    print(f"| Flash | {flash_bytes / 1024:.1f} KiB |")
    print(f"| RAM, with the whole stack | {ram_bytes / 1024:.1f} KiB |")
    print(f"| Deepest stack in this run | {port.chip.stack_bytes_used:,} bytes |")


if __name__ == "__main__":
    run_reporting_errors(lambda: typer.run(main))
