"""Measures teaching through the firmware's listener, built for this PC."""

import argparse
import time
from pathlib import Path

from model.bundle import Bundle
from tools.benchmarks.teaching import classes, corrections, cycles, doorbells
from tools.benchmarks.teaching.corpus import Corpus

MEASURES = {"classes": classes.measure, "doorbells": doorbells.measure, "corrections": corrections.measure}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", type=Path, help="the folder that holds esc50, tune and test")
    parser.add_argument("rooms", nargs="?", type=Path, help="a folder of two or more impulse responses")
    parser.add_argument("--model", metavar="BUNDLE", help="instead of the default one")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    parser.add_argument("--tuning", action="store_true", help="use the data that constants are chosen on")
    parser.add_argument("--cycles", action="store_true", help="estimate the cost on the chip instead")
    options = parser.parse_args()
    bundle = Bundle.load(options.model)
    if options.cycles:
        cycles.measure(bundle)
        return
    if not options.rooms:
        parser.error("give a corpus and rooms, or --cycles")
    corpus = Corpus(options.corpus, options.rooms, options.tuning)
    for name in options.only:
        print(name, flush=True)
        MEASURES[name](bundle, corpus)
    print(f"{time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    main()
