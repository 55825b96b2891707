"""The PC's microphone, as mono blocks at the model's rate."""

import logging
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from host.listening.arriving import BACKLOG_S, STALLED_AFTER_S, TURN_S, Arriving
from model.audio import Converter, Samples
from model.errors import EarmarkError

log = logging.getLogger(__name__)

BLOCK_S = 0.02
MUTED_AFTER_S = 3.0
_RETRY_S = 0.5


class _Block(NamedTuple):
    samples: NDArray[np.int16]
    overflowed: bool
    captured_at: float


def _sounddevice() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise EarmarkError(
            "Cannot use a microphone, because PortAudio is missing.",
            "install it (on Debian and Ubuntu: apt install libportaudio2), or give a file or --sample.",
        ) from error
    return sounddevice


def microphone_name(device: str | int | None = None) -> str:
    """`device` is a number or part of a name; None is the system's default."""
    return str(_find(device)["name"])


def _find(device: str | int | None) -> Any:
    sounddevice = _sounddevice()
    inputs = [found for found in sounddevice.query_devices() if found["max_input_channels"]]
    if device is None:
        matches = [found for found in inputs if found["index"] == sounddevice.default.device[0]]
    elif str(device).isdecimal():
        matches = [found for found in inputs if found["index"] == int(device)]
    else:
        matches = [found for found in inputs if str(device).casefold() in found["name"].casefold()]
        matches = [found for found in matches if found["name"] == device] or matches
        # Windows lists each microphone once for each of its audio interfaces.
        matches = [found for found in matches if found["hostapi"] == matches[0]["hostapi"]]
    if len(matches) == 1:
        return matches[0]
    choices = ", ".join(f"{found['index']} ({found['name']})" for found in matches or inputs)
    hint = f"choose one with --device: {choices}." if choices else "plug one in, or give a file or --sample."
    if matches:
        raise EarmarkError(f"Several microphones are called {device}.", hint)
    raise EarmarkError(
        "Cannot find a microphone." if device is None else f"Cannot find the microphone {device}.", hint
    )


class _Capture:
    """An open microphone. A thread of its own reads it, so capture goes on while the board is busy."""

    def __init__(self, device: str | int | None, sample_rate: int) -> None:
        self._stream = _open_stream(device, sample_rate)
        self.rate = float(self._stream.samplerate)
        self.converter = Converter(self.rate, sample_rate)
        self.blocks: queue.Queue[_Block | None] = queue.Queue(round(BACKLOG_S / BLOCK_S))
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    def drop_backlog(self) -> None:
        with suppress(queue.Empty):
            for _ in range(self.blocks.qsize()):
                self.blocks.get_nowait()

    def close(self) -> bool:
        """False while the thread is still stuck inside PortAudio."""
        self._stopping.set()
        self.drop_backlog()
        self._thread.join(_RETRY_S)
        return not self._thread.is_alive()

    def _read(self) -> None:
        with suppress(_sounddevice().PortAudioError), self._stream:
            while not self._stopping.is_set():
                samples, overflowed = self._stream.read(round(BLOCK_S * self.rate))
                self.blocks.put(_Block(samples, overflowed, time.monotonic()))
        self.blocks.put(None)


def _open_stream(device: str | int | None, sample_rate: int) -> Any:
    """At the model's rate if the microphone allows it, and else at its own."""
    own, sounddevice = _find(device), _sounddevice()
    # Two channels where there are two, since either may be the live one.
    channels = min(2, own["max_input_channels"])
    for rate, count in (
        (sample_rate, channels),
        (own["default_samplerate"], channels),
        (own["default_samplerate"], own["max_input_channels"]),
    ):
        try:
            return sounddevice.InputStream(rate, device=own["index"], channels=count, dtype="int16")
        except sounddevice.PortAudioError as error:
            refusal = error
    raise EarmarkError(
        f"Cannot open the microphone {own['name']}: {refusal.args[0]}.",
        "close the program that is using it, or allow this terminal to use the microphone.",
    )


class Microphone(Arriving):
    """Iterate inside a `with`. Each block is all that has arrived, so a slow reader catches up."""

    title = "the microphone"

    def __init__(
        self, sample_rate: int, device: str | int | None = None, patient: bool = False, block_s: float = 0.0
    ) -> None:
        """If `patient`, it waits for a microphone that is unplugged, and gives empty blocks meanwhile."""
        self._sample_rate, self._device, self._patient = sample_rate, device, patient
        self._fewest_blocks = max(1, round(block_s / BLOCK_S))
        self._muted_s = self._stalled_s = 0.0

    def __enter__(self) -> Self:
        self._capture = _Capture(self._device, self._sample_rate)
        self._heard_until = time.monotonic()
        return self

    def __exit__(self, *_: object) -> None:
        self._capture.close()

    def skip_to_now(self) -> None:
        """Count what waits as lost, so that old sound does not pass for new."""
        self._capture.drop_backlog()
        now = time.monotonic()
        self.lost_s += now - self._heard_until
        self._heard_until = now

    def __iter__(self) -> Iterator[Samples]:
        while True:
            blocks = self._take_blocks() if self.present else None
            if blocks is None:
                self._try_again()
                self.skip_to_now()
            if not blocks:
                yield np.zeros(0, np.float32)
                continue
            gaps = [index for index, block in enumerate(blocks) if index and block.overflowed]
            for first, end in pairwise([0, *gaps, len(blocks)]):
                yield self._join(blocks[first:end])

    def _join(self, blocks: list[_Block]) -> Samples:
        """Only the first may follow a gap, so that `lost_s` tells when each sound was made."""
        capture = self._capture
        if blocks[0].overflowed:
            self.lost_s += max(BLOCK_S, blocks[0].captured_at - self._heard_until - BLOCK_S)
            capture.converter = Converter(capture.rate, self._sample_rate)  # the old one holds older sound
        self._heard_until = max(self._heard_until, blocks[-1].captured_at)
        pcm = np.concatenate([block.samples for block in blocks])
        was_muted_s = self._muted_s
        self._muted_s = 0.0 if pcm.any() else was_muted_s + len(pcm) / capture.rate
        if self._patient and was_muted_s < MUTED_AFTER_S <= self._muted_s:
            log.warning("The microphone gives pure silence. It may be muted, or closed to this terminal.")
        return capture.converter.feed(pcm.astype(np.float32) / 32768)

    def _take_blocks(self) -> list[_Block] | None:
        """None if the microphone has gone."""
        waiting = self._capture.blocks
        blocks: list[_Block] = []
        with suppress(queue.Empty):
            for _ in range(max(self._fewest_blocks, waiting.qsize())):
                if (block := waiting.get(timeout=TURN_S)) is None:
                    if not blocks:
                        return None
                    waiting.put(None)
                    break
                blocks.append(block)
        self._stalled_s = 0.0 if blocks else self._stalled_s + TURN_S
        return blocks if self._stalled_s < STALLED_AFTER_S else None

    def _try_again(self) -> None:
        closed, sounddevice = self._capture.close(), _sounddevice()
        if not self._patient:
            raise EarmarkError("The microphone stopped.", "check that it is plugged in.")
        if self.present:
            self.present = False
            log.warning("The microphone stopped. Waiting for it to come back.")
            return
        time.sleep(_RETRY_S)
        with suppress(EarmarkError, sounddevice.PortAudioError):
            if closed:  # PortAudio lists devices only as it starts, and has no public way to restart
                sounddevice._terminate()
                sounddevice._initialize()
            self._capture = _Capture(self._device, self._sample_rate)
            self.present, self._stalled_s = True, 0.0
            log.warning("The microphone is back.")
