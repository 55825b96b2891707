"""How much a model's last hidden layer knows: a linear probe on ESC-50, fitted on folds 1 to 4."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from model.audio import load
from model.bundle import Bundle
from model.features.network import Network
from model.features.tracer import Tracer

HELD_OUT = 5


def main(
    esc50: Annotated[Path, typer.Argument(help="Its clips, named FOLD-SOURCE-TAKE-CLASS.wav.")],
    model: str = "home",
) -> None:
    bundle, paths = Bundle.load(model), sorted(esc50.glob("*.wav"))
    settings = bundle.settings
    network = Network(bundle.tflite)
    logits = network.producer(network.outputs[settings.probabilities_output]).inputs[0]
    tracer = Tracer(bundle, [network.producer(logits).inputs[0]])
    rows = []
    for path in paths:
        frames = bundle.front_end().feed(load(path, settings.front_end.sample_rate)).values
        hidden = np.concatenate([values for (values,) in tracer.trace([frames])])
        rows.append(np.sqrt(hidden[: len(frames) // settings.step_frames + 2].mean(axis=0).clip(0)))
    features = np.array(rows)
    folds, classes = np.array([[int(path.stem.split("-")[at]) for path in paths] for at in (0, -1)])
    known = folds != HELD_OUT
    probe = GridSearchCV(
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)),
        {"logisticregression__C": [0.01, 0.05, 0.3]},
        cv=PredefinedSplit(folds[known]),
    ).fit(features[known], classes[known])
    right = probe.predict(features[~known]) == classes[~known]
    print(f"Fold {HELD_OUT}: {right.mean():.1%} ({right.sum()} of {len(right)})")


if __name__ == "__main__":
    typer.run(main)
