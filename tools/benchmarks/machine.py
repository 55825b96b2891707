"""An engineer's job, on synthetic sound: hear three faults 10 dB beneath a machine's hum.

python -m tools.benchmarks.machine [--clips 20] [--seed 0]

It times `earmark train` with its defaults, then classifies new clips on the virtual board.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray
from scipy import signal

from host.device.board import Board
from host.training.metrics import Rate
from model.bundle import UNKNOWN

Wave = NDArray[np.float64]

RATE = 16_000
FAULTS = ("bearing", "whine", "leak")
FAULT_DB = -10
TEST_CLIPS = 30
HEALTHY_S = 300


def machine(label: str, seconds: float, random: np.random.Generator) -> Wave:
    """Its speed, its harmonics' balance, its fan and its loudness differ from clip to clip."""
    time_s = np.arange(round(seconds * RATE)) / RATE
    speed = random.uniform(0.97, 1.03) * (1 + 0.003 * np.sin(2 * np.pi * random.uniform(0.1, 0.5) * time_s))
    turns = np.cumsum(49 * speed) / RATE

    def noise(low_hz: float, high_hz: float, source: Wave | None = None) -> Wave:
        band = signal.butter(2, (low_hz, high_hz), "bandpass", fs=RATE, output="sos")
        return np.asarray(signal.sosfilt(band, random.normal(size=len(time_s)) if source is None else source))

    hum = np.zeros(len(time_s))
    for order in range(1, 25):
        hum += random.uniform(0.7, 1.3) / order * np.sin(2 * np.pi * (order * turns + random.random()))
    fan = noise(80, 1500) + 0.15 * random.normal(size=len(time_s))
    sound = hum / hum.std() + random.uniform(0.3, 0.6) * fan / fan.std()
    if label in FAULTS:
        fault = {
            "bearing": noise(900, 2200, np.exp(-(turns / 4 % 1) * 12) * random.normal(size=len(time_s))),
            "whine": np.sin(2 * np.pi * 23.3 * turns) * (1 + 0.3 * np.sin(2 * np.pi * turns)),
            "leak": noise(2000, 6000),
        }[label]
        sound += fault * sound.std() / fault.std() * 10 ** (FAULT_DB / 20)
    return np.asarray(sound * 10 ** (random.uniform(-45, -20) / 20))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clips", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    random = np.random.default_rng(arguments.seed)
    with tempfile.TemporaryDirectory() as scratch:
        data, bundle, probe = (Path(scratch) / name for name in ("data", "machine", "probe.wav"))
        for label in (*FAULTS, UNKNOWN):
            (data / label).mkdir(parents=True)
            for index in range(arguments.clips):
                soundfile.write(data / label / f"{index}.wav", machine(label, 5, random), RATE)
        start = time.monotonic()
        command = ["-c", "from host.cli.main import main; main()", "train", str(data), "-o", str(bundle)]
        subprocess.run([sys.executable, *command], check=True)
        cpu_s = os.times().children_user + os.times().children_system
        print(f"Training took {time.monotonic() - start:.0f} s, and {cpu_s:.0f} s of CPU time.")
        with Board.open("pc", bundle, store=Path(scratch, "store")) as board:
            for label in (*FAULTS, UNKNOWN):
                hits = []
                for _ in range(TEST_CLIPS):
                    soundfile.write(probe, machine(label, 5, random), RATE)
                    hits.append(board.classify(probe).label == label)
                print(f"{label}: {Rate.of(hits)}")
            decisions = board.listen([machine(UNKNOWN, HEALTHY_S, random).astype(np.float32)])
            events = {event.id for decision in decisions for event in decision.events}
            print(f"Events in {HEALTHY_S} s of healthy hum: {len(events)}")


if __name__ == "__main__":
    main()
