"""From a data set to a checked bundle."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from host.build.firmware import build_firmware
from host.device.board import Board
from host.device.verdict import verdict
from host.home import home
from host.training.bundle_folder import check_output, replacing
from host.training.dataset import Dataset, choose_recipe
from host.training.head import HeadTrainer, check_classes
from host.training.held_out import HeldOut
from host.training.pages import render
from host.training.scoring import Scorer, calibrate, with_thresholds
from host.training.workers import one_blas_thread
from model.bundle import WEIGHTS_FILE, Bundle
from model.datasets.sounds import Sound, class_labels
from model.errors import EarmarkError
from model.frontend import Floats
from model.progress import Report, no_report
from model.training.head.recipe import BASE, HeadRecipe
from model.training.negatives import SYNTHETIC
from model.training.quiet import quietly
from model.training.recipe import Recipe, load_recipe

if TYPE_CHECKING:
    from model.training.fit import Check
    from model.training.trainer import Trainer

_CHECKED_ON_BOARD = 3

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    held_out: HeldOut
    weights: list[Floats] = field(default_factory=list)
    """This and the rest are of a whole network."""
    curve: list["Check"] = field(default_factory=list)
    steps: int = 0


@one_blas_thread()
def train(
    data: Path,
    output: Path,
    recipe: str | Path | Recipe | HeadRecipe | None = None,
    backgrounds: Sequence[Path] = (),
    seed: int = 0,
    force: bool = False,
    report: Report = no_report,
    keep_alerts: bool = True,
) -> Trained:
    """Train, score on held-out recordings, and write the bundle `output`.

    A whole network's run resumes when it is called again with the same data, recipe and seed.
    """
    output = output.resolve()
    check_output(output, force)
    dataset = Dataset.find(data, backgrounds)
    recipe = choose_recipe(recipe)
    if isinstance(recipe, HeadRecipe):
        trained, card = _add_classes(dataset, recipe, data.resolve().name, output, seed, keep_alerts, report)
        check_output(output, force)
        with replacing(output) as new:
            replace(trained.bundle, path=new).write(card)
        return trained
    sounds = dataset.read_to_train(recipe, report)
    report("Preparing", 0, 1)
    trainer = new_trainer(recipe, sounds, class_labels(sounds), seed)
    report("Preparing", 1, 1)
    if trainer.folder.exists():
        log.info("Resuming an interrupted run.")
    _check_fit(trainer, output, report)
    trained = run(trainer, output, report)
    _check_on_board(trained.bundle, sounds, report)
    check_output(output, force)
    write(trained, trainer, data.resolve().name)
    shutil.rmtree(trainer.folder, ignore_errors=True)
    return trained


def _add_classes(
    dataset: Dataset,
    recipe: HeadRecipe,
    data_name: str,
    output: Path,
    seed: int,
    keep_alerts: bool,
    report: Report,
) -> tuple[Trained, str]:
    """The bundle and its card."""
    check_classes(Bundle.load(BASE), class_labels(dataset.clips), keep_alerts)
    sounds = dataset.read_to_train(recipe, report)
    trainer = HeadTrainer(recipe, sounds, seed, report)
    bundle, held_out = trainer.train(class_labels(sounds), output, keep_alerts, report)
    values = {
        "base": BASE,
        "recipe": recipe,
        "seed": seed,
        "keep_alerts": keep_alerts,
        "data_name": data_name,
    }
    return Trained(bundle, held_out), render(
        "head.md", bundle=bundle, sounds=sounds, held_out=held_out, **values
    )


def new_trainer(recipe: Recipe, sounds: Sequence[Sound], classes: Sequence[str], seed: int) -> "Trainer":
    with quietly():  # TensorFlow takes seconds to load, which no refusal should wait for.
        from model.training.trainer import Trainer
    return Trainer(recipe, sounds, classes, seed, home() / "training")


def run(trainer: "Trainer", path: Path, report: Report) -> Trained:
    """Both runs, with the pilot's thresholds given to the final weights. Nothing is written to `path`."""
    report("Augmenting", 0, 1)
    trainer.supply()
    report("Augmenting", 1, 1)
    pilot = trainer.pilot(report)
    report("Calibrating thresholds", 0, 1)
    unseen = list(compress(trainer.sounds, trainer.held_out))
    pilot_bundle = trainer.bundle(pilot.weights, path, keep=~trainer.held_out)
    thresholds = calibrate(pilot_bundle, unseen, trainer.recipe.detector, trainer.seed)
    scorer = Scorer(with_thresholds(pilot_bundle, thresholds))
    real = [sound for sound in unseen if not sound.kind.startswith(SYNTHETIC)]
    held_out = HeldOut.of(scorer.classes, [(sound, scorer.score(sound)) for sound in real])
    report("Calibrating thresholds", 1, 1)
    final = trainer.final(pilot, report)
    bundle = with_thresholds(trainer.bundle(final.weights, path), thresholds)
    return Trained(bundle, held_out, final.weights, pilot.curve, final.best_step)


def write(trained: Trained, trainer: "Trainer", data_name: str) -> None:
    """Put the whole bundle in place at once, instead of any that is there."""
    with replacing(trained.bundle.path) as new:
        card = render("card.md", trained=trained, trainer=trainer, data_name=data_name)
        replace(trained.bundle, path=new).write(card)
        np.savez(new / WEIGHTS_FILE, *trained.weights)


def _check_fit(trainer: "Trainer", path: Path, report: Report) -> None:
    """A network of the user's own is built untrained, so that one too large costs no training."""
    from model.training import networks

    recipe = trainer.recipe
    shipped = [load_recipe(name) for name in ("default", "baseline")]
    if not any((recipe.network, recipe.front_end) == (each.network, each.front_end) for each in shipped):
        report("Checking the size", 0, 1)
        build_firmware(
            trainer.bundle(networks.build(recipe, len(trainer.labels)).listener.get_weights(), path)
        )
        report("Checking the size", 1, 1)


def _check_on_board(bundle: Bundle, sounds: Sequence[Sound], report: Report) -> None:
    """The Cortex-M4 firmware must give what the PC's listener, which set the thresholds, does."""
    examples = list({sound.label: sound for sound in sounds}.values())[:_CHECKED_ON_BOARD]
    report("Checking on the virtual board", 0, len(examples))
    scorer = Scorer(bundle)
    with Board.open("virtual", model=bundle) as board:
        for done, sound in enumerate(examples, start=1):
            heard, expected = (
                verdict(bundle.settings.labels, board.listen([sound.samples]), bundle.settings),
                scorer.score(sound).verdict,
            )
            shares = [list(answer.probabilities.values()) for answer in (heard, expected)]
            if heard.label != expected.label or not np.allclose(shares[0], shares[1], atol=1e-4):
                raise EarmarkError(
                    f"The virtual board and the PC disagree on {sound.name}, so no bundle was written.",
                    "this is a fault in Earmark; please report it with the recipe.",
                )
            report("Checking on the virtual board", done, len(examples))
