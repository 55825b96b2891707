"""Listening for as long as there is sound, through gaps, resets and unplugged cables."""

import time
from collections.abc import Callable, Iterable, Iterator

from host.device.board import Board
from host.device.standalone import Watch, require_fast_link
from host.device.stream import Stream
from host.link.link import Refused
from host.link.messages import seconds_per_frame
from host.link.port import LinkLost
from host.link.protocol import Status
from host.listening.microphone import Microphone
from host.outputs.update import Update
from model.audio import Samples
from model.errors import EarmarkError
from model.frontend import Frames

Notify = Callable[[str], None]
Finished = Callable[[float], bool]
"""Is given the seconds heard so far, and says whether to stop."""


def listen_to_host(
    board: Board, blocks: Iterable[Samples], finished: Finished, notify: Notify, raw: bool = False
) -> Iterator[Update]:
    """Hear a file's or a microphone's blocks. If `raw`, the board gets samples and makes the frames."""
    if raw:
        require_fast_link(board.link)
    settings, microphone = board.model.settings, blocks if isinstance(blocks, Microphone) else None
    front_end, stream, rate = board.model.front_end(), board.stream(), settings.front_end.sample_rate
    heard_s = lost_s = time_s = 0.0
    started = True
    for block in blocks:
        gap_s = microphone.lost_s - lost_s if microphone else 0.0
        away = microphone is not None and not microphone.present
        if gap_s:
            front_end = board.model.front_end()  # no frame may join the sounds on both sides of a gap
        frames = front_end.feed(block)
        decisions = []
        try:
            if gap_s and started:
                yield Update(time_s, stream.finish(), lost=away)
                started = False
            if gap_s and not away:
                notify(f"Lost {gap_s:.2f} s of sound from the microphone.")
                lost_s, gap_s = lost_s + gap_s, 0.0
            if not away:
                if not started:
                    stream.start(heard_s + lost_s)
                    started = True
                if microphone and not settings.streaming:
                    frames = _newest_window(frames, stream, board)
                decisions = stream.hear_samples(block) if raw else stream.hear(frames)
        except (LinkLost, Refused) as error:
            if not microphone:  # a recording can be heard again, whole
                raise
            started = False
            yield Update(time_s, stream.timeline.abandon(), lost=True)
            if not _recover(board, error, time_s, finished, notify):
                return
            microphone.skip_to_now()
        heard_s += len(block) / rate
        time_s = heard_s + lost_s + gap_s
        yield Update(time_s, decisions, frames, lost=away)
        if finished(time_s):
            break
    if started:
        yield from _last_update(time_s, stream)


def listen_to_board(board: Board, finished: Finished, notify: Notify) -> Iterator[Update]:
    """Hear through the board's own microphone. Times follow the board's clock."""
    watch, now = Watch(board.link, board.model.settings), board.link.port.now
    overruns, time_s, timed_at, started = watch.overruns, 0.0, now(), True
    while not finished(time_s + now() - timed_at):
        try:
            if not started:
                watch.start(time_s + now() - timed_at)
                started = True
            decisions = watch.poll()
        except (LinkLost, Refused) as error:
            started = False
            yield Update(time_s + now() - timed_at, watch.timeline.abandon(), lost=True)
            if not _recover(board, error, time_s + now() - timed_at, finished, notify):
                return
            continue
        if watch.overruns > overruns:
            notify(f"The board lost some sound. Overruns since it was reset: {watch.overruns}.")
        overruns = watch.overruns
        if decisions:
            time_s, timed_at = decisions[-1].time, now()
            yield Update(time_s, decisions)
    if started:
        yield from _last_update(time_s, watch)


def _last_update(time_s: float, stream: Stream | Watch) -> Iterator[Update]:
    """Every event ends, even if the board has gone."""
    try:
        yield Update(time_s, stream.finish())
    except (LinkLost, Refused):
        yield Update(time_s, stream.timeline.abandon(), lost=True)
        raise


def _newest_window(frames: Frames, stream: Stream, board: Board) -> Frames:
    """A model that does not stream may be slower than the sound. Live, it skips to the present."""
    settings = board.model.settings
    dropped = max(0, len(frames.values) - settings.window_frames)
    stream.timeline.skip(dropped * seconds_per_frame(settings))
    return Frames(frames.values[dropped:], frames.level_db[dropped:])


def _recover(board: Board, error: EarmarkError, time_s: float, finished: Finished, notify: Notify) -> bool:
    """Whether the board is ready for a new stream, before the listening was to finish."""
    if isinstance(error, Refused) and error.status != Status.NOT_STARTED:
        raise error
    labels, began = board.labels, time.monotonic()
    if isinstance(error, Refused):
        notify("Listening was held up for so long that the board dropped the stream. It starts afresh.")
    else:
        notify(f"{error.message} Waiting for it to come back.")
    while not finished(time_s + time.monotonic() - began):
        try:
            board.reconnect(patience_s=0.5)
            board.refresh()
        except LinkLost:
            continue
        if board.labels != labels:
            raise EarmarkError("The board came back with other taught sounds.", "run the command again.")
        if isinstance(error, LinkLost):
            notify(f"The board is back. Its last reset was caused by: {board.reset_cause}.")
        return True
    return False
