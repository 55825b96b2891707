"""What a bundle ships for its learner: examples of its labels, and a calibration."""

from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, ValidationError

from model.bundle import REFERENCES_FILE, Bundle, Strict, describe_invalid
from model.embedding_id import embedding_id
from model.errors import EarmarkError

MOST_REFERENCES = 1024
"""They take a byte of flash for each value."""

Directions = NDArray[np.int8]


class Calibration(Strict):
    chance: Annotated[float, Field(ge=0, le=0.9)]
    """The cosine that sounds of different labels seldom pass. The learner's distances follow from it."""
    lag_steps: Annotated[int, Field(ge=0)]
    held_steps: Annotated[int, Field(ge=1)]
    """A short sound fills the embedding `lag_steps` after its own step, for this many."""


class References(Strict):
    """The contents of references.json. Directions are rows of signed bytes, in base64."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format_version: Literal[1] = 1
    embedding_id: bytes
    calibration: Calibration
    examples: dict[str, bytes]
    """By label. Those of a label that the bundle lacks are passed over."""

    @classmethod
    def of(cls, bundle: Bundle) -> Self | None:
        if not bundle.references:
            return None
        try:
            references = cls.model_validate_json(bundle.references)
        except ValidationError as error:
            raise _unusable(bundle, describe_invalid(error)) from error
        if references.embedding_id != embedding_id(bundle):
            raise _unusable(bundle, "it was made for another network")
        return references

    def groups(self, bundle: Bundle, size: int) -> list[Directions]:
        """The examples of each of the bundle's labels."""
        groups = [self.examples.get(label, b"") for label in bundle.settings.labels]
        if any(len(group) % size for group in groups) or sum(map(len, groups)) > MOST_REFERENCES * size:
            raise _unusable(bundle, f"it must hold up to {MOST_REFERENCES} rows of {size} values")
        return [np.frombuffer(group, np.int8).reshape(-1, size) for group in groups]


def _unusable(bundle: Bundle, cause: str) -> EarmarkError:
    return EarmarkError(
        f"Cannot use {bundle.path / REFERENCES_FILE}: {cause}.", "train the model again, or delete that file."
    )
