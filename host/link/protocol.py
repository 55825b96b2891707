"""Every number and layout of the protocol. The firmware's headers are generated from this module.

All fields are little-endian and naturally aligned. `docs/protocol.md` explains their use.
"""

import ctypes
from ctypes import c_char, c_float, c_uint8, c_uint16, c_uint32, c_uint64
from enum import IntEnum

VERSION = 1
MAX_PAYLOAD = 2304
MAX_LABELS = 64
# Requests that may be unanswered at once. The board keeps this many replies, to repeat them.
WINDOW = 2
# Descriptions and outputs are read in pieces of this size, to keep replies short.
CHUNK_BYTES = 240
BASE_BAUD = 115_200
FAST_BAUDS = (921_600, 460_800)
# With no valid packet for this long, the board goes back to BASE_BAUD.
BAUD_FALLBACK_MS = 1000
# With no request for this long the host is taken to have left, and the board listens by itself.
HOST_TIMEOUT_MS = 10_000
MICROPHONE_HZ = 16_000
# A gain of 12 dB, without which a clock or light rain would pass for silence.
MICROPHONE_GAIN = 4
# The microphone wakes with a step of DC that would sound like a bang, so this much is dropped.
SETTLING_MS = 100
LOGGED_EVENTS = 256
# The store's keys run from 1 to this.
STORE_KEYS = 8
CONFIG_VERSION = 2
TAUGHT_VERSION = 2
TAUGHT_SOUNDS = 12
# Of one sound, since fitting it takes their square.
MOST_EXAMPLES = 48
CORRECTIONS = 64
# The board keeps the embeddings of this many events.
KEPT_EMBEDDINGS = 16
NO_SLOT = 255
# The store keeps what was taught under this many models, in this many bytes all told.
TAUGHT_MODELS = 4
TAUGHT_BYTES = 50 * 1024
TAUGHT_THRESHOLD = 0.5
MAX_EMBEDDING = 256
# The label of a logged event whose sound has since been forgotten.
FORGOTTEN_LABEL = 0xFFFF


class Message(IntEnum):
    HELLO = 0x01
    ECHO = 0x02
    SET_BAUD = 0x03
    CHECK_IMAGE = 0x04
    READ_STORE = 0x05
    WRITE_STORE = 0x06
    JOIN_WRITES = 0x07
    DESCRIBE = 0x10
    START = 0x11
    FRAMES = 0x12
    FINISH = 0x13
    SPECTROGRAM = 0x14
    PCM = 0x15
    MICROPHONE = 0x16
    POLL = 0x17
    STATE = 0x18
    READ_EVENTS = 0x19
    LEAVE = 0x1A
    RUN = 0x20
    READ_OUTPUT = 0x21
    RUN_TEST = 0x30
    TEACH = 0x40
    PROGRESS = 0x41
    LEARN = 0x42
    FORGET = 0x43
    READ_TAUGHT = 0x44
    WRITE_TAUGHT = 0x45
    READ_EMBEDDING = 0x46
    TEACH_EMBEDDING = 0x47
    CORRECT = 0x48

    ACK = 0x80
    ERROR = 0x81
    IDENTITY = 0x82
    DATA = 0x83
    DECISION = 0x84
    RESULT = 0x85


class Status(IntEnum):
    OK = 0
    DAMAGED = 1
    TOO_LONG = 2
    WRONG_VERSION = 3
    NO_SESSION = 4
    OUT_OF_ORDER = 5
    UNKNOWN_MESSAGE = 6
    WRONG_LENGTH = 7
    WRONG_TYPE = 8
    WRONG_SHAPE = 9
    NOT_FINITE = 10
    OUT_OF_RANGE = 11
    NOT_STARTED = 12
    NETWORK_FAILED = 13
    NO_MICROPHONE = 14
    NO_FRONT_END = 15
    STORE_FULL = 16
    STORE_TOO_NEW = 17
    FLASH_FAILED = 18
    NO_EMBEDDING = 19
    LEARNER_FULL = 20
    NOTHING_HEARD = 21
    OTHER_MODEL = 22
    TAUGHT_UNREADABLE = 23
    CORRECTIONS_FULL = 24


MEANINGS = {
    Status.OK: "done",
    Status.DAMAGED: "the packet's encoding or checksum is wrong",
    Status.TOO_LONG: "the packet is longer than the board can hold",
    Status.WRONG_VERSION: "the packet is of another version of the protocol",
    Status.NO_SESSION: "no HELLO has arrived since the board was reset",
    Status.OUT_OF_ORDER: "an earlier request is missing",
    Status.UNKNOWN_MESSAGE: "this firmware does not know the message",
    Status.WRONG_LENGTH: "the payload's length does not fit its message",
    Status.WRONG_TYPE: "the values are not of the type that the model takes",
    Status.WRONG_SHAPE: "the values are not of the shape that the model takes",
    Status.NOT_FINITE: "a value is NaN or infinite",
    Status.OUT_OF_RANGE: "an offset, an index or a setting is out of range",
    Status.NOT_STARTED: "no stream has been started",
    Status.NETWORK_FAILED: "the network did not start, did not run, or does not match the bundle",
    Status.NO_MICROPHONE: "this board has no microphone",
    Status.NO_FRONT_END: "the board makes frames only for a model that takes 16 kHz",
    Status.STORE_FULL: "the store has no room for the value",
    Status.STORE_TOO_NEW: "the store was written by a later version, and is left as it is",
    Status.FLASH_FAILED: "flash could not be erased or written",
    Status.NO_EMBEDDING: f"teaching needs a network with an embedding output of up to {MAX_EMBEDDING} values",
    Status.LEARNER_FULL: "there is no room to teach more",
    Status.NOTHING_HEARD: "the lesson held no sound",
    Status.OTHER_MODEL: "the sounds were taught under another model",
    Status.TAUGHT_UNREADABLE: "this firmware cannot read what was taught, and leaves it as it is",
    Status.CORRECTIONS_FULL: "there is no room for more corrections",
}

LIBRARY_MEANINGS = {
    Status.OK: MEANINGS[Status.OK],
    Status.WRONG_VERSION: "what was taught is laid out as in another version",
    Status.WRONG_LENGTH: "what was taught is not as long as its head says",
    **{
        status: MEANINGS[status]
        for status in (
            Status.OUT_OF_RANGE,
            Status.NOT_STARTED,
            Status.NETWORK_FAILED,
            Status.NO_EMBEDDING,
            Status.LEARNER_FULL,
            Status.NOTHING_HEARD,
            Status.OTHER_MODEL,
            Status.CORRECTIONS_FULL,
        )
    },
}
"""What the listener library can answer. The others belong to the link, the store and the board."""


class DataType(IntEnum):
    FLOAT32 = 1
    INT8 = 2
    UINT8 = 3
    INT16 = 4
    FLOAT16 = 5


class Program(IntEnum):
    """What a firmware image is for."""

    LISTEN = 1
    VALIDATE = 2
    TEST = 3


class ResetCause(IntEnum):
    POWER = 1
    PIN = 2
    SOFTWARE = 3
    WATCHDOG = 4
    FAULT = 5


class Microphone(IntEnum):
    """What the board does with its microphone."""

    OFF = 0
    ALONE = 1
    WATCHED = 2
    RECORDED = 3


class StoreKey(IntEnum):
    CONFIG = 1
    TAUGHT = 2  # the first of TAUGHT_MODELS


class Muting(IntEnum):
    """Version 1 of the settings has only the first two."""

    DEFAULT = 0
    MUTED = 1
    UNMUTED = 2


class TaughtKind(IntEnum):
    FREE = 0
    NEW = 1
    BUILT_IN = 2
    UNKNOWN = 3


class Heard(IntEnum):
    """What a window holds."""

    SILENCE = 0
    UNKNOWN = 1
    CLASS = 2


class Layout(ctypes.LittleEndianStructure):
    """A C struct that is also its own bytes on the wire."""


class Header(Layout):
    _fields_ = (("version", c_uint8), ("message", c_uint8), ("sequence", c_uint16))


class Identity(Layout):
    _fields_ = (
        ("board", c_char * 24),
        ("serial", c_uint8 * 12),
        ("model_id", c_uint8 * 8),
        ("clock_hz", c_uint32),
        ("fault_address", c_uint32),
        ("program", c_uint8),
        ("reset_cause", c_uint8),
        ("max_payload", c_uint16),
    )


class ImageCheck(Layout):
    _fields_ = (("bytes", c_uint32), ("crc", c_uint32))


class Tensor(Layout):
    """Comes before the values of a rows × columns array, or those from `offset` on."""

    _fields_ = (("data_type", c_uint16), ("rows", c_uint16), ("columns", c_uint32), ("offset", c_uint32))


class Range(Layout):
    """Where to read from: which output or which key, and at which byte."""

    _fields_ = (("index", c_uint32), ("offset", c_uint32))


class StorePart(Layout):
    """Comes before the bytes from `offset` on, of a value that is `bytes` long."""

    _fields_ = (("key", c_uint32), ("bytes", c_uint32), ("offset", c_uint32))


class State(Layout):
    _fields_ = (
        ("uptime_ms", c_uint64),
        ("stream_start_ms", c_uint64),
        ("events", c_uint32),
        ("overruns", c_uint32),
        ("lost_samples", c_uint32),
        ("microphone", c_uint16),
        ("can_listen", c_uint16),
    )


class LoggedEvent(Layout):
    _fields_ = (
        ("start_ms", c_uint64),
        ("frames", c_uint32),
        ("confidence", c_float),
        ("peak_db", c_float),
        ("label", c_uint16),
        ("ended", c_uint16),
    )


class Config(Layout):
    """The head of the value under StoreKey.CONFIG, which any number of LabelConfig follow."""

    _fields_ = (("version", c_uint32), ("name", c_char * 64))


class LabelConfig(Layout):
    """A label goes by the CRC-32 of its text, so that another model's labels are not mistaken for it."""

    _fields_ = (("label_id", c_uint32), ("threshold", c_float), ("muting", c_uint32))


class TaughtHead(Layout):
    """The start of what was taught. Every version will begin with the id and the version."""

    _fields_ = (
        ("embedding_id", c_uint8 * 8),
        ("version", c_uint16),
        ("size", c_uint16),
        ("examples", c_uint16),
        ("corrections", c_uint16),
    )


class TaughtSound(Layout):
    _fields_ = (("heard_as", c_uint64), ("name", c_char * 46), ("kind", c_uint8), ("label", c_uint8))


class TaughtPart(Layout):
    """Comes before the bytes from `offset` on, of a memory that is `bytes` long."""

    _fields_ = (("bytes", c_uint32), ("offset", c_uint32))


class Progress(Layout):
    """What a lesson has heard."""

    _fields_ = (
        ("examples", c_uint16),
        ("enough", c_uint8),
        ("stands_out", c_uint8),
        ("like_slot", c_uint8),
        ("heard_as", c_uint8),
    )


class Tuning(Layout):
    """The detector's settings, which each label's threshold and then each one's smoothing follow."""

    _fields_ = (
        ("release", c_float),
        ("silence_db", c_float),
        ("hold_steps", c_uint32),
    )


class Decision(Layout):
    """One step's answer, which its probabilities and then its events follow."""

    _fields_ = (
        ("frame", c_uint32),
        ("cycles", c_uint32),
        ("level_db", c_float),
        ("heard", c_uint8),
        ("label", c_uint8),
        ("events", c_uint8),
        ("last", c_uint8),
    )


class Event(Layout):
    _fields_ = (
        ("id", c_uint32),
        ("start_frame", c_uint32),
        ("end_frame", c_uint32),
        ("confidence", c_float),
        ("peak_db", c_float),
        ("label", c_uint16),
        ("ended", c_uint16),
    )
