"""Doorbells, each taught by three rings in one room, and rung over everyday sound there and elsewhere."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from model.audio import Samples
from model.bundle import Bundle
from model.training.acoustics import reverberate
from tools.benchmarks.teaching.boards import events, fresh_board, print_share, teach
from tools.benchmarks.teaching.corpus import LEAD_S, RATE, Corpus, Region, over
from tools.rigs.levels import BACKGROUND_DB, at_level

BELLS, RINGS = 24, 3
QUIET_DB = BACKGROUND_DB - 10
LABEL = "my bell"


class Trial(NamedTuple):
    lesson: Samples
    stream: Samples
    rings: list[tuple[str, Region]]
    """Each with the measure that it counts towards."""


def doorbell(random: np.random.Generator) -> Samples:
    """A ding-dong, a four-note chime or a buzzer."""
    kind, pitch_hz, time_s = random.integers(3), random.uniform(450, 1300), np.arange(int(2.5 * RATE)) / RATE
    if kind == 2:
        rattle = 1 + 0.5 * np.sin(2 * np.pi * random.uniform(15, 40) * time_s)
        wave = np.sign(np.sin(np.pi * pitch_hz / 2 * time_s)) * rattle * (time_s < random.uniform(0.6, 1.4))
        return np.asarray(wave, np.float32)
    semitones = random.choice([0, 2, 4, 5, 7, -5], 4) if kind else np.array([0, -random.integers(3, 6)])
    gap_s, decay_s = random.uniform(*((0.22, 0.4) if kind else (0.35, 0.7))), random.uniform(0.25, 0.7)
    wave, strengths = np.zeros(len(time_s)), (1, *random.uniform(0.05, 0.6, 2))
    for index, note_hz in enumerate(pitch_hz * 2 ** (semitones / 12)):
        since_s = np.maximum(time_s - index * gap_s, 0)
        for strength, mode in zip(strengths, (1, 2.76, 5.4), strict=True):  # those of a struck bar
            if note_hz * mode < RATE / 2:
                wave += (
                    strength
                    * np.sin(2 * np.pi * note_hz * mode * since_s)
                    * np.exp(-since_s * mode**0.5 / decay_s)
                )
    return wave.astype(np.float32)


def _lesson_of(ring: Samples, random: np.random.Generator) -> Samples:
    """Three rings, up to 4 s apart and 30 dB above a quiet room."""
    loud, _ = at_level(ring, RATE, QUIET_DB + 30)
    lesson = np.concatenate([np.pad(loud, (round(random.uniform(0.5, 4) * RATE), 0)) for _ in range(3)])
    return np.asarray(lesson + random.standard_normal(len(lesson), np.float32) * 10 ** (QUIET_DB / 20))


def trials(corpus: Corpus, count: int = BELLS) -> Iterator[Trial]:
    random, rooms = np.random.default_rng(0 if corpus.tuning else 2), corpus.rooms()
    bells = [np.pad(doorbell(random), (0, RATE // 2)) for _ in range(count)]
    everyday = corpus.everyday()
    for index, bell in enumerate(bells):
        here, there = (rooms[room] for room in random.permutation(len(rooms))[:2])
        rings = [
            *[("heard in the same room, 10 dB above the background", reverberate(bell, here), 10)] * RINGS,
            *[("heard in another room, 10 dB above the background", reverberate(bell, there), 10)] * RINGS,
            *(
                ("another doorbell is taken for it, 20 dB above", reverberate(bells[index - back], here), 20)
                for back in range(1, RINGS + 1)
            ),
        ]
        parts = [over(everyday, ring, above_db, random) for _, ring, above_db in rings]
        starts_s = LEAD_S + np.arange(len(parts)) * len(parts[0]) / RATE
        placed = [
            (name, Region(at_s, at_s + 1, LABEL)) for (name, _, _), at_s in zip(rings, starts_s, strict=True)
        ]
        yield Trial(_lesson_of(rings[0][1], random), np.concatenate(parts), placed)


def measure(bundle: Bundle, corpus: Corpus) -> None:
    outcomes: dict[str, list[bool]] = defaultdict(list)
    for trial in trials(corpus):
        board = fresh_board(bundle)
        outcomes["three rings were enough"].append(teach(board, LABEL, [trial.lesson], live=True).enough)
        heard = list(events(board, trial.stream))
        for name, ring in trial.rings:
            outcomes[name].append(any(map(ring.explains, heard)))
    for name, shares in outcomes.items():
        print_share(name, shares)
