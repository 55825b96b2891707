"""Each false event in half of the tuning streams is corrected. What does that cure, and what does it cost?"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from host.device.board import Board
from host.link.messages import Event
from host.link.protocol import CORRECTIONS
from host.teaching.embeddings import correct, event_embedding
from model.audio import Samples
from model.bundle import Bundle
from model.training.acoustics import reverberate
from tools.benchmarks.teaching.boards import events, fresh_board
from tools.benchmarks.teaching.corpus import Corpus, load, regions


def false_events(board: Board, stream: Path, samples: Samples) -> Iterator[Event]:
    labelled = regions(stream)
    return (one for one in events(board, samples) if not any(region.explains(one) for region in labelled))


def _recall(board: Board, streams: Iterable[Path]) -> float:
    """The mean over classes."""
    heard: dict[str, list[bool]] = defaultdict(list)
    for stream in streams:
        raised = list(events(board, load(stream)))
        for region in regions(stream):
            if not region.label.startswith("?"):
                heard[region.label].append(any(map(region.explains, raised)))
    return float(np.mean([np.mean(outcomes) for outcomes in heard.values()]))


def _count_elsewhere(
    plain: Board, corrected: Board, streams: Sequence[Path], rooms: Sequence[Samples]
) -> list[int]:
    counts = [0, 0]
    for index, stream in enumerate(streams):
        samples = reverberate(load(stream), rooms[index % len(rooms)])
        before = len(list(false_events(plain, stream, samples)))
        counts[0] += before
        counts[1] += before and len(list(false_events(corrected, stream, samples)))
    return counts


def measure(bundle: Bundle, corpus: Corpus) -> None:
    """The odd-numbered streams are scored, and the even-numbered ones choose the constants."""
    half, plain, corrected = (
        corpus.streams("everyday", "tune")[corpus.tuning :: 2],
        *map(fresh_board, [bundle] * 2),
    )
    wrong = [
        (event.label, embedding)
        for stream in half
        for event in false_events(plain, stream, load(stream))
        if (embedding := event_embedding(plain, event))
    ]
    for label, embedding in wrong[:CORRECTIONS]:
        correct(corrected, label, embedding)
    print(f"  {len(wrong)} false events, of which {len(corrected.corrections)} were corrected", flush=True)
    before, after = (_recall(board, corpus.streams("sounds", "tune")) for board in (plain, corrected))
    print(
        f"  {'recall lost, in points':58}{100 * (before - after):6.1f} ({before:.1%} to {after:.1%})",
        flush=True,
    )
    before, after = _count_elsewhere(plain, corrected, half, corpus.rooms())
    print(f"  {'false events removed, through another room':58}{1 - after / max(before, 1):6.1%} of {before}")
