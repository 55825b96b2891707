"""Memory over a simulated day of listening, with its events written as JSON Lines.

The firmware is built for the PC here, which hears a day in minutes where the emulator takes most of an hour.
"""

import os
from itertools import repeat

import numpy as np
import psutil
import typer

from host.build.firmware import build_for_pc
from host.device.board import Board
from host.device.pc_port import PcPort
from host.listening.ears import HostEar
from host.listening.sample import synthesise
from host.listening.session import Session
from host.outputs.events import EventWriter, Format
from model.bundle import Bundle

HOUR_S = 3600


def main(hours: int = 24, virtual: bool = False) -> None:
    bundle = Bundle.load("esc10")
    rate = bundle.settings.front_end.sample_rate
    board = Board.open("virtual", bundle) if virtual else Board(PcPort(build_for_pc(bundle)), bundle)
    blocks = (block for sample in repeat(synthesise(rate)) for block in np.array_split(sample, 16))
    memory: list[float] = []
    events = 0
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        writer = EventWriter(nowhere, Format.JSONL)
        session = Session(board, HostEar(board, blocks), until=lambda time_s: time_s >= hours * HOUR_S)
        session.subscribe(writer.add)
        for update in session.updates():
            for event in update.events:
                events = event.id
            if update.time >= (len(memory) + 1) * HOUR_S:
                memory.append(psutil.Process().memory_info().rss / 2**20)
    print(f"{events:,} events in {hours} hours.")
    print(f"Memory after the first hour: {memory[0]:.1f} MiB; after the last: {memory[-1]:.1f} MiB.")


if __name__ == "__main__":
    typer.run(main)
