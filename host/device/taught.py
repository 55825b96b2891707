"""What a board has been taught: its layout in memory, and reading and writing it over the link."""

import ctypes
import struct
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from host.link import protocol
from host.link.link import Link, Refused
from host.link.protocol import (
    TAUGHT_SOUNDS,
    TAUGHT_VERSION,
    Message,
    Range,
    Status,
    TaughtHead,
    TaughtKind,
    TaughtPart,
)
from model.bundle import Settings

ID_BYTES = TaughtHead.embedding_id.size
MAX_NAME_BYTES = protocol.TaughtSound.name.size - 1
STORE_KEYS = range(protocol.StoreKey.TAUGHT, protocol.StoreKey.TAUGHT + protocol.TAUGHT_MODELS)
_HEAD_BYTES = ctypes.sizeof(TaughtHead)
_Table = protocol.TaughtSound * TAUGHT_SOUNDS
_TABLE_END = _HEAD_BYTES + ctypes.sizeof(_Table)


class Keys(NamedTuple):
    """The store's keys that hold taught sounds."""

    own: list[int]
    others: list[int]


@dataclass(frozen=True)
class TaughtSound:
    name: str
    kind: TaughtKind
    label: int = 0
    """Which of the model's labels a BUILT_IN sound adapts."""
    heard_as: int = 0
    """A bit for each label that the network gave one of its examples."""
    examples: dict[bytes, int] = field(default_factory=dict)
    """The weight of each direction."""

    def is_same(self, other: "TaughtSound") -> bool:
        if self.kind is TaughtKind.BUILT_IN:
            return (other.kind, other.label) == (self.kind, self.label)
        return (other.kind, other.name) == (self.kind, self.name)

    def entry(self) -> bytes:
        """A model's own label goes by its number, so its name may be cut short."""
        name = self.name.encode()[:MAX_NAME_BYTES].decode(errors="ignore").encode()
        return bytes(protocol.TaughtSound(self.heard_as, name, self.kind, self.label))


@dataclass(frozen=True)
class Memory:
    """All that was taught under one model."""

    embedding_id: bytes
    size: int
    sounds: dict[int, TaughtSound]
    """By slot."""

    @classmethod
    def unpack(cls, data: bytes, size: int | None = None) -> Self:
        """Raises ValueError unless the bytes are laid out as a memory. A board checks the rest."""
        head = TaughtHead.from_buffer_copy(data.ljust(_HEAD_BYTES, b"\0"))
        if head.version != TAUGHT_VERSION:
            raise ValueError(f"its layout is of version {head.version}, not {TAUGHT_VERSION}")
        row = _example_layout(size or head.size)
        if len(data) != _TABLE_END + head.examples * row.size:
            raise ValueError("its length is wrong")
        sounds = _read_table(data)
        for direction, weight, slot in row.iter_unpack(data[_TABLE_END:]):
            if slot not in sounds:
                raise ValueError("an example belongs to no sound")
            sounds[slot].examples[direction] = weight
        return cls(bytes(head.embedding_id), head.size, sounds)

    def pack(self) -> bytes:
        row = _example_layout(self.size)
        rows = [
            row.pack(*example, slot)
            for slot, sound in self.sounds.items()
            for example in sound.examples.items()
        ]
        head = TaughtHead(tuple(self.embedding_id), TAUGHT_VERSION, self.size, len(rows))
        free = TaughtSound("", TaughtKind.FREE)
        return b"".join(
            [bytes(head), *(self.sounds.get(slot, free).entry() for slot in range(TAUGHT_SOUNDS)), *rows]
        )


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
    sounds = _read_table(data + _read_chunks(link, range(len(data), _TABLE_END, protocol.CHUNK_BYTES)))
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


def find_keys(link: Link) -> Keys:
    replies = link.exchange((Message.READ_STORE, bytes(Range(key, 0))) for key in STORE_KEYS)
    ids = {
        key: reply.payload[:ID_BYTES] for key, reply in zip(STORE_KEYS, replies, strict=True) if reply.payload
    }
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


def _read_table(data: bytes) -> dict[int, TaughtSound]:
    return {
        slot: TaughtSound(
            entry.name.decode(errors="replace"), TaughtKind(entry.kind), entry.label, entry.heard_as
        )
        for slot, entry in enumerate(_Table.from_buffer_copy(data, _HEAD_BYTES))
        if entry.kind != TaughtKind.FREE
    }


def _example_layout(size: int) -> struct.Struct:
    return struct.Struct(f"<{size}sHH")
