"""Running any network on a board, on raw tensors."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from host.build.firmware import build_validator
from host.build.network import Network
from host.device.connect import VIRTUAL, open_port, resolve_port
from host.flashing.flash import detect_board, flash
from host.link import messages
from host.link.link import Link
from host.link.protocol import Message
from model.compiler import Compiled


def run_network(
    compiled: Compiled, inputs: Sequence[NDArray[Any]], port: str
) -> list[tuple[list[NDArray[Any]], int | None]]:
    """Each input's outputs and cycles. A real board is flashed for this, and stays so; its store is kept."""
    name = resolve_port(port, allow_virtual=False)
    image = build_validator(Network.of(compiled), detect_board(name))
    if name != VIRTUAL:
        flash(image, name)
    results = []
    with closing(Link(open_port(name, lambda: image, estimate_cycles=True))) as link:
        link.hello()
        link.speed_up()
        for values in inputs:
            parts = messages.tensor_payloads(values.reshape(1, -1), link.port.payload_bytes)
            cycles, _ = messages.read_result(link.exchange((Message.RUN, part) for part in parts)[-1].payload)
            outputs = [
                np.frombuffer(
                    link.read_chunks(Message.READ_OUTPUT, index.to_bytes(4, "little")), tensor.dtype
                ).reshape(tensor.shape)
                for index, tensor in enumerate(compiled.outputs)
            ]
            results.append((outputs, cycles))
    return results
