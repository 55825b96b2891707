"""Whether a board will keep up with the model in its image, by the emulator's estimate."""

import logging
from pathlib import Path

import numpy as np

from host.build.cache import cached
from host.build.firmware import Image
from host.device.board import Board
from host.link.messages import seconds_per_frame
from host.link.protocol import MICROPHONE_HZ
from host.virtual.port import VirtualPort
from host.virtual.timed_port import MARGIN
from model.bundle import Bundle
from model.errors import EarmarkError

log = logging.getLogger(__name__)

CAPTURE_MS = 176
"""How long the microphone's samples can wait unread: its ring, less the margin in capture.c."""
_STEPS = 2


def warn_if_too_slow(image: Image, bundle: Bundle) -> None:
    settings, board = bundle.settings, image.board
    try:
        busy_s = MARGIN * _step_cycles(image, bundle) / board.chip.clock_hz
    except EarmarkError as error:  # a firmware of the user's own may do what the emulator cannot
        log.warning(f"Cannot estimate whether the board keeps up with {bundle.name}. {error.message}")
        return
    step_s = settings.step_frames * seconds_per_frame(settings)
    hears_alone = board.has_microphone and settings.front_end.sample_rate == MICROPHONE_HZ
    if busy_s > step_s:
        limit = f"one is due every {step_s * 1000:.0f} ms"
    elif hears_alone and busy_s > CAPTURE_MS / 1000:
        limit = f"its microphone can wait {CAPTURE_MS} ms"
    else:
        return
    log.warning(
        f"{bundle.name} is too slow for the {board.title}, which will miss live sound: a step may take "
        f"{busy_s * 1000:.0f} ms, and {limit}. Files are still heard whole."
    )


def _step_cycles(image: Image, bundle: Bundle) -> int:
    """Of loud noise, in which the network never rests."""

    def measure(folder: Path) -> None:
        front_end = bundle.settings.front_end
        count = front_end.fft_size + (_STEPS * bundle.settings.step_frames - 1) * front_end.hop
        noise = np.random.default_rng(0).normal(0, 0.1, count).astype(np.float32)
        port = VirtualPort(image)
        stream = Board(port, bundle).stream()
        port.chip.estimate_cycles()  # only now, since priming the network is most of the work
        raw = front_end.sample_rate == MICROPHONE_HZ
        decisions = stream.hear_samples(noise) if raw else stream.hear(bundle.front_end().feed(noise))
        (folder / "cycles").write_text(str(max(decision.cycles or 0 for decision in decisions)))

    return int((cached("pace", [image.bin], measure) / "cycles").read_text())
