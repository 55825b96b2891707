"""An Intel Mac has no LiteRT, and nor has a Python that is newer than its wheels."""

import subprocess
import sys

import numpy as np
import soundfile

# A fresh compilation too, since the commands may find their builds in the cache.
PROGRAM = """
import pathlib, sys
sys.modules["ai_edge_litert"] = None
from host.build.firmware import write_sources
from host.build.network import compile_bundle
from host.cli.main import main
from host.link.protocol import Program
from model.bundle import Bundle

home, folder = Bundle.load("home"), pathlib.Path.cwd()
write_sources(folder, home, compile_bundle(home), Program.LISTEN)
for command in sys.argv[1:]:
    sys.argv = ["earmark", *command.split()]
    try:
        main()
    except SystemExit as stopped:
        print(f"status of {sys.argv[1]}: {stopped.code or 0}")
"""


def test_listening_teaching_and_flashing_work_and_validating_says_what_is_missing(tmp_path, own_home):
    seconds = np.arange(48_000) / 16_000
    soundfile.write(tmp_path / "hum.wav", 0.2 * np.sin(2 * np.pi * 700 * seconds) * (seconds > 1), 16_000)
    commands = {
        "listen hum.wav --port pc": 0,
        "teach hum hum.wav --port pc": 0,
        "flash --port virtual": 0,
        "doctor --port pc": 0,
        "validate -m esc10": 1,
    }
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *commands], cwd=tmp_path, capture_output=True, text=True
    )
    statuses = [line for line in done.stdout.splitlines() if line.startswith("status of")]
    assert statuses == [f"status of {line.split()[0]}: {code}" for line, code in commands.items()], (
        done.stderr
    )
    assert "This needs LiteRT" in done.stderr
