"""All that was taught under one model: its bytes, its limits, and joining two such memories."""

import ctypes
import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from host.link import protocol
from host.link.messages import short_name
from host.link.protocol import CORRECTIONS, TAUGHT_SOUNDS, TAUGHT_VERSION, Status, TaughtHead, TaughtKind

ID_BYTES = TaughtHead.embedding_id.size
MAX_NAME_BYTES = protocol.TaughtSound.name.size - 1
STORE_KEYS = range(protocol.StoreKey.TAUGHT, protocol.StoreKey.TAUGHT + protocol.TAUGHT_MODELS)
_HEAD_BYTES = ctypes.sizeof(TaughtHead)
_Table = protocol.TaughtSound * TAUGHT_SOUNDS
TABLE_END = _HEAD_BYTES + ctypes.sizeof(_Table)


def example_capacity(size: int) -> int:
    """EARMARK_EXAMPLES, for the memory of a model that the board does not run and so cannot check."""
    return 9 * max((19_280 - 29 * size) // (9 * (size + 16)), 16 if size <= 160 else 5)


def example_id(direction: bytes) -> str:
    return f"{zlib.crc32(direction):08x}"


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
        return short_name(other.name) == short_name(self.name)

    def entry(self) -> bytes:
        return bytes(
            protocol.TaughtSound(self.heard_as, short_name(self.name).encode(), self.kind, self.label)
        )


class StoredCorrection(NamedTuple):
    direction: bytes
    target: int
    """The slot of a new sound, or else the id of one of the model's labels."""

    @property
    def id(self) -> str:
        """A slot has no part in it, since an import may give the sound another."""
        return example_id(self.direction + max(self.target, TAUGHT_SOUNDS).to_bytes(4, "little"))


@dataclass(frozen=True)
class Correction:
    """One sound that is no longer taken for `label`."""

    id: str
    label: str


class Addition(NamedTuple):
    change: dict[int, bytes]
    """The store's key that changes, if any, with its new value."""
    left: bytes
    """A memory of what found no room."""
    status: Status


@dataclass(frozen=True)
class Memory:
    embedding_id: bytes
    size: int
    sounds: dict[int, TaughtSound]
    """By slot."""
    corrections: tuple[StoredCorrection, ...] = ()
    version: int = TAUGHT_VERSION
    """Version 1 is version 2 without corrections."""

    @classmethod
    def unpack(cls, data: bytes, size: int | None = None) -> Self:
        """Raises ValueError unless the bytes are laid out as a memory. A board checks the rest."""
        head = TaughtHead.from_buffer_copy(data.ljust(_HEAD_BYTES, b"\0"))
        if not 1 <= head.version <= TAUGHT_VERSION:
            raise ValueError(f"its layout is of version {head.version}, not {TAUGHT_VERSION}")
        example, correction = _layouts(size or head.size)
        examples_end = TABLE_END + head.examples * example.size
        if len(data) != examples_end + head.corrections * correction.size:
            raise ValueError("its length is wrong")
        sounds = read_table(data)
        for direction, weight, slot in example.iter_unpack(data[TABLE_END:examples_end]):
            if slot not in sounds:
                raise ValueError("an example belongs to no sound")
            sounds[slot].examples[direction] = weight
        corrections = tuple(map(StoredCorrection._make, correction.iter_unpack(data[examples_end:])))
        if any(target < TAUGHT_SOUNDS and target not in sounds for _, target in corrections):
            raise ValueError("a correction belongs to no sound")
        return cls(bytes(head.embedding_id), head.size, sounds, corrections, head.version)

    def pack(self) -> bytes:
        example, correction = _layouts(self.size)
        rows = [
            example.pack(*row, slot) for slot, sound in self.sounds.items() for row in sound.examples.items()
        ]
        head = TaughtHead(tuple(self.embedding_id), self.version, self.size, len(rows), len(self.corrections))
        free = TaughtSound("", TaughtKind.FREE)
        table = [self.sounds.get(slot, free).entry() for slot in range(TAUGHT_SOUNDS)]
        return b"".join([bytes(head), *table, *rows, *(correction.pack(*row) for row in self.corrections)])

    @property
    def is_empty(self) -> bool:
        return not self.sounds and not self.corrections

    def joined(self, other: Self) -> tuple[Self, Self]:
        """This with as much of `other` as fits, and then what does not. A sound fits whole or not at all."""
        sounds, slots = dict(self.sounds), {}
        for other_slot, sound in other.sounds.items():
            if (slot := self._slot_for(sound, sounds)) is not None:
                sounds[slot], slots[other_slot] = _with_examples(sounds.get(slot, sound), sound), slot
        corrections, left = list(self.corrections), []
        for correction in other.corrections:
            target = slots.get(correction.target) if correction.target < TAUGHT_SOUNDS else correction.target
            moved = None if target is None else correction._replace(target=target)
            if moved in corrections:
                continue
            if moved and len(corrections) < CORRECTIONS:
                corrections.append(moved)
            else:
                left.append(correction)
        needed = {correction.target for correction in left}
        unplaced = {
            slot: sound for slot, sound in other.sounds.items() if slot not in slots or slot in needed
        }
        version = max(self.version, other.version)
        return (
            replace(self, sounds=sounds, corrections=tuple(corrections), version=version),
            replace(other, sounds=unplaced, corrections=tuple(left)),
        )

    def _slot_for(self, sound: TaughtSound, sounds: Mapping[int, TaughtSound]) -> int | None:
        same = [slot for slot, other in sounds.items() if other.is_same(sound)]
        slot = next(iter(same + [slot for slot in range(TAUGHT_SOUNDS) if slot not in sounds]), None)
        if slot is None:
            return None
        own = len(_with_examples(sounds.get(slot, sound), sound).examples)
        others = sum(len(other.examples) for at, other in sounds.items() if at != slot)
        is_limited = sound.kind is not TaughtKind.UNKNOWN
        too_many = own + others > example_capacity(self.size) or (is_limited and own > protocol.MOST_EXAMPLES)
        return None if too_many else slot


def add_memory(stored: Mapping[int, bytes], data: bytes) -> Addition:
    """How to add a memory to a store's values.

    Raises ValueError if it has to be joined with another, and either cannot be read.
    """
    held = {key: stored[key] for key in STORE_KEYS if stored.get(key)}
    same = [key for key, value in held.items() if value[:ID_BYTES] == data[:ID_BYTES]]
    key = next(iter(same + [key for key in STORE_KEYS if key not in held]), None)
    if key is None:
        return Addition({}, data, Status.STORE_FULL)
    value, left, status = data, b"", Status.OK
    if held.get(key, data) != data:
        present = Memory.unpack(held[key])
        joined, rest = present.joined(Memory.unpack(data, present.size))
        value = held[key] if joined == present else joined.pack()
        if not rest.is_empty:
            is_full = rest.corrections and len(joined.corrections) == CORRECTIONS
            left, status = rest.pack(), Status.CORRECTIONS_FULL if is_full else Status.LEARNER_FULL
    if value == held.get(key):
        return Addition({}, left, status)
    fits = sum(map(len, (held | {key: value}).values())) <= protocol.TAUGHT_BYTES
    return Addition({key: value}, left, status) if fits else Addition({}, data, Status.STORE_FULL)


def read_table(data: bytes) -> dict[int, TaughtSound]:
    """The sounds by slot, without their examples."""
    return {
        slot: TaughtSound(
            entry.name.decode(errors="replace"), TaughtKind(entry.kind), entry.label, entry.heard_as
        )
        for slot, entry in enumerate(_Table.from_buffer_copy(data, _HEAD_BYTES))
        if entry.kind != TaughtKind.FREE
    }


def _with_examples(kept: TaughtSound, added: TaughtSound) -> TaughtSound:
    return replace(kept, heard_as=kept.heard_as | added.heard_as, examples=added.examples | kept.examples)


def _layouts(size: int) -> tuple[struct.Struct, struct.Struct]:
    """Of an example and of a correction."""
    return struct.Struct(f"<{size}sHH"), struct.Struct(f"<{size}sI")
