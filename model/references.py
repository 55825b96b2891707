"""What a bundle ships for its learner to measure against: examples of its labels, and everyday sounds."""

from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, ValidationError

from model.bundle import REFERENCES_FILE, Bundle, Strict, describe_invalid
from model.embedding_id import embedding_id
from model.errors import EarmarkError

MOST_REFERENCES = 1024
"""They take a byte of flash for each value, and the listener compares some of them with every step."""

Directions = NDArray[np.int8]


class References(Strict):
    """The contents of references.json. Directions are rows of signed bytes, in base64."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format_version: Literal[1] = 1
    embedding_id: bytes
    embedding_steps: Annotated[int, Field(ge=1)]
    """For how many steps a sound stays in the embedding."""
    examples: dict[str, bytes]
    """By label. Those of a label that the bundle lacks are passed over."""
    everyday: bytes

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
        """The examples of each of the bundle's labels, and then the everyday sounds."""
        groups = [*(self.examples.get(label, b"") for label in bundle.settings.labels), self.everyday]
        if any(len(group) % size for group in groups) or sum(map(len, groups)) > MOST_REFERENCES * size:
            raise _unusable(bundle, f"it must hold up to {MOST_REFERENCES} rows of {size} values")
        return [np.frombuffer(group, np.int8).reshape(-1, size) for group in groups]


def _unusable(bundle: Bundle, cause: str) -> EarmarkError:
    return EarmarkError(
        f"Cannot use {bundle.path / REFERENCES_FILE}: {cause}.", "train the model again, or delete that file."
    )
