"""A few seconds of sound around each event, kept only if the user asks."""

import io
import logging
import os
import threading
import wave
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from host.serving.config import ClipsTable
from model.audio import Samples

_SLOWEST_VERDICT_S = 15.0
"""An event is dated from its sound's start, which for an alarm's rhythm lies two cycles back."""
_MOST_UNWRITTEN = 32

log = logging.getLogger(__name__)


class Clips:
    """A folder of WAV files, named by their events' keys. The oldest make way for new ones."""

    def __init__(self, folder: Path, settings: ClipsTable, saved: Callable[[int], None]) -> None:
        self.settings, self._folder, self._saved = settings, folder, saved
        self.trouble = ""
        self._lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1, "clips")
        self._room = threading.Semaphore(_MOST_UNWRITTEN)
        files = [file for file in folder.glob("*.wav") if file.stem.isdecimal()]
        self._sizes = {int(file.stem): file.stat().st_size for file in files}

    def __contains__(self, key: int) -> bool:
        return key in self._sizes

    def summary(self) -> dict[str, object]:
        sizes = list(self._sizes.values())
        return {"enabled": self.settings.enabled, "count": len(sizes), "bytes": sum(sizes)}

    def path(self, key: int) -> Path:
        return self._folder / f"{key}.wav"

    def keep(self, key: int, samples: Samples, rate: int) -> None:
        """Never waits for the disk."""
        if self._room.acquire(blocking=False):
            self._writer.submit(self._write, key, samples, rate)
        else:
            self._complain("the disk does not keep up")

    def delete(self, key: int) -> None:
        with self._lock:
            self._delete(key)

    def delete_before(self, key: float) -> None:
        with self._lock:
            for old in [old for old in self._sizes if old < key]:
                self._delete(old)

    def close(self) -> None:
        self._writer.shutdown()

    def _delete(self, key: int) -> None:
        self.path(key).unlink(missing_ok=True)
        self._sizes.pop(key, None)

    def _write(self, key: int, samples: Samples, rate: int) -> None:
        content, partial = _wav(samples, rate), self._folder / ".partial"
        try:
            with self._lock:
                room = self.settings.megabytes * 1e6 - len(content)
                if room < 0:
                    return self._complain("one is larger than clips.megabytes")
                while sum(self._sizes.values()) > room:
                    self._delete(min(self._sizes))
                self._folder.mkdir(0o700, exist_ok=True)
                with open(partial, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                    file.write(content)
                partial.replace(self.path(key))
                self._sizes[key] = len(content)
            self.trouble = ""
            self._saved(key)
        except OSError as error:
            with suppress(OSError):
                partial.unlink()
            self._complain(error.strerror or str(error))
        finally:
            self._room.release()

    def _complain(self, cause: str) -> None:
        trouble = f"Clips cannot be saved: {cause}."
        if trouble != self.trouble:
            log.warning(trouble)
        self.trouble = trouble


class _Wanted(NamedTuple):
    key: int
    start_s: float
    end_s: float


class Tape:
    """One source's latest sound, from which clips are cut. Times are those of its stream."""

    def __init__(self, clips: Clips, rate: int) -> None:
        self._clips, self._rate = clips, rate
        self._blocks: deque[tuple[float, Samples]] = deque()
        """Each with the time of its end."""
        self._wanted: list[_Wanted] = []

    def add(self, time_s: float, samples: Samples) -> None:
        self._blocks.append((time_s, samples))
        self.cut(time_s)
        needed_s = time_s - _SLOWEST_VERDICT_S - self._clips.settings.before_s
        needed_s = min([needed_s, *(wanted.start_s for wanted in self._wanted)])
        while self._blocks[0][0] < needed_s:
            self._blocks.popleft()

    def mark(self, key: int, start_s: float, now_s: float) -> None:
        """The clip goes on at least until `now_s`, so that it holds what set the event off."""
        settings = self._clips.settings
        self._wanted.append(_Wanted(key, start_s - settings.before_s, max(start_s + settings.after_s, now_s)))

    def cut(self, time_s: float = np.inf) -> None:
        """Save the clips that end by this time. When the sound stops, that is all, as far as they got."""
        for wanted in [wanted for wanted in self._wanted if wanted.end_s <= time_s]:
            self._wanted.remove(wanted)
            parts = []
            for end_s, block in self._blocks:
                first, last = (len(block) - round((end_s - at) * self._rate) for at in wanted[1:])
                parts.append(block[max(first, 0) : max(last, 0)])
            if any(map(len, parts)):
                self._clips.keep(wanted.key, np.concatenate(parts), self._rate)


def _wav(samples: Samples, rate: int) -> bytes:
    content = io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((1, 2, rate, len(samples), "NONE", ""))
        file.writeframes(np.clip(np.round(samples * 32768), -32768, 32767).astype("<i2").tobytes())
    return content.getvalue()
