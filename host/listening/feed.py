"""Sound from a pipe or a URL, which may be a recording or live, and may stall."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import NamedTuple, Self

import numpy as np

from host.link.protocol import HOST_TIMEOUT_MS
from host.listening.arriving import BACKLOG_S, STALLED_AFTER_S, TURN_S, Arriving
from model.audio import Samples, SourceLost
from model.errors import EarmarkError

log = logging.getLogger(__name__)

AHEAD_S = 30.0
"""How much sound is read ahead. A server that starts a live stream with its latest sound sends less."""
PROBE_S = 1.0
"""A source is live once it has given less than twice this much sound in this long, unless it has ended or got
that far ahead before."""
_SHORTEST_RETRY_S, _LONGEST_RETRY_S, _LONGEST_REFUSED_RETRY_S = 0.1, 1.0, 30.0
_RETRY_GROWTH = 1.05
"""So the wait for the next try adds at most a twentieth to a long outage."""
_RECORDING_STALLED_AFTER_S = 0.8 * HOST_TIMEOUT_MS / 1000
"""A slow disk should split no event, but the stream must end before the board drops it."""
_CLOCK_DRIFT = 0.01
_LONGEST_BLOCK_S = 1.0
_NOTHING = np.zeros(0, np.float32)


class _Piece(NamedTuple):
    samples: Samples
    arrived_at: float


class Feed(Arriving):
    """Iterate inside a `with`. A thread of its own reads the source, so a stall holds up nothing else."""

    def __init__(
        self,
        read: Callable[[], Generator[Samples, None, None]],
        title: str,
        sample_rate: int,
        reconnects: bool = False,
        surely_live: bool = False,
        block_s: float = 0.0,
        stalled_after_s: float = STALLED_AFTER_S,
        interrupted: Callable[[], bool] = lambda: False,
    ) -> None:
        """If it `reconnects` and is live, `read` is called again whenever it ends or fails."""
        self.title, self.live = title, surely_live
        self.failure: Exception | None = None
        """What ended the sound early."""
        self.has_end = False
        """Set it before the first sound, if the source says so. It is then a recording, however slow."""
        self._read, self._rate, self._block_s = read, sample_rate, block_s
        self._reconnects, self._stalled_after_s, self._interrupted = reconnects, stalled_after_s, interrupted
        self._changed = threading.Condition()
        self._waiting: deque[_Piece | EarmarkError] = deque()
        """An error stands for a break in the connection."""
        self._waiting_s = self._taken_s = 0.0
        self._ended = self._closed = False

    def __enter__(self) -> Self:
        """Waits for the first sound, and finds out whether it is live."""
        threading.Thread(target=self._keep_reading, daemon=True).start()
        with self._changed:
            while not (self._waiting or self._ended or self._interrupted()):
                self._changed.wait(TURN_S)
            if self.failure and not self._waiting:
                raise self.failure
            self._began = self._heard_until = time.monotonic()
            while not (self.live or self.has_end or self._interrupted()):
                before_s = self._waiting_s
                if self._changed.wait_for(lambda: self._ended or self._is_full(), PROBE_S):
                    break
                self.live = self._waiting_s - before_s < 2 * PROBE_S
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def __iter__(self) -> Iterator[Samples]:
        silent_s, last_trouble = 0.0, ""
        while self._waiting or not self._ended:
            if self._has_fallen_behind():
                self.skip_to_now()
            taken = self._take()
            silent_s = silent_s + TURN_S if taken is None else 0.0
            if isinstance(taken, _Piece):
                yield self._receive(taken)
                continue
            if self.present and (taken or silent_s >= self._patience_s):
                self.present = False
                cause = f" {taken.message}" if taken else ""
                log.warning("No sound comes from %s.%s Waiting for it to come back.", self.title, cause)
            elif taken and taken.message != last_trouble:
                log.warning("%s", taken.message)
            last_trouble = taken.message if taken else last_trouble
            if not self.present:
                # Not up to now: a decoder that has connected holds its first sound back for a while.
                self._lose_until(time.monotonic() - STALLED_AFTER_S)
            yield _NOTHING

    def skip_to_now(self) -> None:
        with self._changed:
            self._waiting.clear()
            self._waiting_s = 0.0
            self._changed.notify_all()
        self._lose_until(time.monotonic())

    @property
    def _patience_s(self) -> float:
        return max(self._stalled_after_s, 0 if self.live else _RECORDING_STALLED_AFTER_S)

    def _is_full(self) -> bool:
        return self._waiting_s >= AHEAD_S

    def _has_fallen_behind(self) -> bool:
        """A source that is ahead of the clock is only a slow recording, and can wait."""
        oldest, now = self._waiting[0] if self._waiting else None, time.monotonic()
        due_at = self._began + self._taken_s + self.lost_s
        return self.live and isinstance(oldest, _Piece) and now - max(oldest.arrived_at, due_at) > BACKLOG_S

    def _lose_until(self, moment: float) -> None:
        if self.live and moment > self._heard_until:
            self.lost_s += moment - self._heard_until
            self._heard_until = moment

    def _receive(self, piece: _Piece) -> Samples:
        seconds = len(piece.samples) / self._rate
        if not self.present:
            self.present = True
            self._lose_until(time.monotonic() - seconds - self._waiting_s)
            log.warning("Sound from %s is back.", self.title)
        self._taken_s += seconds
        # A piece that was held up is no newer for it.
        self._heard_until = min(self._heard_until + seconds * (1 + _CLOCK_DRIFT), piece.arrived_at)
        return piece.samples

    def _take(self) -> _Piece | EarmarkError | None:
        """The sound that has come, up to any break; or else the break."""
        waiting, enough_s = self._waiting, self._block_s if self.live and self.present else _LONGEST_BLOCK_S
        pieces: list[_Piece] = []
        with self._changed:
            self._changed.wait_for(lambda: self._ended or self._waiting_s > enough_s, TURN_S)
            if waiting and isinstance(waiting[0], EarmarkError):
                return waiting.popleft()
            taken_s = 0.0
            while waiting and isinstance(piece := waiting[0], _Piece) and taken_s < _LONGEST_BLOCK_S:
                pieces.append(piece)
                taken_s += len(piece.samples) / self._rate
                waiting.popleft()
            self._waiting_s = self._waiting_s - taken_s if waiting else 0.0
            self._changed.notify_all()
        if not pieces:
            return None
        return _Piece(np.concatenate([piece.samples for piece in pieces]), pieces[-1].arrived_at)

    def _keep_reading(self) -> None:
        heard, retry_s = False, _SHORTEST_RETRY_S
        try:
            while not self._closed:
                trouble: EarmarkError = SourceLost("The stream has ended.")
                try:
                    with closing(self._read()) as blocks:
                        for block in blocks:
                            heard, retry_s = True, _SHORTEST_RETRY_S
                            if not self._add(_Piece(block, time.monotonic()), len(block) / self._rate):
                                return
                except EarmarkError as error:
                    if not (heard and self.live and self._reconnects):
                        raise
                    trouble = error
                if not (self.live and self._reconnects):
                    return
                self._add(trouble, 0.0)
                time.sleep(retry_s)
                if isinstance(trouble, SourceLost):
                    retry_s = min(_RETRY_GROWTH * retry_s, _LONGEST_RETRY_S)
                else:  # cameras lock out a client that keeps trying a wrong password
                    retry_s = min(4 * retry_s, _LONGEST_REFUSED_RETRY_S)
        except Exception as error:
            self.failure = error
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def _add(self, item: _Piece | EarmarkError, seconds: float) -> bool:
        """False once nobody is listening."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or not self._is_full())
            self._waiting.append(item)
            self._waiting_s += seconds
            self._changed.notify_all()
            return not self._closed
