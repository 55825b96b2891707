"""How a training run did on recordings that it did not learn from, and whether that says anything."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from host.training.matching import ENOUGH_S
from host.training.metrics import Hourly, wilson_interval
from host.training.scoring import Score
from model.bundle import UNKNOWN
from model.datasets.sounds import Sound

ENOUGH_RECORDINGS = 5


@dataclass(frozen=True)
class HeldOut:
    shares: dict[str, list[float]]
    """For each class and each of its recordings, the share of its sounds that got the right verdict."""
    false_events: Hourly
    """On the user's own background."""

    @classmethod
    def of(cls, classes: Sequence[str], scored: Sequence[tuple[Sound, Score]]) -> "HeldOut":
        """The sounds of one recording are much alike, so together they count once."""
        outcomes: dict[str, dict[str, list[bool]]] = {label: defaultdict(list) for label in classes}
        events, seconds = 0, 0.0
        for sound, score in scored:
            if sound.label != UNKNOWN:
                outcomes[sound.label][sound.source].append(score.verdict.label in (sound.label, *sound.also))
            elif score.place:
                events += len(score.events)
                seconds += score.place.end_s - score.place.start_s
        shares = {label: [fmean(own) for own in sources.values()] for label, sources in outcomes.items()}
        return cls(shares, Hourly(events, seconds))

    @property
    def recordings(self) -> int:
        return sum(map(len, self.shares.values()))

    @property
    def share(self) -> float | None:
        return sum(map(sum, self.shares.values())) / self.recordings if self.recordings else None

    @property
    def scarce(self) -> list[str]:
        return [label for label, own in self.shares.items() if len(own) < ENOUGH_RECORDINGS]

    @property
    def is_enough(self) -> bool:
        return not self.scarce and self.false_events.seconds >= ENOUGH_S

    def sentences(self) -> list[str]:
        lines = []
        if self.share is not None and len(self.scarce) < len(self.shares):
            low, high = wilson_interval(self.share, self.recordings)
            lines.append(
                f"Right verdicts on {self.recordings} held-out recordings: "
                f"{self.share:.0%} ({low:.0%} to {high:.0%})."
            )
        if self.scarce:
            lines.append(
                f"There is too little data to tell how well it hears {', '.join(self.scarce)}: "
                f"fewer than {ENOUGH_RECORDINGS} recordings were held out."
            )
        if self.false_events.seconds:
            lines.append(f"False events an hour on held-out background: {self.false_events}.")
        if self.false_events.seconds < ENOUGH_S:
            lines.append(
                "There is too little background to tell how often it cries wolf. Add "
                f"{ENOUGH_S / 60:g} minutes or more from the place itself, which also makes that rarer."
            )
        return lines
