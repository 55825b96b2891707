"""Gathers the training audio of the `home` model from its public sources.

python -m tools.corpus DOWNLOADS OUTPUT

DOWNLOADS keeps the repositories and Debian packages. A second run goes on where the first stopped.
"""

import argparse
from pathlib import Path

from model.errors import EarmarkError
from tools.corpus.gather import gather, read_clips


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("downloads", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    try:
        for origin in gather(read_clips(), options.downloads, options.output):
            print(origin, flush=True)
    except EarmarkError as error:
        parser.exit(1, f"{error.message}\n{error.hint or ''}\n")


if __name__ == "__main__":
    main()
