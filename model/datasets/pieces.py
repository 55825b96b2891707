"""Finding the sound inside each clip, and cutting long recordings into pieces that each have one label."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from model.audio import Samples
from model.bundle import UNKNOWN
from model.datasets.regions import Region, merged
from model.datasets.spans import Span, standing_out

PIECE_S = 5.0
LONG_S = 10.0
"""A recording of at least this length is cut into pieces of up to about PIECE_S."""
_CONTEXT_S = 1.0
_GUARD_S = 0.5
"""No label is this exact, so what lies so close to one is not background."""
_SHORTEST_MARK_S = 0.2
_SILENT_PIECE_POWER = 1e-4
_SUDDEN_SHARE = 0.6


@dataclass(frozen=True, eq=False)
class Sound:
    name: str
    label: str
    source: str
    samples: Samples = field(repr=False)
    fold: int | None = None
    kind: str = ""
    start_s: float | None = None
    """Where it begins, if it is a piece of a longer recording."""
    spans: tuple[Span, ...] = ()
    """Where in its samples the sound is. With none, all along."""
    also: frozenset[str] = frozenset()
    """Other labels that may be heard in it."""

    @property
    def title(self) -> str:
        return self.name if self.start_s is None else f"{self.name} at {self.start_s:g} s"


def locate(sounds: Sequence[Sound], sample_rate: int) -> list[Sound]:
    """Give spans to the clips of each class that mostly stands out, and none to a steady one with a bang."""
    spans = {sound: standing_out(sound.samples, sample_rate) for sound in sounds if sound.label != UNKNOWN}
    votes = defaultdict(list)
    for sound, found in spans.items():
        votes[sound.label].append(bool(found))
    sudden = {label for label, cast in votes.items() if np.mean(cast) >= _SUDDEN_SHARE}
    return [replace(sound, spans=tuple(spans[sound])) if sound.label in sudden else sound for sound in sounds]


def cut(sound: Sound, sample_rate: int) -> list[Sound]:
    """A short clip stays whole. The pauses of a long one become background, unless they are silent."""
    if len(sound.samples) < LONG_S * sample_rate:
        return [sound]
    if sound.spans:
        pieces = cut_by_regions(sound, [Region(*span, sound.label) for span in sound.spans], sample_rate)
    else:
        pieces = list(_even_pieces(sound, 0, len(sound.samples) / sample_rate, sample_rate))
    powers = [piece.samples.var() for piece in pieces]
    quietest = 0.0 if sound.label == UNKNOWN else _SILENT_PIECE_POWER * max(powers)
    return [piece for piece, power in zip(pieces, powers, strict=True) if power > quietest]


def cut_by_regions(recording: Sound, regions: Sequence[Region], sample_rate: int) -> list[Sound]:
    """Each labelled sound with the moments around it, and the stretches with no label as background."""
    seconds = len(recording.samples) / sample_rate
    marked = merged((region for region in regions if region.label != UNKNOWN), _CONTEXT_S)
    pieces: list[Sound] = []
    free_s = 0.0
    for region in [*marked, Region(seconds + _GUARD_S, seconds, UNKNOWN, certain=False)]:
        if region.start - _GUARD_S - free_s >= _CONTEXT_S:
            background = replace(recording, label=UNKNOWN)
            pieces += _even_pieces(background, free_s, region.start - _GUARD_S, sample_rate)
        free_s = max(free_s, region.end + _GUARD_S)
        if not region.certain:
            continue
        sound, end = replace(recording, label=region.label), max(region.end, region.start + _SHORTEST_MARK_S)
        margin = min(_CONTEXT_S, max(0, (PIECE_S - end + region.start) / 2))
        for piece in _even_pieces(sound, max(0, region.start - margin), end + margin, sample_rate):
            first = piece.start_s or 0
            last = first + len(piece.samples) / sample_rate
            also = frozenset(other.label for other in marked if other.start < last and other.end > first)
            span = max(first, region.start) - first, min(last, end) - first
            pieces.append(replace(piece, spans=(span,), also=also - {region.label}))
    return [piece for piece in pieces if len(piece.samples) and np.ptp(piece.samples)]


def _even_pieces(sound: Sound, start_s: float, end_s: float, sample_rate: int) -> Iterator[Sound]:
    first, size = round(start_s * sample_rate), round(PIECE_S * sample_rate)
    samples = sound.samples[first : round(end_s * sample_rate)]
    for index, part in enumerate(np.split(samples, range(size, len(samples) - size // 2, size))):
        yield replace(sound, samples=part, start_s=round(start_s + index * PIECE_S, 3), spans=())
