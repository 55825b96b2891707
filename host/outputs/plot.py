"""A picture of a recording's spectrogram with its events."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from host.link.description import Description
from host.link.messages import Event
from host.outputs.events import one_line
from host.outputs.update import Update
from model.frontend import Floats

COLUMNS = 2000


class Plot:
    """Memory does not grow with the recording: when its columns are full, each two become one."""

    def __init__(self, model: Description) -> None:
        self._model = model
        self._columns: Floats = np.full((COLUMNS, model.settings.front_end.bands), -np.inf, np.float32)
        self._frames, self._frames_per_column = 0, 1
        self._events: list[Event] = []

    def add(self, update: Update) -> None:
        self._events += [event for event in update.events if event.end is not None]
        if update.frames is None:
            return
        values = update.frames.values
        while self._frames + len(values) > COLUMNS * self._frames_per_column:
            self._columns[: COLUMNS // 2] = np.maximum(self._columns[0::2], self._columns[1::2])
            self._columns[COLUMNS // 2 :] = -np.inf
            self._frames_per_column *= 2
        np.maximum.at(
            self._columns, (self._frames + np.arange(len(values))) // self._frames_per_column, values
        )
        self._frames += len(values)

    def save(self, path: Path, title: str) -> None:
        front_end = self._model.settings.front_end
        used = max(1, -(-self._frames // self._frames_per_column))
        seconds = used * self._frames_per_column / front_end.frames_per_second
        labels = list(dict.fromkeys(event.label for event in self._events))
        lanes_in = 0.3 * max(1, len(labels))
        figure = Figure((12, 3.6 + lanes_in), layout="constrained")
        above, below = figure.subplots(2, sharex=True, height_ratios=(3, lanes_in))

        above.imshow(
            self._columns[:used].T,
            "magma",
            origin="lower",
            aspect="auto",
            extent=(0, seconds, -0.5, front_end.bands - 0.5),
        )
        bands = np.linspace(0, front_end.bands - 1, 6).round().astype(int)
        centres_hz = self._model.filters[bands].argmax(axis=1) * front_end.sample_rate / front_end.fft_size
        above.set_yticks(bands, [f"{hz:.0f}" for hz in centres_hz])
        above.set_ylabel("mel band (Hz)")
        above.set_title(one_line(title), parse_math=False)

        for lane, label in enumerate(labels):
            spans = [
                (event.start, (event.end or 0) - event.start)
                for event in self._events
                if event.label == label
            ]
            below.broken_barh(spans, (lane - 0.35, 0.7), color=colormaps["tab10"](lane % 10), linewidth=0.5)
        below.set_yticks(range(len(labels) or 1), labels or ["no events"], parse_math=False)
        below.set(xlabel="seconds", xlim=(0, seconds), ylim=(max(1, len(labels)) - 0.5, -0.5))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
            figure.savefig(path, dpi=120)
