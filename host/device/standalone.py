"""The board's own microphone: what it heard alone, what it hears now, and its raw samples."""

import ctypes
from collections.abc import Iterator

import numpy as np

from host.device.stream import Timeline
from host.device.taught import read_track_names
from host.link import messages, protocol
from host.link.link import Link
from host.link.messages import Decision, Event
from host.link.protocol import MICROPHONE_HZ, LoggedEvent, Message, Microphone
from model.audio import Samples
from model.bundle import Settings
from model.errors import EarmarkError

FORGOTTEN = "(forgotten)"
_RECORD_POLLS = 8


def read_state(link: Link) -> protocol.State:
    return protocol.State.from_buffer_copy(link.request(Message.STATE).payload)


def read_events(link: Link, settings: Settings) -> list[Event]:
    """The latest events that the board heard by itself, oldest first. Times and ids count from its reset."""
    events: list[Event] = []
    frame_s, size = messages.seconds_per_frame(settings), ctypes.sizeof(LoggedEvent)
    labels = read_track_names(link, settings)
    while True:
        wanted = events[-1].id if events else 0
        payload = link.request(Message.READ_EVENTS, wanted.to_bytes(4, "little")).payload
        if len(payload) == 4:
            return events
        for number, at in enumerate(range(4, len(payload), size), int.from_bytes(payload[:4], "little") + 1):
            logged = LoggedEvent.from_buffer_copy(payload, at)
            start = logged.start_ms / 1000
            end = start + logged.frames * frame_s if logged.ended else None
            events.append(
                Event(
                    number, labels.get(logged.label, FORGOTTEN), start, end, logged.confidence, logged.peak_db
                )
            )


def set_microphone(link: Link, mode: Microphone) -> None:
    link.request(Message.MICROPHONE, mode.to_bytes(4, "little"))


class Watch:
    """The board listens through its own microphone, and the host looks on."""

    def __init__(self, link: Link, settings: Settings) -> None:
        self._link = link
        self.timeline = Timeline(settings, read_track_names(link, settings))
        self.start(0.0)

    def start(self, time_s: float) -> None:
        set_microphone(self._link, Microphone.WATCHED)
        state = read_state(self._link)
        self._origin_s = state.stream_start_ms / 1000 - time_s
        self.overruns = state.overruns
        self.timeline.restart(time_s)

    def poll(self) -> list[Decision]:
        """The decisions made since the last call. If there are none, it waits a moment."""
        decisions = self._take_waiting()
        if not decisions:
            self._link.idle(self._link.port.poll_s)
        return decisions

    def finish(self) -> list[Decision]:
        set_microphone(self._link, Microphone.OFF)
        return self._take_waiting()

    def _take_waiting(self) -> list[Decision]:
        decisions = []
        while (reply := self._link.request(Message.POLL)).message == Message.DECISION:
            decisions.append(self.timeline.read(reply.payload))
            if decisions[-1].last:  # the board has started afresh after a gap, or has been stopped
                decisions += self._resume()
        return decisions

    def _resume(self) -> list[Decision]:
        state = read_state(self._link)
        unended = self.timeline.abandon()
        self.overruns = state.overruns
        self.timeline.restart(state.stream_start_ms / 1000 - self._origin_s)
        return unended


def record(link: Link) -> Iterator[Samples]:
    """What the board's microphone hears, at 16 kHz, for as long as the caller keeps up."""
    require_fast_link(link)
    lost_before = read_state(link).lost_samples
    set_microphone(link, Microphone.RECORDED)
    while True:
        replies = link.exchange([(Message.POLL, b"")] * _RECORD_POLLS)
        if any(
            reply.message != Message.DATA or reply.payload[:4] != lost_before.to_bytes(4, "little")
            for reply in replies
        ):
            raise EarmarkError(
                "The recording has a gap, because the board's samples were not fetched in time.",
                "record again while the PC is less busy.",
            )
        pcm = np.frombuffer(b"".join(reply.payload[4:] for reply in replies), "<i2")
        if len(replies[-1].payload) < protocol.CHUNK_BYTES:
            link.idle(link.port.poll_s)
        if len(pcm):
            yield (pcm / 32768).astype(np.float32)


def require_fast_link(link: Link) -> None:
    """Raw samples take 32,000 bytes a second."""
    link.regain_speed()
    if link.port.wire_seconds(2 * MICROPHONE_HZ) >= 1:
        raise EarmarkError(
            f"The link runs at only {link.port.baud} baud, which is too slow for raw samples.",
            "try another cable or USB socket, or update the ST-LINK's firmware.",
        )
