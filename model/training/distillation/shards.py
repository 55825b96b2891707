"""Scenes on disk, made once and then read in random crops. No more than a batch is ever in memory."""

import io
import math
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from model.files import write_whole
from model.frontend import Floats
from model.training.distillation.recipe import CROP_STEPS, TEACHER_STEPS, Distillation
from model.training.distillation.scenes import DB_PER_BYTE, LOWEST_DB, SCENE_STEPS, Scene, Stage
from model.training.distillation.teacher import RATE

SHARD_SCENES = 512
_EQUALISER_DB, _MASKED_BANDS = 2.0, 8


class Batch(NamedTuple):
    frames: Floats
    """Crops × frames × bands, as the front end gives them."""
    embeddings: NDArray[np.int8]
    targets: NDArray[np.int8]
    """For each step that has features."""


def make_shards(
    stage: Stage,
    recipe: Distillation,
    seed: int,
    folder: Path,
    advance: Callable[[int, int], None],
) -> list[Path]:
    """Make those that `folder` lacks."""
    scenes = math.ceil(recipe.schedule.scene_hours * 3600 * RATE / (SCENE_STEPS * recipe.step_samples))
    count = math.ceil(scenes / SHARD_SCENES)
    paths = [folder / f"{index}-{min(scenes, SHARD_SCENES)}.npy" for index in range(count)]
    folder.mkdir(parents=True, exist_ok=True)
    for index, path in enumerate(paths):
        if not path.exists():
            played = stage.play(min(scenes, SHARD_SCENES), np.random.default_rng([seed, index]))
            layout = [(name, part.dtype, part.shape) for name, part in played[0]._asdict().items()]
            file = io.BytesIO()
            np.save(file, np.array([tuple(scene) for scene in played], layout))
            write_whole(path, file.getvalue())
        advance(index + 1, count)
    return paths


class Crops:
    def __init__(self, sets: list[list[Path]], recipe: Distillation) -> None:
        """Each set of shards gives the same share of a batch."""
        self._sets: list[list[Any]] = [[np.load(path, mmap_mode="r") for path in shards] for shards in sets]
        self._recipe = recipe

    def batch(self, size: int, random: np.random.Generator) -> Batch:
        student = self._recipe.student
        step, seen = student.step_frames, student.feature_frames // student.step_frames
        labelled = (CROP_STEPS - seen) // TEACHER_STEPS + 1
        crops = []
        for shards in islice(cycle(self._sets), size):
            shard = shards[random.integers(len(shards))]
            scene = Scene(*shard[random.integers(len(shard))].item())
            # Crops that would overhang are moved in, so that the ends are seen as often as the middle.
            last = min(len(scene.embeddings) - labelled, (SCENE_STEPS - CROP_STEPS - 1) // TEACHER_STEPS)
            patch = int(np.clip(random.integers(-last // 3, last + last // 3 + 1), 0, last))
            first = patch * TEACHER_STEPS
            frames = scene.frames[first * step + random.integers(step) :][: CROP_STEPS * step]
            crops.append(
                (
                    frames,
                    scene.embeddings[patch:][:labelled],
                    scene.targets[first + seen - 1 : first + CROP_STEPS],
                )
            )
        frames, embeddings, targets = map(np.stack, zip(*crops, strict=True))
        return Batch(frames * np.float32(DB_PER_BYTE) + np.float32(LOWEST_DB), embeddings, targets)

    def varied(self, size: int, random: np.random.Generator) -> Batch:
        """Each crop through an equaliser of its own, and some with a few bands flattened."""
        batch = self.batch(size, random)
        frames, bands = batch.frames, batch.frames.shape[2]
        waves = np.cos(np.arange(5)[:, None] * np.linspace(0, np.pi, bands))
        floor = np.float32(self._recipe.front_end.floor_db)
        tilt = (random.normal(0, _EQUALISER_DB, (size, 1, 5)) @ waves).astype(np.float32)
        frames += tilt * np.minimum((frames - floor) / 10, 1)
        for crop in frames[: size // 4]:
            start, width = random.integers(bands // 10, bands), random.integers(1, _MASKED_BANDS + 1)
            crop[:, start : start + width] -= random.uniform(3, 15)
        np.maximum(frames, floor, out=frames)
        return batch
