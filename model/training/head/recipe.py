"""The choices in training a head."""

from typing import Annotated, Literal

from pydantic import Field

from model.bundle import Strict

BASE = "home"
"""The model that a head is added to."""

Decibels = Annotated[float, Field(ge=-30, le=120)]


class Variation(Strict):
    copies: int = Field(ge=0, le=64)
    """Versions of each clip besides itself, each at its own speed, in its own room and noise."""
    speed: float = Field(ge=1, le=2)
    room: float = Field(ge=0, le=1)
    snr_db: tuple[Decibels, Decibels]


class Learning(Strict):
    stiffness: float = Field(ge=1e-4, le=1e4)
    """The penalty on the weights' squares."""
    eagerness: float = Field(ge=-10, le=10)
    """Added to every logit. More hears fainter and stranger examples, and raises more false events."""
    smoothing_s: float = Field(ge=0)


class HeadRecipe(Strict):
    format_version: Literal[1] = 1
    name: str
    head: Learning
    augmentation: Variation
