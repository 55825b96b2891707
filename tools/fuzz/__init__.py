"""The firmware's core on the PC, under AddressSanitizer and UndefinedBehaviorSanitizer."""

import ctypes
import sys
from pathlib import Path

import numpy as np

from host.build.firmware import FIRMWARE, INCLUDES, pc_sources
from host.build.generated import embedding_size
from host.build.references import direction_size
from host.build.toolchain import WARNINGS, run_compiler
from host.device.memory import Memory, TaughtSound
from host.link import messages
from host.link.protocol import (
    MAX_PAYLOAD,
    Config,
    LabelConfig,
    Message,
    Range,
    StoreKey,
    StorePart,
    TaughtKind,
    TaughtPart,
)
from model.bundle import Bundle
from model.embedding_id import embedding_id

RAW, WAIT, REPEAT, PACKET = range(4)


def build(folder: Path, bundle: Bundle, compiler: str, *flags: str) -> Path:
    """Zig has no AddressSanitizer, so this takes the system's gcc or clang."""
    sanitizers = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    includes = [*INCLUDES, f"-I{folder}", f"-I{FIRMWARE / 'boards/pc'}"]
    sources = [*pc_sources(folder, bundle), Path(__file__).with_name("core.c")]
    # Where Linux randomises addresses widely, it may load a movable program over ASan's memory.
    fixed = ["-no-pie"] if sys.platform == "linux" else []
    command = [compiler, "-std=c11", "-O1", "-g", *WARNINGS, *sanitizers, *fixed, *flags, *includes]
    run_compiler([*command, *sources, "-o", folder / "core"])
    return folder / "core"


def operation(kind: int, message: int, payload: bytes) -> bytes:
    """One step of an input, as core.c reads it."""
    return bytes([kind, message]) + len(payload).to_bytes(2, "little") + payload


def _when_taught(bundle: Bundle, *requests: tuple[Message, bytes]) -> tuple[tuple[Message, bytes], ...]:
    return requests if embedding_size(bundle) else ()


def _whole_memory(bundle: Bundle) -> bytes:
    size, random = direction_size(bundle, embedding_size(bundle)), np.random.default_rng(0)
    sounds = {
        slot: TaughtSound(kind.name, kind, examples={random.bytes(size): 100 for _ in range(2)})
        for slot, kind in enumerate(list(TaughtKind)[1:])
    }
    data = Memory(embedding_id(bundle), size, sounds).pack()
    return bytes(TaughtPart(len(data), 0)) + data


def valid_requests(bundle: Bundle) -> list[tuple[Message, bytes]]:
    """A session in which nothing is refused, for a fuzzer or a test to spoil."""
    settings, random = bundle.settings, np.random.default_rng(0)
    rows = random.uniform(-40, 1, (2 * settings.step_frames, 1 + settings.front_end.bands)).astype("<f4")
    pcm = random.integers(-32768, 32767, (2000, 1), "<i2")
    window = random.uniform(-40, 1, (settings.window_frames, settings.front_end.bands)).astype("<f4")
    config = bytes(Config(1, b"name")) + bytes(LabelConfig(messages.label_id(settings.labels[0]), 0.1, 0))
    word = bytes(ctypes.c_uint32(0))
    embedding = embedding_id(bundle) + random.bytes(direction_size(bundle, embedding_size(bundle)))
    return [
        (Message.JOIN_WRITES, bytes(ctypes.c_uint32(1 << StoreKey.CONFIG))),
        (Message.WRITE_STORE, bytes(StorePart(StoreKey.CONFIG, len(config), 0)) + config),
        (Message.READ_STORE, bytes(Range(StoreKey.CONFIG, 0))),
        *_when_taught(bundle, (Message.TEACH, TaughtSound("bell", TaughtKind.NEW).entry() + b"\1")),
        (Message.START, messages.start_payload(settings, settings.detector)),
        *((Message.FRAMES, part) for part in messages.row_payloads(rows, settings.step_frames, MAX_PAYLOAD)),
        *((Message.PCM, part) for part in messages.row_payloads(pcm, settings.front_end.hop, MAX_PAYLOAD)),
        *[(Message.FINISH, b"")] * 2,
        *_when_taught(
            bundle,
            *((message, b"") for message in (Message.PROGRESS, Message.LEARN)),
            *((message, word) for message in (Message.READ_TAUGHT, Message.FORGET)),
            (Message.WRITE_TAUGHT, _whole_memory(bundle)),
            (Message.READ_EMBEDDING, word * 2),
            (Message.CORRECT, word + embedding),
            (Message.TEACH_EMBEDDING, TaughtSound("bell", TaughtKind.NEW).entry() + embedding),
        ),
        *((Message.SPECTROGRAM, part) for part in messages.tensor_payloads(window, MAX_PAYLOAD)),
        *((message, word) for message in (Message.DESCRIBE, Message.READ_EVENTS, Message.MICROPHONE)),
        *((message, b"") for message in (Message.STATE, Message.POLL, Message.START, Message.LEAVE)),
    ]
