"""Each false event in half of the tuning streams is corrected. What does that cure, and what does it cost?"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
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
from tools.benchmarks.teaching.corpus import Corpus, Region, load, regions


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


def _is_again(event: Event, earlier: Iterable[Event]) -> bool:
    return any(Region(one.start, one.end or one.start, one.label).explains(event) for one in earlier)


def measure(bundle: Bundle, corpus: Corpus) -> None:
    """The odd-numbered streams are scored, and the even-numbered ones choose the constants."""
    plain, corrected, rooms = fresh_board(bundle), fresh_board(bundle), corpus.rooms()
    wrong: dict[Path, list[Event]] = {
        stream: [] for stream in corpus.streams("everyday", "tune")[corpus.tuning :: 2]
    }
    for stream, found in wrong.items():
        for event in false_events(plain, stream, load(stream)):
            found.append(event)
            if (embedding := event_embedding(plain, event)) and len(corrected.corrections) < CORRECTIONS:
                correct(corrected, event.label, embedding)
    print(f"  {sum(map(len, wrong.values()))} false events, and {len(corrected.corrections)} corrections")
    before, after = (_recall(board, corpus.streams("sounds", "tune")) for board in (plain, corrected))
    print(
        f"  {'recall lost, in points':58}{100 * (before - after):6.1f} ({before:.1%} to {after:.1%})",
        flush=True,
    )

    # Another room also raises events on sounds that raised none before, and so were never corrected.
    untaught: list[bool] = []
    left: list[bool] = []
    for index, (stream, found) in enumerate(wrong.items()):
        samples = reverberate(load(stream), rooms[index % len(rooms)])
        if elsewhere := list(false_events(plain, stream, samples)):  # A correction raises no event.
            untaught += [_is_again(event, found) for event in elsewhere]
            left += [_is_again(event, found) for event in false_events(corrected, stream, samples)]
    for name, count, total in (
        ("false events removed, through another room", len(left), len(untaught)),
        ("the same, of those on sounds that were corrected", sum(left), sum(untaught)),
    ):
        share = f"{1 - count / total:6.1%} of {total}" if total else "none to remove"
        print(f"  {name:58}{share}", flush=True)
