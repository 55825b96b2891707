"""The settings that a user keeps on a board: its name, thresholds and muted classes."""

import ctypes
from dataclasses import dataclass, field
from typing import Self

from host.device.store import read_value, write_value
from host.link import protocol
from host.link.link import Link
from host.link.messages import label_id
from host.link.protocol import CONFIG_VERSION, LabelConfig, StoreKey
from model.errors import EarmarkError

MAX_NAME_BYTES = protocol.Config.name.size


@dataclass
class Config:
    """Labels go by their id, so that settings for another model's labels are kept though not understood."""

    name: str = ""
    _thresholds: dict[int, float] = field(default_factory=dict)
    _muted: set[int] = field(default_factory=set)

    def threshold(self, label: str) -> float | None:
        """None where the model's own holds."""
        return self._thresholds.get(label_id(label))

    def set_threshold(self, label: str, threshold: float | None) -> None:
        if threshold is None:
            self._thresholds.pop(label_id(label), None)
        elif 0 < threshold <= 1:
            self._thresholds[label_id(label)] = threshold
        else:
            raise EarmarkError(
                f"The threshold of {label} cannot be {threshold}.", "give one above 0 and up to 1."
            )

    def is_muted(self, label: str) -> bool:
        return label_id(label) in self._muted

    def set_muted(self, label: str, muted: bool) -> None:
        (self._muted.add if muted else self._muted.discard)(label_id(label))

    @classmethod
    def read(cls, link: Link) -> Self:
        value = read_value(link, StoreKey.CONFIG)
        if not value:
            return cls()
        if (version := int.from_bytes(value[:4], "little")) != CONFIG_VERSION:
            raise EarmarkError(
                f"The board's settings are of version {version}, and this Earmark reads {CONFIG_VERSION}.",
                "upgrade Earmark. The settings are left as they are.",
            )
        head, size = protocol.Config.from_buffer_copy(value), ctypes.sizeof(LabelConfig)
        entries = [
            LabelConfig.from_buffer_copy(value, at) for at in range(ctypes.sizeof(head), len(value), size)
        ]
        thresholds = {entry.label_id: float(f"{entry.threshold:.7g}") for entry in entries if entry.threshold}
        return cls(head.name.decode(), thresholds, {entry.label_id for entry in entries if entry.muted})

    def write(self, link: Link) -> None:
        if not self.name.isprintable() or len(self.name.encode()) > MAX_NAME_BYTES:
            raise EarmarkError(
                f"A board cannot be called {self.name!r}.",
                f"use printable text of up to {MAX_NAME_BYTES} bytes.",
            )
        entries = (
            bytes(LabelConfig(key, self._thresholds.get(key, 0), key in self._muted))
            for key in sorted({*self._thresholds, *self._muted})
        )
        head = protocol.Config(CONFIG_VERSION, self.name.encode())
        write_value(link, StoreKey.CONFIG, bytes(head) + b"".join(entries))
