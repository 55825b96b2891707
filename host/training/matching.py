"""A listener's events on long recordings, set against their labels."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from host.training.metrics import Hourly, Rate
from model.datasets.regions import Region, merged

SLACK_S = 2.5
"""An event belongs to a label if it starts this close to it. Labels this close together are one sound."""
LONG_EVENT_S = 30.0
"""A false event counts again for each such stretch, or one that never ends would count once."""
ENOUGH_SOUNDS, ENOUGH_S = 10, 600.0
_MOST_SERIES = 8


class Heard(NamedTuple):
    label: str
    start: float
    end: float
    confidence: float
    told_s: float
    """When the listener reported its start."""

    def starts_in(self, region: Region) -> bool:
        return self.label == region.label and region.start - SLACK_S <= self.start <= region.end + SLACK_S


@dataclass(frozen=True)
class Matched:
    path: Path
    seconds: float
    sounds: list[tuple[Region, float | None]]
    """Each labelled sound with its delay, which is None if it was missed."""
    false: list[tuple[Heard, int]]
    """Each false event, and how many it counts for."""


def match(path: Path, seconds: float, regions: Sequence[Region], events: Sequence[Heard]) -> Matched:
    regions = merged(regions, SLACK_S)
    sounds = []
    for region in regions:
        if region.certain:
            delays = [max(0.0, event.told_s - region.start) for event in events if event.starts_in(region)]
            sounds.append((region, min(delays, default=None)))
    false = []
    for event in events:
        own = [region for region in regions if region.label == event.label]
        inside_s = sum(max(0.0, min(event.end, each.end) - max(event.start, each.start)) for each in own)
        count = math.floor(max(0.0, event.end - event.start - inside_s) / LONG_EVENT_S)
        if count := count + (not any(map(event.starts_in, own))):
            false.append((event, count))
    return Matched(path, seconds, sounds, false)


class Figures(NamedTuple):
    recall: Rate
    false_events: Hourly
    delay_s: float | None
    """The median."""


@dataclass(frozen=True)
class Listened:
    """What an evaluation on long recordings found."""

    subject: str
    recordings: list[Matched]

    def figures(self, label: str | None = None) -> Figures:
        """Of one label, or of all together."""
        sounds = [sound for each in self.recordings for sound in each.sounds]
        delays = [delay for region, delay in sounds if label in (None, region.label)]
        timely = [delay for delay in delays if delay is not None]
        false = [pair for each in self.recordings for pair in each.false]
        count = sum(count for event, count in false if label in (None, event.label))
        return Figures(
            Rate(len(timely), len(delays)),
            Hourly(count, sum(each.seconds for each in self.recordings)),
            median(timely) if timely else None,
        )

    def by_label(self) -> dict[str, Figures]:
        labels = {region.label for each in self.recordings for region, _ in each.sounds}
        labels |= {event.label for each in self.recordings for event, _ in each.false}
        return {label: self.figures(label) for label in sorted(labels)}

    def by_series(self) -> dict[str, Figures]:
        """Recordings whose names differ only in a number at the end, if there are a few such series."""
        series = defaultdict(list)
        for each in self.recordings:
            series[re.sub(r"[\W\d_]+$", "", each.path.stem)].append(each)
        if not 1 < len(series) <= min(_MOST_SERIES, len(self.recordings) - 1) or "" in series:
            return {}
        return {name: Listened(self.subject, own).figures() for name, own in series.items()}

    @property
    def mean_recall(self) -> float | None:
        """Each class counts alike, however rare it is."""
        shares = [figures.recall.share for figures in self.by_label().values()]
        known = [share for share in shares if share is not None]
        return fmean(known) if known else None

    def doubts(self) -> list[str]:
        """Where there is too little data to tell."""
        few = [label for label, own in self.by_label().items() if 0 < own.recall.total < ENOUGH_SOUNDS]
        doubts = [f"Too little data to tell the recall of {', '.join(few)}: label {ENOUGH_SOUNDS} or more."]
        short = [f"Too little data to tell false events: give {ENOUGH_S / 60:g} minutes or more."]
        return doubts * bool(few) + short * (self.figures().false_events.seconds < ENOUGH_S)
