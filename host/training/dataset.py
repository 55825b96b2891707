"""Getting a data set ready for training or scoring, with every complaint made before either starts."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from host.link.protocol import MAX_LABELS
from model.bundle import UNKNOWN, Bundle
from model.datasets.layouts import Clip, find_background, find_clips
from model.datasets.sounds import Sound, class_labels, read_sounds
from model.datasets.splits import divide_lone_recordings
from model.errors import EarmarkError
from model.progress import Report
from model.training.head.recipe import BASE, HeadRecipe
from model.training.recipe import Recipe, load_any_recipe

_FEW_CLIPS = 5

log = logging.getLogger(__name__)


def choose_recipe(recipe: str | Path | Recipe | HeadRecipe | None) -> Recipe | HeadRecipe:
    return recipe if isinstance(recipe, Recipe | HeadRecipe) else load_any_recipe(recipe or "head")


@dataclass(frozen=True)
class Dataset:
    clips: list[Clip]
    """Its own, then those of the background folders."""

    @classmethod
    def find(cls, data: Path, backgrounds: Sequence[Path]) -> "Dataset":
        """Each file counts once. Where the data set and a background overlap, the inner folder has it."""
        own = find_clips(data)
        places = {clip: clip.path.resolve() for clip in own}
        taken = set(places.values())
        extra: dict[Path, Clip] = {}
        for folder in backgrounds:
            inside = data.resolve() in folder.resolve().parents
            for clip in find_background(folder):
                if (place := clip.path.resolve()) not in taken or inside:
                    extra.setdefault(place, clip)
        return cls([*(clip for clip in own if places[clip] not in extra), *extra.values()])

    @property
    def overlaps_esc10(self) -> bool:
        """Whether some clips seem to be those that the shipped models were trained on."""
        return any(clip.label != UNKNOWN and clip.seems_from_esc10 for clip in self.clips)

    @property
    def has_regions(self) -> bool:
        return any(clip.regions is not None for clip in self.clips)

    def read(self, sample_rate: int, report: Report) -> list[Sound]:
        sounds = read_sounds(self.clips, sample_rate, lambda done: report("Reading", done, len(self.clips)))
        counts = Counter(sound.label for sound in sounds)
        classes = class_labels(self.clips)
        if empty := [label for label in classes if not counts[label]]:
            raise EarmarkError(
                f"The class {', '.join(empty)} has no clip with sound in it.", "record it again."
            )
        if not sounds:
            raise EarmarkError("No clip has any sound in it.", "record them again.")
        log.info(f"Clips: {', '.join(f'{label} ({count})' for label, count in counts.items())}.")
        spellings: dict[str, str] = {}
        for label in classes:
            if (first := spellings.setdefault(label.casefold(), label)) != label:
                log.warning(f"{first} and {label} count as two classes. If they are one, spell them alike.")
        return sounds

    def read_to_train(self, recipe: Recipe | HeadRecipe, report: Report) -> list[Sound]:
        classes = class_labels(self.clips)
        has_unknown = isinstance(recipe, HeadRecipe) or recipe.negatives.share > 0
        fewest = 1 if has_unknown else 2
        if not fewest <= len(classes) < MAX_LABELS:
            raise EarmarkError(
                f"The data set has too {'few' if len(classes) < fewest else 'many'} classes: {len(classes)}.",
                f"the recipe {recipe.name} takes from {fewest} to {MAX_LABELS - 1}, besides {UNKNOWN}.",
            )
        front_end = (
            Bundle.load(BASE).settings.front_end if isinstance(recipe, HeadRecipe) else recipe.front_end
        )
        sounds = self.read(front_end.sample_rate, report)
        counts = Counter(sound.label for sound in sounds)
        for label in classes:
            if counts[label] < _FEW_CLIPS:
                log.warning(f"The class {label} has too few clips to learn well. Give it 10 or more.")
        if counts[UNKNOWN] and not has_unknown:
            log.warning(f"The recipe {recipe.name} has no {UNKNOWN}, so it learns nothing from those clips.")
        return divide_lone_recordings(sounds)
