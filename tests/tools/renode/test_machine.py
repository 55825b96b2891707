"""The images that are flashed, on models of the chip that are not ours."""

import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

from host.build.firmware import build_firmware
from host.device.board import Board
from host.device.standalone import Watch, read_state
from host.device.store import read_value, write_value
from host.flashing.target_tests import run_target_tests
from host.link.protocol import MICROPHONE_GAIN, STORE_KEYS, Microphone, Program
from host.targets.boards import BOARDS, DISCOVERY
from host.virtual.port import VirtualPort
from model.bundle import Bundle
from tools.renode.machine import Renode

each_board = pytest.mark.parametrize("board_type", BOARDS.values(), ids=BOARDS)

SPARE_RAM = 0x2004_FFF0
# The core is found asleep with its interrupts masked, and so this puts them back as awake code has them:
#   ldr r0, =NVIC_ICER; movs r1, #0; mvns r1, r1; str r1 to [r0], [r0, #4] and [r0, #8]; cpsie i; b end
LEAVE_SLEEP = struct.pack("<8HI", 0x4803, 0x2100, 0x43C9, 0x6001, 0x6041, 0x6081, 0xB662, 0xE001, 0xE000_E180)
UNDEFINED_INSTRUCTION = struct.pack("<2H", 0xDE00, 0xDE00)
SLEEP_FOR_EVER = struct.pack("<2H", 0xBF30, 0xE7FD)  # again: wfi; b again


@pytest.fixture(scope="module")
def renode(tmp_path_factory):
    if not shutil.which("renode"):
        pytest.skip("needs `renode` on the PATH; .ci/install-renode installs it")
    with Renode(tmp_path_factory.mktemp("renode")) as started:
        yield started
    assert re.findall(r".*non existing peripheral.*", started.log.read_text()) == []


@pytest.fixture(scope="module")
def bundle():
    return Bundle.load("home")


def boot(renode, bundle, board_type=DISCOVERY):
    return Board(renode.boot(build_firmware(bundle, board_type).bin, board_type), bundle)


def divert_to(renode, code):
    start, words = SPARE_RAM - len(LEAVE_SLEEP), np.frombuffer(LEAVE_SLEEP + code, "<u4")
    writes = (f"sysbus WriteDoubleWord {start + 4 * index:#x} {word:#x}" for index, word in enumerate(words))
    renode.command("pause", *writes, f"cpu PC {start:#x}")


def all_but_cycles(decisions):
    return [
        vars(decision) | {"cycles": None, "probabilities": decision.probabilities.tolist()}
        for decision in decisions
    ]


def test_renode_has_a_network_of_its_own(renode):
    process = Path(f"/proc/{renode.process.pid}")
    assert (process / "ns/net").readlink() != Path("/proc/self/ns/net").readlink()
    assert len((process / "net/route").read_text().splitlines()) <= 1  # a heading, and no route out


@each_board
def test_on_target_tests_pass(renode, bundle, board_type):
    image = build_firmware(bundle, board_type, program=Program.TEST)
    outcomes = list(run_target_tests(renode.boot(image.bin, board_type)))
    assert [outcome for outcome in outcomes if outcome.failure] == []
    assert outcomes
    assert outcomes == list(run_target_tests(VirtualPort(image)))


@each_board
def test_a_sound_is_classified_as_on_the_virtual_board(renode, bundle, board_type):
    rate = bundle.settings.front_end.sample_rate
    seconds = np.arange(3 * rate) / rate
    hiss = np.random.default_rng(0).normal(0, 0.1, len(seconds))
    sound = np.where(seconds < 2, hiss, 0.4 * np.sin(2 * np.pi * 300 * seconds**2)).astype(np.float32)
    with Board(VirtualPort(build_firmware(bundle, board_type)), bundle) as virtual:
        expected = list(virtual.listen([sound]))
    with boot(renode, bundle, board_type) as board:
        assert (board.identity.board.decode(), board.reset_cause) == (board_type.name, "power")
        decisions = list(board.listen([sound]))
    assert all_but_cycles(decisions) == all_but_cycles(expected)
    assert len({decision.probabilities.tobytes() for decision in decisions}) > 3
    assert max(decision.cycles for decision in decisions) > 10_000


def test_the_microphone_is_heard_through_dma_with_no_overrun(renode, bundle):
    rate = bundle.settings.front_end.sample_rate
    tone = 0.01 * MICROPHONE_GAIN * np.sin(2 * np.pi * 1000 * np.arange(rate) / rate)
    level_db = bundle.front_end().feed(tone.astype(np.float32)).level_db.max()
    with boot(renode, bundle) as board:
        renode.command("dfsdm ToneHz 1000", "dfsdm Amplitude 0.01")
        watch = Watch(board.link, bundle.settings)
        renode.run_for(1)
        decisions = watch.poll()
        assert len(decisions) >= 4
        assert [decision.level_db for decision in decisions[:4]] == pytest.approx([level_db] * 4, abs=0.1)
        assert read_state(board.link).overruns == 0


def test_a_deadline_wakes_a_board_that_nobody_talks_to(renode, bundle):
    """It starts to listen after 0.1 s, and the network is then primed. A sleep can last 4 s."""
    port = renode.boot(build_firmware(bundle).bin, DISCOVERY)
    renode.run_for(1.5)
    with Board(port, bundle) as board:
        state = board.state()
    assert (state.microphone, state.overruns) == (Microphone.ALONE, 0)
    assert state.stream_start_ms < 1200 < state.uptime_ms


def test_the_store_erases_its_pages_for_reuse_and_outlasts_a_reset(renode, bundle):
    rng = np.random.default_rng(0)
    values = [rng.bytes(4096) for _ in range(DISCOVERY.chip.store_bytes // 4096 + 2)]
    with boot(renode, bundle) as board:
        for value in values:
            write_value(board.link, STORE_KEYS, value)
        divert_to(renode, UNDEFINED_INSTRUCTION)
        renode.run_for(0.2)
        board.reconnect(0)
        assert read_value(board.link, STORE_KEYS) == values[-1]


def test_a_hard_fault_resets_the_board_and_is_reported_with_its_address(renode, bundle):
    with boot(renode, bundle) as board:
        divert_to(renode, UNDEFINED_INSTRUCTION)
        renode.run_for(0.2)
        board.reconnect(0)
        assert (board.reset_cause, board.identity.fault_address) == ("fault", SPARE_RAM)


def test_the_watchdog_resets_a_hung_board_after_ten_seconds_and_is_reported(renode, bundle):
    with boot(renode, bundle) as board:
        divert_to(renode, SLEEP_FOR_EVER)
        earlier_log = renode.log.read_text()
        renode.run_for(8, then_go_on=False)
        assert "Watchdog reset" not in renode.log.read_text().removeprefix(earlier_log)
        renode.run_for(2.5)
        board.reconnect(0)
        assert board.reset_cause == "watchdog"
