"""The recordings that teaching is measured on, and which of them may choose its constants."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from host.link.messages import Event
from model import audio
from model.audio import Samples
from tools.rigs.levels import BACKGROUND_DB, at_level

RATE = 16_000
LEAD_S = 5
SLACK_S = 2.5
"""How far from a labelled stretch its event may start."""
_SAME = {"co_alarm": "smoke_alarm"}


class Region(NamedTuple):
    start_s: float
    end_s: float
    label: str
    """With `?` before it, the stretch may hold that sound."""

    def explains(self, event: Event) -> bool:
        is_near = self.start_s - SLACK_S <= event.start <= self.end_s + SLACK_S
        return is_near and self.label.removeprefix("?") == _SAME.get(event.label, event.label)


@dataclass(frozen=True)
class Corpus:
    folder: Path
    rooms_folder: Path
    tuning: bool

    def streams(self, kind: str, role: str | None = None) -> list[Path]:
        role = role or ("tune" if self.tuning else "test")
        return sorted((self.folder / role).glob(f"{kind}-*.flac"))

    def everyday(self) -> Samples:
        """Forty minutes of it, to lie under other sounds."""
        return np.concatenate([load(stream) for stream in self.streams("everyday")[:4]])

    def rooms(self) -> list[Samples]:
        """Half a second of each, from its direct sound."""
        responses = map(load, audio.find_audio(self.rooms_folder))
        return [response[np.abs(response).argmax() :][: RATE // 2] for response in responses]

    def esc50(self, target: int) -> tuple[list[Path], list[Path]]:
        """The clips of one class that may be taught, and those that are asked about."""
        clips, asked = sorted((self.folder / "esc50").glob(f"*-{target}.wav")), "4" if self.tuning else "5"
        return [clip for clip in clips if clip.name[0] < asked], [
            clip for clip in clips if clip.name[0] == asked
        ]


def over(everyday: Samples, sound: Samples, above_db: float, random: np.random.Generator) -> Samples:
    """The sound over a piece of everyday sound, which starts LEAD_S before it and ends a second after it."""
    length = len(sound) + (LEAD_S + 1) * RATE
    first = random.integers(len(everyday) - length)
    mixed = at_level(everyday[first : first + length], RATE, BACKGROUND_DB)[0].astype(np.float32)
    mixed[LEAD_S * RATE :][: len(sound)] += at_level(sound, RATE, BACKGROUND_DB + above_db)[0]
    return mixed


def load(path: Path) -> Samples:
    return audio.load(path, RATE)


def regions(stream: Path) -> list[Region]:
    rows = (line.split("\t") for line in stream.with_suffix(".txt").read_text().splitlines())
    return [Region(float(start), float(end), label) for start, end, label in rows]
