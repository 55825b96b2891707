"""From a learner's weights to a bundle."""

from pathlib import Path

import keras
import numpy as np

from model.bundle import Bundle, DetectorSettings, Settings
from model.frontend import Floats
from model.training.distillation import student
from model.training.distillation.recipe import Distillation
from model.training.distillation.shards import Crops
from model.training.embedding import whitening
from model.training.export import to_tflite

LOUD_NOISE = "loud_noise"
THRESHOLD = 0.5
_BATCH, _MOST_BATCHES, _CALIBRATION_BATCHES = 128, 48, 4


def to_bundle(
    recipe: Distillation, weights: dict[str, Floats], crops: Crops, filters: Floats, path: Path
) -> Bundle:
    """In int8. Its ranges and its embedding's axes are set on windows of the scenes."""
    random, window = np.random.default_rng(0), recipe.student.window_frames

    def windows() -> Floats:
        return crops.batch(_BATCH, random).frames[:, -window:, :, None]

    listener = student.listener(recipe, weights)
    batches = min(_MOST_BATCHES, 1 + recipe.schedule.steps // 100)
    kernel, bias = whitening(
        np.concatenate([listener.predict_on_batch(windows())[1] for _ in range(batches)])
    )
    dense = keras.layers.Dense(len(bias), name="embedding")
    whitened = keras.Model(listener.inputs, [listener.outputs[0], dense(listener.outputs[1])])
    dense.set_weights([kernel, bias])
    tflite = to_tflite(whitened, [windows() for _ in range(min(batches, _CALIBRATION_BATCHES))])
    return Bundle(path, _settings(recipe), tflite, filters)


def _settings(recipe: Distillation) -> Settings:
    answers = {label: recipe.answer(label) for label in recipe.labels}
    silence = np.zeros((1, recipe.front_end.bands), np.float32)
    smoothing = {label: answer.smoothing_s for label, answer in answers.items()} | {LOUD_NOISE: 0.0}
    detector = DetectorSettings(
        **recipe.detector.model_dump() | {"label_smoothing_s": smoothing},
        thresholds=[THRESHOLD] * len(smoothing),
        muted=[*(label for label, answer in answers.items() if answer.muted), LOUD_NOISE],
    )
    return Settings(
        labels=list(smoothing),
        output_kind="independent",
        rules={label: a.rhythm for label, a in answers.items() if a.rhythm} | {LOUD_NOISE: "loudness"},
        front_end=recipe.front_end,
        window_frames=recipe.student.window_frames,
        streaming=True,
        step_frames=recipe.student.step_frames,
        probabilities_output=0,
        embedding_output=1,
        rest_frame=recipe.front_end.compress(silence, silence[:, 0])[0].tolist(),
        detector=detector,
    )
