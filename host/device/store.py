"""The values in a board's flash store, which every Earmark program serves."""

import ctypes

from host.link.link import Link
from host.link.protocol import STORE_KEYS, Message, StorePart


def read_value(link: Link, key: int) -> bytes:
    """Empty if the key has no value."""
    return link.read_chunks(Message.READ_STORE, key.to_bytes(4, "little"))


def write_value(link: Link, key: int, value: bytes) -> None:
    """The board keeps the old value until it has all of the new. An empty value deletes the key."""
    most = link.port.payload_bytes - ctypes.sizeof(StorePart)
    link.exchange(
        (Message.WRITE_STORE, bytes(StorePart(key, len(value), offset)) + value[offset : offset + most])
        for offset in range(0, len(value) or 1, most)
    )


def read_all(link: Link) -> dict[int, bytes]:
    return {key: value for key in range(1, STORE_KEYS + 1) if (value := read_value(link, key))}
