"""Event recall, delay and false events an hour, on long streams of sounds that a model has not seen.

Each model is one fold of a cross-validation. Its held_out.json lists the files, clips and background
alike, that it was neither trained nor calibrated on; no other file of DATA or BACKGROUND is played to it.
With --unseen, BACKGROUND is recordings that no model has met, and any model hears them all.
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
from scipy.stats import chi2

from host.device.listener import Listener
from host.training.evaluate import HELD_OUT_FILE
from model import audio
from model.audio import Samples
from model.bundle import Bundle
from model.datasets.layouts import Clip, find_background, find_clips

SNRS_DB = (20, 10, 0)
BACKGROUND_DB, HISS_DB = -45, -87
GAP_S = (5, 10)
GRACE_S = 2.0
"""How long after a clip's end its event may still be reported."""
BLOCK_S, FADE_S = 0.02, 0.05
ACTIVE_RANGE_DB = 20
"""A sound's level and its onset are those of the blocks this close to its loudest."""
SUDDEN = ("dog", "crying_baby", "sneezing", "rooster")


@dataclass(frozen=True)
class Placed:
    label: str
    onset_s: float
    end_s: float


@dataclass(frozen=True)
class Report:
    """The start of an event, at the time that a user learns of it."""

    label: str
    time_s: float


@dataclass(frozen=True)
class Outcome:
    label: str
    delay_s: float | None
    """None if the clip was missed."""
    wrong_events: int


def at_level(samples: Samples, rate: int, level_db: float) -> tuple[Samples, float]:
    """The sound with its active blocks at this level, and the time of the first of them."""
    size = round(BLOCK_S * rate)
    power = samples[: len(samples) // size * size].reshape(-1, size).var(axis=1)
    active = power >= power.max() * 10 ** (-ACTIVE_RANGE_DB / 10)
    return samples * (10 ** (level_db / 20) / np.sqrt(power[active].mean())), int(active.argmax()) * BLOCK_S


def join(backgrounds: Iterable[Clip], rate: int) -> Samples:
    """One after another at one level, faded so that no join clicks."""
    parts = []
    for clip in backgrounds:
        samples, _ = at_level(audio.load(clip.path, rate), rate, BACKGROUND_DB)
        ramp = np.arange(len(samples), dtype=np.float32) / (FADE_S * rate)
        parts.append(samples * np.minimum(ramp, ramp[::-1]).clip(max=1))
    return np.concatenate(parts)


def place(
    clips: Sequence[tuple[str, Samples]], background: Samples, rate: int, snr_db: float, seed: int
) -> tuple[Samples, list[Placed]]:
    """The clips in a random order, with gaps, over the background repeated as often as it takes."""
    random = np.random.default_rng(seed)
    parts, placed, length = [], [], 0
    for index in random.permutation(len(clips)):
        label, samples = clips[index]
        sound, onset_s = at_level(samples, rate, BACKGROUND_DB + snr_db)
        gap = np.zeros(round(random.uniform(*GAP_S) * rate), np.float32)
        start_s = (length + len(gap)) / rate
        placed.append(Placed(label, start_s + onset_s, start_s + len(sound) / rate))
        parts += [gap, sound]
        length += len(gap) + len(sound)
    stream = np.concatenate([*parts, np.zeros(GAP_S[0] * rate, np.float32)])
    return stream + np.resize(background, len(stream)), placed


def hear(bundle: Bundle, stream: Samples) -> list[Report]:
    """Through a microphone's hiss, and the firmware's listener."""
    settings = bundle.settings.front_end
    hiss = np.random.default_rng(0).standard_normal(len(stream), np.float32) * 10 ** (HISS_DB / 20)
    decisions = Listener(bundle).hear(bundle.front_end().feed((stream + hiss).clip(-1, 1)))
    # A decision's time counts hops, but its last frame is complete only when its whole FFT is.
    overhang_s = (settings.fft_size - settings.hop) / settings.sample_rate
    return [
        Report(event.label, decision.time + overhang_s)
        for decision in decisions
        for event in decision.events
        if event.end is None
    ]


def score(placed: Iterable[Placed], reports: Sequence[Report]) -> list[Outcome]:
    outcomes = []
    for clip in placed:
        during = [report for report in reports if clip.onset_s <= report.time_s <= clip.end_s + GRACE_S]
        delays = [report.time_s - clip.onset_s for report in during if report.label == clip.label]
        outcomes.append(Outcome(clip.label, min(delays, default=None), len(during) - len(delays)))
    return outcomes


def poisson_interval(count: int) -> tuple[float, float]:
    """The exact 95% interval of a count's mean."""
    return chi2.ppf(0.025, 2 * count) / 2 if count else 0.0, chi2.ppf(0.975, 2 * count + 2) / 2


def held_out(bundle: Bundle, clips: Iterable[Clip]) -> list[Clip]:
    """A file is known by its folder and name, as the model may have been trained on another machine."""
    listed = {Path(name).parts[-2:] for name in json.loads((bundle.path / HELD_OUT_FILE).read_bytes())}
    return [clip for clip in clips if clip.path.parts[-2:] in listed]


def print_recall(outcomes: dict[int, list[Outcome]]) -> None:
    labels = sorted({outcome.label for outcome in outcomes[SNRS_DB[0]]})
    groups = {label: [label] for label in labels} | {"the four sudden": list(SUDDEN), "all": labels}
    print(f"{'recall, median delay':22}" + "".join(f"{snr_db:>13} dB" for snr_db in outcomes))
    for name, members in groups.items():
        cells = []
        for results in outcomes.values():
            own = [outcome.delay_s for outcome in results if outcome.label in members]
            delays = [delay for delay in own if delay is not None]
            cells.append(f"{len(delays) / len(own):.1%} {median(delays):5.2f} s" if delays else "none")
        print(f"{name:22}" + "".join(f"{cell:>16}" for cell in cells))
    wrong = [np.mean([outcome.wrong_events > 0 for outcome in results]) for results in outcomes.values()]
    print(f"{'with a wrong event':22}" + "".join(f"{share:16.1%}" for share in wrong))
    print(f"{len(outcomes[SNRS_DB[0]])} clips.\n")


def print_false_events(hours: dict[str, float], events: dict[str, list[str]]) -> None:
    for kind, kinds in ({kind: [kind] for kind in hours} | {"all": list(hours)}).items():
        labels = Counter(label for member in kinds for label in events[member])
        count, duration = labels.total(), sum(hours[member] for member in kinds)
        low, high = poisson_interval(count)
        rate = f"{count / duration:.1f} an hour ({low / duration:.1f} to {high / duration:.1f})"
        print(f"{kind:12} {count} false events in {60 * duration:.1f} min: {rate} {dict(labels)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data set")
    parser.add_argument("background", type=Path, help="a folder with a subfolder for each kind of background")
    parser.add_argument("models", nargs="+", help=f"bundles, each with its {HELD_OUT_FILE}")
    parser.add_argument("--unseen", action="store_true", help="count only false events, on all of BACKGROUND")
    options = parser.parse_args()

    outcomes: dict[int, list[Outcome]] = defaultdict(list)
    hours: dict[str, float] = defaultdict(float)
    false_events: dict[str, list[str]] = defaultdict(list)
    for seed, bundle in enumerate(map(Bundle.load, options.models)):
        rate = bundle.settings.front_end.sample_rate
        backgrounds = find_background(options.background)
        if not options.unseen:
            backgrounds = held_out(bundle, backgrounds)
        kinds = {clip: clip.path.relative_to(options.background).parts[0] for clip in backgrounds}
        streams = []
        for kind in dict.fromkeys(kinds.values()):
            streams.append(join((clip for clip in backgrounds if kinds[clip] == kind), rate))
            hours[kind] += len(streams[-1]) / rate / 3600
            false_events[kind] += [report.label for report in hear(bundle, streams[-1])]
        if options.unseen:
            continue
        clips = [
            (clip.label, audio.load(clip.path, rate)) for clip in held_out(bundle, find_clips(options.data))
        ]
        for snr_db in SNRS_DB:
            stream, placed = place(clips, np.concatenate(streams), rate, snr_db, seed)
            outcomes[snr_db] += score(placed, hear(bundle, stream))
    if outcomes:
        print_recall(outcomes)
    print_false_events(hours, false_events)


if __name__ == "__main__":
    main()
