"""What a board has been taught, read and written over the link."""

import ctypes
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple

from host.device.memory import ID_BYTES, STORE_KEYS, TABLE_END, Correction, Memory, TaughtSound, read_table
from host.device.store import read_value, together, write_value
from host.link import protocol
from host.link.link import Link, Refused
from host.link.messages import label_id
from host.link.protocol import Message, Range, Status, TaughtHead, TaughtKind, TaughtPart
from model.bundle import Settings
from model.errors import EarmarkError

_NO_LABEL = "(a label that this model lacks)"
_REFUSALS = {
    Status.LEARNER_FULL: (
        "The board has no room to learn more. It keeps what it has.",
        "make room with `earmark forget LABEL`; `earmark info` lists what was taught.",
    ),
    Status.CORRECTIONS_FULL: (
        f"The board has no room for more than {protocol.CORRECTIONS} corrections. It keeps what it has.",
        "`earmark info` lists them, and `earmark forget --correction ID` undoes one.",
    ),
    Status.STORE_FULL: (
        "What was taught under other models leaves no room in the board's flash. It keeps what it has.",
        "back it all up with `earmark teach --export FILE`, then run `earmark forget --other-models`.",
    ),
    Status.NOTHING_HEARD: (
        "The board heard only silence, and learned nothing.",
        "check the file or the microphone.",
    ),
    Status.NOT_STARTED: ("The board was reset during the lesson, and learned nothing.", "teach it again."),
    Status.NO_EMBEDDING: (
        f"The board's model cannot be taught: it has no embedding of up to {protocol.MAX_EMBEDDING} values.",
        "flash the shipped model, or one trained with the default recipe.",
    ),
    Status.OTHER_MODEL: (
        "That sound was heard under another model than the board's, so nothing can be learned from it.",
        "use an event that the present model has heard.",
    ),
    Status.TAUGHT_UNREADABLE: (
        "This firmware cannot read what the board was taught, and leaves it as it is.",
        "upgrade Earmark and flash the board, or start again with `earmark forget --all`.",
    ),
    Status.UNKNOWN_MESSAGE: ("The board's firmware is too old for this.", "run `earmark flash`."),
    Status.WRONG_VERSION: ("The board's firmware is too old for this.", "run `earmark flash`."),
}


def explain(refusal: Refused) -> EarmarkError:
    return EarmarkError(*_REFUSALS[refusal.status]) if refusal.status in _REFUSALS else refusal


class Keys(NamedTuple):
    """The store's keys that hold taught sounds."""

    own: list[int]
    others: list[int]


class Learner:
    """The part of a board that is taught. A refusal that a user can cause is raised in a user's terms."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def ask(self, message: Message, payload: bytes = b"") -> bytes:
        try:
            return self._link.request(message, payload).payload
        except Refused as refusal:
            raise explain(refusal) from refusal

    def read(self) -> Memory:
        try:
            return read_memory(self._link)
        except Refused as refusal:
            raise explain(refusal) from refusal

    def write(self, memory: Memory) -> None:
        try:
            write_memory(self._link, memory)
        except Refused as refusal:
            raise explain(refusal) from refusal

    def corrections(self, settings: Settings) -> list[Correction]:
        start = b"" if settings.embedding_output is None else _read_start(self._link)
        if not start or not TaughtHead.from_buffer_copy(start).corrections:
            return []
        memory = self.read()
        names = {label_id(label): label for label in settings.labels}
        names |= {slot: sound.name for slot, sound in memory.sounds.items()}
        return [Correction(one.id, names.get(one.target, _NO_LABEL)) for one in memory.corrections]

    def embedding(self, tag: bytes) -> bytes:
        """That of one of the latest events. Empty if the board does not have it."""
        try:
            return self._link.request(Message.READ_EMBEDDING, tag).payload if tag else b""
        except Refused as refusal:
            if refusal.status in (Status.NO_EMBEDDING, Status.UNKNOWN_MESSAGE):
                return b""
            raise

    def keys(self) -> Keys:
        return find_keys(self._link)

    def has_sounds_of(self, embedding_id: bytes) -> bool:
        return embedding_id in _read_ids(self._link).values()

    def stored(self) -> dict[int, bytes]:
        """The memory of every model, by its key in the store."""
        return {key: value for key in STORE_KEYS if (value := read_value(self._link, key))}

    def store(self, key: int, value: bytes) -> None:
        write_value(self._link, key, value)

    def together(self, keys: Iterable[int]) -> AbstractContextManager[None]:
        return together(self._link, keys)


def read_memory(link: Link) -> Memory:
    return Memory.unpack(link.read_chunks(Message.READ_TAUGHT))


def write_memory(link: Link, memory: Memory) -> None:
    """The board checks all of it before it changes its store."""
    data, most = memory.pack(), link.port.payload_bytes - ctypes.sizeof(TaughtPart)
    link.exchange(
        (Message.WRITE_TAUGHT, bytes(TaughtPart(len(data), offset)) + data[offset : offset + most])
        for offset in range(0, len(data), most)
    )


def read_sounds(link: Link, settings: Settings) -> dict[int, TaughtSound]:
    """The sounds by slot, without their examples."""
    data = b"" if settings.embedding_output is None else _read_start(link)
    if not data or not TaughtHead.from_buffer_copy(data).examples:
        return {}
    sounds = read_table(data + _read_chunks(link, range(len(data), TABLE_END, protocol.CHUNK_BYTES)))
    return {
        slot: replace(sound, name=settings.labels[sound.label])
        if sound.kind is TaughtKind.BUILT_IN
        else sound
        for slot, sound in sounds.items()
    }


def track_names(settings: Settings, sounds: dict[int, TaughtSound]) -> dict[int, str]:
    """What each label number in an event stands for: the model's labels, then the new sounds."""
    first = len(settings.labels)
    new = {first + slot: sound.name for slot, sound in sounds.items() if sound.kind is TaughtKind.NEW}
    return dict(enumerate(settings.labels)) | new


def read_track_names(link: Link, settings: Settings) -> dict[int, str]:
    return track_names(settings, read_sounds(link, settings))


def _read_ids(link: Link) -> dict[int, bytes]:
    replies = link.exchange((Message.READ_STORE, bytes(Range(key, 0))) for key in STORE_KEYS)
    return {
        key: reply.payload[:ID_BYTES] for key, reply in zip(STORE_KEYS, replies, strict=True) if reply.payload
    }


def find_keys(link: Link) -> Keys:
    ids = _read_ids(link)
    own_id = _read_start(link)[:ID_BYTES] if ids else b""
    return Keys([key for key in ids if ids[key] == own_id], [key for key in ids if ids[key] != own_id])


def _read_start(link: Link) -> bytes:
    """Empty if the board's model cannot be taught."""
    try:
        return _read_chunks(link, [0])
    except Refused as refusal:
        if refusal.status is Status.NO_EMBEDDING:
            return b""
        raise


def _read_chunks(link: Link, offsets: Iterable[int]) -> bytes:
    replies = link.exchange((Message.READ_TAUGHT, offset.to_bytes(4, "little")) for offset in offsets)
    return b"".join(reply.payload for reply in replies)
