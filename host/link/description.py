"""What a board says about its model: all of a bundle that a host needs, so all but the network."""

import hashlib
import json
import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from model.bundle import Bundle, Settings
from model.errors import EarmarkError
from model.frontend import Floats, FrontEnd


def model_id(bundle: Bundle) -> bytes:
    """Eight bytes that change with the network, the settings or the filters, but not with the name."""
    parts = (
        bundle.tflite,
        bundle.settings.model_dump_json().encode(),
        bundle.filters.astype("<f4").tobytes(),
        bundle.references,
    )
    return hashlib.sha256(b"".join(parts)).digest()[:8]


@dataclass(frozen=True, eq=False)
class Description:
    name: str
    settings: Settings
    filters: Floats

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        return cls(bundle.name, bundle.settings, bundle.filters)

    def front_end(self) -> FrontEnd:
        return FrontEnd(self.settings.front_end, self.filters)

    def pack(self) -> bytes:
        """A line of JSON and then the filters, deflated. Differences between weights deflate best."""
        fields = json.dumps({"name": self.name, "settings": self.settings.model_dump()})
        differences = np.diff(self.filters.astype("<f4").reshape(-1).view("<i4"), prepend=np.int32(0))
        return zlib.compress(fields.encode() + b"\n" + differences.tobytes(), 9)

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        try:
            line, _, differences = zlib.decompress(packed).partition(b"\n")
            fields = json.loads(line)
            settings = Settings.model_validate(fields["settings"])
            weights = np.cumsum(np.frombuffer(differences, "<i4"), dtype=np.int32).view(np.float32)
            filters = weights.reshape(settings.front_end.bands, -1)
            return cls(str(fields["name"]), settings, filters)
        except (zlib.error, ValueError, KeyError, TypeError) as error:
            raise EarmarkError(
                f"Cannot read the description of the board's model: {error}.", "run `earmark flash`."
            ) from error
