"""How large a network the data can support: one pilot run at each of several widths."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from host.device.board import Board
from host.training.dataset import Dataset
from host.training.train import new_trainer
from host.training.workers import Workers
from model.bundle import Bundle
from model.datasets.sounds import Sound, class_labels
from model.errors import EarmarkError
from model.progress import Report
from model.training.recipe import Recipe, load_recipe

PENALTY = 0.01
"""The error rate that a network must save for each doubling of its parameters."""


@dataclass(frozen=True)
class Size:
    width: float
    parameters: int
    cycles: float | None
    """Estimated, for a second of audio. None if the network does not fit the board."""
    training_error: float
    validation_error: float

    @property
    def cost(self) -> float:
        return self.validation_error + PENALTY * math.log2(self.parameters)


@dataclass(frozen=True)
class Sweep:
    recipe_name: str
    sizes: list[Size]

    @property
    def best(self) -> Size:
        return min(self.sizes, key=lambda size: (size.cycles is None, size.cost))


def sweep(
    dataset: Dataset,
    recipe_name: str | None,
    widths: Sequence[float],
    seed: int,
    workers: Workers,
    report: Report,
) -> Sweep:
    """Every width trains from scratch, and is validated on the same split."""
    recipe = load_recipe(recipe_name or "default").changed(schedule={"fine_tune": False})
    tasks = {
        f"Width {width:g}": partial(_try, recipe.changed(network={"width": width}), seed)
        for width in sorted(widths)
    }
    return Sweep(recipe.name, workers.run(tasks, dataset.read_to_train(recipe, report), "Widths", report))


def _try(recipe: Recipe, seed: int, sounds: Sequence[Sound], report: Report) -> tuple[Size, Path]:
    trainer = new_trainer(recipe, sounds, class_labels(sounds), seed)
    pilot = trainer.pilot(report)
    cycles = _cycles_per_second(trainer.bundle(pilot.weights, Path("sweep"), keep=~trainer.held_out))
    best = next(check for check in pilot.curve if check.step == pilot.best_step)
    parameters = sum(array.size for array in pilot.weights)
    size = Size(recipe.network.width, parameters, cycles, best.training_error, best.validation_error)
    return size, trainer.folder


def _cycles_per_second(bundle: Bundle) -> float | None:
    settings = bundle.settings
    noise = np.random.default_rng(0).normal(0, 0.05, settings.front_end.sample_rate).astype(np.float32)
    try:
        with Board.open("virtual", model=bundle, estimate_cycles=True) as board:
            cycles = [
                decision.cycles or 0 for decision in board.stream().hear(bundle.front_end().feed(noise))
            ]
    except EarmarkError:
        return None
    return float(np.median(cycles)) * settings.front_end.frames_per_second / settings.step_frames
