"""A recipe: every choice that a training run makes, read from a small TOML file."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

from pydantic import Field, ValidationError, model_validator

from model.bundle import DetectorTuning, Strict, describe_invalid
from model.errors import EarmarkError
from model.files import read_bounded
from model.frontend import FrontEndSettings
from model.training.head.recipe import HeadRecipe

RECIPES = Path(__file__).parent / "recipes"
MOST_STEPS = 1_000_000
_MOST_BYTES = 1 << 20
_MOST_LAYERS = 32
_MOST_WEIGHTS = 20_000_000

Kind = TypeVar("Kind", bound=Strict)
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]


class Convolution(NamedTuple):
    channels: Annotated[int, Field(ge=1, le=4096)]
    frames: Count
    bands: Annotated[int, Field(ge=0)]
    """0 spans all the bands that are left."""
    frame_stride: Count = 1
    band_stride: Count = 1


class Network(Strict):
    kind: Literal["streaming", "thesis"]
    window_frames: int = Field(ge=1, le=2048)
    width: float = Field(default=1.0, gt=0, le=8)
    """Multiplies every layer's channels."""
    layers: tuple[Convolution, ...] = Field(default=(), max_length=_MOST_LAYERS)
    dropout: float = Field(default=0.0, ge=0, lt=1)


class Schedule(Strict):
    optimizer: Literal["adamw", "sgd"]
    """AdamW warms up and follows a cosine. SGD has momentum, and its rate halves at every fifth."""
    steps: int = Field(ge=1, le=MOST_STEPS)
    batch_size: int = Field(ge=2, le=4096)
    learning_rate: float = Field(gt=0)
    weight_decay: float = Field(default=0.0, ge=0)
    source_loss: float = Field(default=0.0, ge=0)
    """The weight of a second task, telling recordings apart, which keeps the embedding general."""
    pilot: float = Field(gt=0, le=1)
    """The length of the run that holds a validation split out, as a share of `steps`."""
    patience: Count
    """The pilot stops after this many checks, of 20, with no better validation loss."""
    fine_tune: bool = False
    """Whether to start from the weights of esc10."""


class Augmentation(Strict):
    copies: int = Field(default=1, ge=1, le=64)
    """Versions of each clip, each at its own speed and in its own room."""
    speed: float = Field(default=1.0, ge=1, le=2)
    """The greatest change of speed, as a factor up or down."""
    tempo: float = Field(default=1.0, ge=1, le=2)
    """The same for speed without pitch."""
    room: Share = 0.0
    equaliser_db: float = Field(default=0.0, ge=0, le=30)
    band_limit: Share = 0.0
    mask: Share = 0.0
    mix: Share = 0.0
    snr_db: tuple[float, float] = (40.0, 60.0)


class Negatives(Strict):
    share: float = Field(default=0.0, ge=0, lt=1)
    """The share of `unknown` in each batch. With 0 the model has no such output."""
    synthetic_clips: int = Field(default=0, ge=0, le=20_000)
    synthetic_weight: float = Field(default=1.0, gt=0)
    """How often synthetic sounds are drawn, where all the background folders together count 1."""
    warped_weight: float = Field(default=0.0, ge=0)
    """The same for the classes' own clips at a speed that makes them something else."""
    steady_copies: int = Field(default=0, ge=0, le=64)
    """How many plain noises with each clip's spectrum join those."""


class Detector(DetectorTuning):
    """Labels in `label_smoothing_s` that the data lacks are passed over."""

    lowest_threshold: float = Field(gt=0, le=1)
    highest_threshold: float = Field(gt=0, le=1)
    caution: float = Field(ge=0)
    """How many points of a class's recall are worth losing for a threshold one point higher."""
    false_alarm_cost: float = Field(ge=0)
    """How many points of a class's recall are worth losing for one point of false alarms."""


class Recipe(Strict):
    format_version: Literal[1] = 1
    name: str
    front_end: FrontEndSettings = FrontEndSettings()
    network: Network
    schedule: Schedule
    augmentation: Augmentation = Augmentation()
    negatives: Negatives = Negatives()
    detector: Detector

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.detector.lowest_threshold > self.detector.highest_threshold:
            raise ValueError("detector.lowest_threshold must not exceed highest_threshold")
        if self.network.kind == "thesis":
            if self.negatives.share or self.schedule.source_loss or self.schedule.fine_tune:
                raise ValueError("the thesis network takes no negatives, source_loss or fine_tune")
            return self
        if not (self.network.layers and self.negatives.share and self.negatives.synthetic_clips >= 50):
            raise ValueError("a streaming network needs layers, negatives.share and 50 synthetic_clips")
        frames, bands = self.network.window_frames, self.front_end.bands
        channels, weights = 1.0, 0.0
        for number, layer in enumerate(self.network.layers, start=1):
            inputs, channels = channels, layer.channels * self.network.width
            weights += inputs * channels * min(layer.frames, frames) * min(layer.bands or bands, bands)
            if weights > _MOST_WEIGHTS:
                raise ValueError(f"the network has more than {_MOST_WEIGHTS:,} weights")
            frames, unused = divmod(frames - layer.frames + layer.frame_stride, layer.frame_stride)
            bands = (bands - (layer.bands or bands)) // layer.band_stride + 1
            if frames < 1 or bands < 1:
                raise ValueError(f"layer {number} is larger than its input")
            if unused:
                raise ValueError(f"layer {number} leaves frames unused, so change window_frames")
        return self

    def changed(self, **sections: Any) -> "Recipe":
        """A copy with some values replaced, as in `changed(schedule={"steps": 100})`."""
        return _validate(Recipe, _merge(self.model_dump(), sections), self.name)


def load_any_recipe(name_or_path: str | Path) -> Recipe | HeadRecipe:
    """One with a section `head` adds classes to the home model, and any other trains a whole network."""
    fields = read_fields(name_or_path)
    return _validate(HeadRecipe, fields, str(name_or_path)) if "head" in fields else load_recipe(name_or_path)


def load_recipe(name_or_path: str | Path) -> Recipe:
    """Read a shipped recipe by name, or a TOML file. `extends` names the shipped one that it changes."""
    fields = read_fields(name_or_path)
    if "student" in fields:
        raise EarmarkError(
            f"The recipe {name_or_path} distils a model, and needs a teacher.",
            "give it to `earmark train` with --teacher FILE; see docs/distillation.md.",
        )
    return _validate(Recipe, fields, str(name_or_path))


def read_fields(name_or_path: str | Path, shipped_only: bool = False) -> dict[str, Any]:
    shipped = {path.stem: path for path in sorted(RECIPES.glob("*.toml"))}
    path = shipped.get(str(name_or_path), Path(name_or_path))
    if not path.is_file() or (shipped_only and name_or_path not in shipped):
        choices = ("" if shipped_only else "a TOML file, or ") + f"one of: {', '.join(shipped)}"
        raise EarmarkError(f"There is no recipe {name_or_path}.", f"give {choices}.")
    try:
        fields = tomllib.loads(read_bounded(path, _MOST_BYTES).decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise EarmarkError(f"Cannot read the recipe {path}: {error}.", "it must be TOML in UTF-8.") from error
    parent = fields.pop("extends", None)
    return _merge(read_fields(str(parent), shipped_only=True) if parent else {}, {"name": path.stem} | fields)


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: base[key] | value if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }


def _validate(kind: type[Kind], fields: dict[str, Any], name: str) -> Kind:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        raise EarmarkError(
            f"The recipe {name} is not valid: {describe_invalid(error)}.",
            'start it with extends = "head" or "default", and see docs/training.md for its keys.',
        ) from error
