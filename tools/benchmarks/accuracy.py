"""Accuracy beyond what `earmark evaluate` measures: real rooms, real noise and other people's recordings.

python -m tools.benchmarks.accuracy --folds FOLDS --esc10 ESC10 --rooms DIR --background DIR
python -m tools.benchmarks.accuracy --model BUNDLE --field DIR --unrelated DIR [DIR ...]

FOLDS is what `earmark evaluate --keep` wrote. Field and unrelated recordings are cut into 5 s pieces.
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from host.training.evaluate import HELD_OUT_FILE
from host.training.metrics import accuracy, false_alarms, recall
from host.training.scoring import Score, Scorer
from model import audio
from model.bundle import Bundle
from model.datasets.layouts import Clip, find_background, find_clips
from model.datasets.pieces import PIECE_S
from model.datasets.sounds import Sound, class_labels, read_sounds
from model.training.acoustics import add_noise, reverberate


def read(clips: Sequence[Clip], bundle: Bundle) -> list[Sound]:
    return read_sounds(clips, bundle.settings.front_end.sample_rate)


def pieces(clips: Sequence[Clip], bundle: Bundle) -> list[Sound]:
    """Every whole piece of each recording, or the recording itself if it is shorter."""
    rate = bundle.settings.front_end.sample_rate
    size, sounds = round(PIECE_S * rate), []
    for clip in clips:
        samples = audio.load(clip.path, rate)
        for start in range(0, max(1, len(samples) - size + 1), size):
            sounds.append(Sound(str(clip.path), clip.label, clip.source, samples[start : start + size]))
    return sounds


def robustness(folds: Path, esc10: Path, rooms: Path, background: Path) -> None:
    scores: dict[str, list[Score]] = defaultdict(list)
    random = np.random.default_rng(0)
    for folder in sorted(folds.glob("fold-*")):
        bundle = Bundle.load(folder)
        unseen = {Path(name).parts[-2:] for name in json.loads((folder / HELD_OUT_FILE).read_bytes())}
        sounds, noises = (
            read([clip for clip in clips if clip.path.parts[-2:] in unseen], bundle)
            for clips in (find_clips(esc10), find_background(background))
        )
        sources = list({noise.source: None for noise in noises if noise.start_s is not None})
        responses = {
            path.stem: audio.load(path, bundle.settings.front_end.sample_rate)
            for path in audio.find_audio(rooms)
        }
        scorer = Scorer(bundle)
        for index, sound in enumerate(sounds):
            choices = [noise for noise in noises if noise.source == sources[index % len(sources)]]
            versions = {
                f"room {name}": reverberate(sound.samples, response) for name, response in responses.items()
            }
            versions["unseen background at 15 dB SNR"] = add_noise(
                sound.samples, choices[random.integers(len(choices))].samples, 15
            )
            for name, samples in versions.items():
                scores[name].append(scorer.score(replace(sound, samples=samples)))
    for name, condition in scores.items():
        print(f"{name}: {accuracy(condition)}")


def field(bundle: Bundle, folder: Path) -> None:
    scorer, sounds = Scorer(bundle), pieces(find_clips(folder), bundle)
    shares = []
    for label in class_labels(sounds):
        scores = [scorer.score(sound) for sound in sounds if sound.label == label]
        shares.append(recall(scores).share or 0.0)
        print(f"{label}: recall {recall(scores)}, accuracy {accuracy(scores)}")
    print(f"mean recall: {np.mean(shares):.1%}")


def unrelated(bundle: Bundle, folder: Path) -> None:
    scorer = Scorer(bundle)
    scores = [scorer.score(sound) for sound in pieces(find_background(folder), bundle)]
    verdicts = Counter(score.verdict.label for score in scores)
    print(f"{folder.name}, given a class: {false_alarms(scores)} {dict(verdicts.most_common())}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("folds", "esc10", "rooms", "background", "field"):
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--unrelated", type=Path, nargs="+", default=[])
    arguments = parser.parse_args()
    if arguments.folds:
        if not (arguments.esc10 and arguments.rooms and arguments.background):
            parser.error("--folds needs --esc10, --rooms and --background")
        robustness(arguments.folds, arguments.esc10, arguments.rooms, arguments.background)
    if arguments.field:
        field(Bundle.load(arguments.model), arguments.field)
    for folder in arguments.unrelated:
        unrelated(Bundle.load(arguments.model), folder)


if __name__ == "__main__":
    main()
