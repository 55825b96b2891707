"""All the training audio in one file on disk, with what the teacher heard in the part that has no label."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from model.audio import Samples, read_blocks
from model.files import write_whole
from model.training.distillation.teacher import RATE, Teacher

JUDGED_HOP = RATE * 12 // 25
"""Samples from one of the teacher's patches to the next."""
LONGEST_S = 60
"""A longer recording is kept in pieces, so that none needs much memory."""
_FULL_SCALE = 32767


class Recording(NamedTuple):
    path: Path
    pool: str
    """Its folder within the data, such as `dog/esc50`. Pools are drawn more evenly than their sizes."""
    judged: bool
    """Whether the teacher is to say what it holds."""


class Piece(NamedTuple):
    pool: str
    start: int
    stop: int
    first_patch: int
    last_patch: int


def judge(teacher: Teacher, samples: Samples) -> NDArray[np.int8]:
    """The teacher's embedding for each JUDGED_HOP, of the patch that has it in its middle."""
    lead = (teacher.patch_samples - JUDGED_HOP) // 2
    padded = np.pad(samples, (lead, teacher.patch_samples))
    # It hears digital silence as nothing on earth.
    padded += np.random.default_rng(0).standard_normal(len(padded), np.float32) * (1e-3 * samples.std())
    return teacher.embed(padded, range(0, len(samples), JUDGED_HOP))


class Bank:
    def __init__(self, folder: Path, teacher: Teacher) -> None:
        self.pieces = [Piece(*row) for row in json.loads((folder / "index.json").read_bytes())]
        self._samples = np.asarray(np.memmap(folder / "samples", np.int16, "r"))
        self._embeddings = np.memmap(folder / "embeddings", np.int8, "r").reshape(-1, teacher.size)

    def samples(self, piece: Piece, part: slice = slice(None)) -> Samples:
        return np.asarray(self._samples[piece.start : piece.stop][part] * np.float32(1 / _FULL_SCALE))

    def embeddings(self, piece: Piece) -> NDArray[np.int8]:
        return self._embeddings[piece.first_patch : piece.last_patch]


def fingerprint(recordings: Sequence[Recording], teacher: Teacher) -> str:
    facts = [
        (r.path.name, r.pool, r.judged, r.path.stat().st_size, r.path.stat().st_mtime_ns) for r in recordings
    ]
    return hashlib.sha256(json.dumps([teacher.digest, facts]).encode()).hexdigest()[:16]


def open_bank(
    recordings: Sequence[Recording], teacher: Teacher, folder: Path, advance: Callable[[int], None]
) -> Bank:
    """Fill `folder`, unless an earlier run did. `advance` is told how many recordings are done."""
    if not (folder / "index.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        pieces, sample, patch = [], 0, 1
        with (folder / "samples").open("wb") as sound, (folder / "embeddings").open("wb") as heard:
            heard.write(bytes(teacher.size))  # An empty file cannot be mapped.
            for done, recording in enumerate(recordings, start=1):
                for samples in _pieces(recording.path):
                    sound.write(np.round(samples * _FULL_SCALE).astype(np.int16).tobytes())
                    rows = judge(teacher, samples) if recording.judged else np.zeros(0, np.int8)
                    heard.write(rows.tobytes())
                    pieces.append(
                        Piece(recording.pool, sample, sample + len(samples), patch, patch + len(rows))
                    )
                    sample, patch = pieces[-1].stop, pieces[-1].last_patch
                advance(done)
        write_whole(folder / "index.json", json.dumps(pieces).encode())
    return Bank(folder, teacher)


def _pieces(path: Path) -> Iterator[Samples]:
    """Each at full scale. Those that are silent are left out."""

    def cut() -> Iterator[Samples]:
        blocks: list[Samples] = []
        for block in read_blocks(path, RATE):
            if sum(map(len, blocks)) >= LONGEST_S * RATE:
                yield np.concatenate(blocks)
                blocks = []
            blocks.append(block)
        if blocks:
            yield np.concatenate(blocks)

    return (piece / np.abs(piece).max() for piece in cut() if piece.any())
