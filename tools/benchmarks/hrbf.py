"""HRBF on Franke's function with a patch of ripples: its error, its speed beside SciPy's, and its plot."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from model.hrbf import HRBFRegressor, OnlineHRBFRegressor
from model.hrbf.grid import Reals
from tools.rigs.surface import (
    FINE_LAYER,
    NOISE,
    SQUARE,
    errors,
    from_patch,
    sample,
)

SCIPY_SMOOTHINGS = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)


def _report(name: str, fit: Callable[[], Callable[[Reals], Reals]], queries: Reals) -> float:
    start = time.process_time()
    predicted = fit()(queries)
    seconds = time.process_time() - start
    overall, patch = errors(queries, predicted)
    print(f"{name:28} {seconds:7.2f} s   error {overall:.3f} × noise, in the patch {patch:.3f}", flush=True)
    return seconds


def accuracy() -> None:
    print("100,000 points")
    points, values = sample(100_000, seed=1)
    for model in (HRBFRegressor(), OnlineHRBFRegressor(bounds=SQUARE)):
        _report(type(model).__name__, lambda: model.fit(points, values).predict, sample(100_000, 2)[0])  # noqa: B023
        fine = from_patch(np.concatenate(model.centres_[FINE_LAYER:]))
        print(f"  units by layer: {[len(centres) for centres in model.centres_]}")
        print(f"  the farthest from layer {FINE_LAYER} on is {fine.max():.2f} radii from the patch's centre")


def speed(count: int) -> None:
    from scipy.interpolate import RBFInterpolator

    print(f"Fitting and predicting {count:,} points")
    points, values = sample(count, seed=3)
    queries, trial = sample(count, seed=4)[0], sample(10_000, seed=5)[0]

    def scipy_fit(smoothing: float) -> Any:
        return RBFInterpolator(points, values, neighbors=50, smoothing=smoothing)

    best = min(SCIPY_SMOOTHINGS, key=lambda smoothing: errors(trial, scipy_fit(smoothing)(trial))[0])
    ours = _report("HRBFRegressor", lambda: HRBFRegressor().fit(points, values).predict, queries)
    theirs = _report(f"SciPy, smoothing={best}", lambda: scipy_fit(best), queries)
    print(f"  {theirs / ours:.1f} times as fast")


def growth() -> None:
    print("The cost of one more point, splits included")
    points, values = sample(1_060_000, seed=6)
    model, seen = OnlineHRBFRegressor(bounds=SQUARE), 0
    for size in (10_000, 100_000, 1_000_000):
        model.partial_fit(points[seen:size], values[seen:size])
        seen, costs = size, []
        for group, calls in ((1, 1000), (1000, 50)):
            start = time.process_time()
            for _ in range(calls):
                model.partial_fit(points[seen : seen + group], values[seen : seen + group])
                seen += group
            costs.append((time.process_time() - start) / (group * calls) * 1e6)
        print(
            f"  after {size:9,}: {costs[0]:5.0f} µs alone, {costs[1]:4.1f} µs in groups of 1,000", flush=True
        )


def plot(path: Path) -> None:
    from matplotlib.figure import Figure

    (points, values), (held_points, held_values) = sample(100_000, seed=1), sample(100_000, seed=2)
    model = HRBFRegressor().fit(points, values)
    side = 300
    pixels = (np.mgrid[:side, :side][::-1].reshape(2, -1).T + 0.5) / side
    figure = Figure(figsize=(12, 8.2), layout="constrained")
    axes = figure.subplot_mosaic("abcd;efgh;iiii", height_ratios=[1, 1, 0.85])
    colours: dict[str, Any] = {"vmin": -0.1, "vmax": 1.25, "cmap": "turbo"}
    axes["a"].scatter(points[:, 0], points[:, 1], c=values, s=0.5, linewidths=0, **colours)
    axes["a"].set_title("100,000 noisy points")
    units = np.cumsum([len(centres) for centres in model.centres_])
    stages = list(model.staged_predict(pixels))
    for name, layer in zip("bcdefg", (2, 3, 4, 6, 7, len(stages) - 1), strict=True):
        axes[name].imshow(stages[layer].reshape(side, side), origin="lower", extent=(0, 1, 0, 1), **colours)
        axes[name].set_title(f"Layers 0 to {layer}: {units[layer]:,} units")
    for layer, centres in enumerate(model.centres_[5:], 5):
        axes["h"].scatter(centres[:, 0], centres[:, 1], s=2.0 ** (7 - layer), linewidths=0, label=str(layer))
    axes["h"].set_title("Units of the finer layers")
    axes["h"].legend(loc="lower left", ncols=2, markerscale=3, fontsize="small")
    for name in "abcdefgh":
        axes[name].set(xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[], aspect="equal")

    # Told that there is no noise, the network goes on to fit it.
    unchecked = HRBFRegressor(noise=0, min_points=1).fit(points, values)
    for fitted, style, note in ((model, "o-", ""), (unchecked, ".:", ", noise=0, min_points=1")):
        counts = np.cumsum([len(centres) for centres in fitted.centres_])
        for name, colour, X, y in (
            ("training", "C0", points, values),
            ("validation", "C3", held_points, held_values),
        ):
            rms = [np.sqrt(np.mean(np.square(stage - y))) for stage in fitted.staged_predict(X)]
            axes["i"].loglog(counts, rms, style, color=colour, label=name + note)
    axes["i"].axhline(NOISE, color="grey", linewidth=0.8, label="the noise")
    axes["i"].set(xlabel="Units", ylabel="RMS error")
    axes["i"].set_yticks([0.03, 0.05, 0.1, 0.2], ["0.03", "0.05", "0.1", "0.2"])
    axes["i"].set_yticks([], minor=True)
    axes["i"].legend(ncols=3)
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=1_000_000, help="how many to race SciPy on")
    parser.add_argument("--plot", type=Path, help="draw the example into this file, and measure nothing")
    arguments = parser.parse_args()
    if arguments.plot:
        plot(arguments.plot)
        return
    accuracy()
    growth()
    speed(arguments.points)


if __name__ == "__main__":
    main()
