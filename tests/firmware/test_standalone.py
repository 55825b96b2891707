"""The board by itself, with sound played to its microphone."""

import struct
from itertools import islice

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from host.build.firmware import build_firmware
from host.device.board import Board
from host.device.standalone import Watch, read_state
from host.device.store import write_value
from host.link.protocol import MICROPHONE_GAIN, Microphone
from host.targets.boards import NUCLEO
from host.virtual.microphone import Room
from host.virtual.port import VirtualPort
from host.virtual.sinc import through_dfsdm
from model.bundle import Bundle
from model.errors import EarmarkError
from tests.support.tones import RATE, ended, script, sound

BARK = ((0.3, "bark"), (1.2, None))


@pytest.fixture
def port(tones):
    """Powered up a second ago, with no host."""
    port = VirtualPort(build_firmware(tones))
    port.chip.wait(1)
    return port


def play(port, *parts):
    port.chip.room = Room([sound(*parts)])
    port.chip.wait(sum(seconds for seconds, _ in parts))
    port.chip.room = Room()


def address_of(bundle, symbol):
    with build_firmware(bundle).elf.open("rb") as file:
        (found,) = ELFFile(file).get_section_by_name(".symtab").get_symbol_by_name(symbol)
    return found["st_value"]


def test_after_power_up_it_lights_the_led_and_logs_what_it_hears(port, tones):
    assert not port.chip.led_lit
    play(port, (1, "rain"))
    assert port.chip.led_lit
    play(port, (2, None), (1, "bark"))
    rain, bark = Board(port, tones).events()
    assert (rain.id, rain.label, rain.start, rain.end) == (
        1,
        "rain",
        pytest.approx(1, abs=0.15),
        pytest.approx(2, abs=0.15),
    )
    assert (bark.id, bark.label, bark.start, bark.end) == (2, "bark", pytest.approx(4, abs=0.15), None)
    assert rain.peak_db == pytest.approx(-17.7, abs=0.5)  # the filter takes 0.7 dB at 2 kHz


def test_the_latest_256_events_are_kept(port, tones):
    play(port, *BARK * 260)
    events = Board(port, tones).events()
    assert [event.id for event in events] == list(range(5, 261))
    assert events[-1].start == pytest.approx(1 + 259 * 1.5, abs=0.3)


def test_a_host_that_only_asks_questions_does_not_interrupt(port, tones):
    board = Board(port, tones)
    before = read_state(board.link)
    board.close()
    play(port, (11, None))
    after = read_state(Board(port, tones).link)
    assert (after.microphone, after.stream_start_ms) == (Microphone.ALONE, before.stream_start_ms)


@pytest.mark.parametrize("polite", [True, False])
def test_a_host_takes_over_and_the_board_listens_again_when_it_has_gone(port, tones, polite):
    board = Board(port, tones)
    board.stream().hear(script((1, -20, {"rain": 1})))
    play(port, *BARK)
    assert board.events() == []
    if polite:
        board.close()
    port.chip.wait(0.5 if polite else 10)
    assert not port.chip.led_lit
    play(port, *BARK)
    assert [event.label for event in Board(port, tones).events()] == ["bark"]


def test_a_muted_class_and_a_changed_threshold_hold_after_a_power_cycle(port, tones):
    board = Board(port, tones)
    board.config.set_muted("bark", True)
    board.config.set_threshold("rain", 0.3)
    board.save_config()
    play(port, *BARK)
    assert board.events() == []
    port.chip.power_cycle()
    stream = Board(port, tones).stream()
    decisions = stream.hear(script((1, -20, {"bark": 1}), (2, -20, {"rain": 0.4}))) + stream.finish()
    assert [event.label for event in ended(decisions)] == ["rain"]


@pytest.fixture(scope="module")
def effort(shipped):
    """The shipped firmware's chip, and the cycles of each 20 ms of a second of silence and of loud sound."""
    chip, cycles = VirtualPort(build_firmware(shipped), estimate_cycles=True).chip, {}
    for name, level in (("silence", 0), ("loud", 0.1)):
        chip.room = Room([np.random.default_rng(0).normal(0, level, 3 * RATE).astype(np.float32)])
        chip.wait(1)
        counts = [chip.cycles]
        for _ in range(50):
            chip.wait(0.02)
            counts.append(chip.cycles)
        cycles[name] = np.diff(counts)
    return chip, cycles


def test_the_network_rests_in_silence(effort):
    _, cycles = effort
    assert cycles["silence"].sum() < cycles["loud"].sum() / 2


def test_the_core_is_never_busy_for_long_enough_to_lose_a_sample(effort):
    """The emulated core takes no time, so this goes by its cycles. The ring holds 192 ms."""
    chip, cycles = effort
    assert cycles["loud"].max() / chip.rcc.core_hz < 0.192 / 4


def test_the_shipped_firmware_keeps_to_its_memory_and_half_of_its_stack(effort, shipped):
    flash_bytes, ram_bytes = build_firmware(shipped).sizes()
    assert flash_bytes <= 256 * 1024
    assert ram_bytes <= 112 * 1024
    flash_bytes, ram_bytes = build_firmware(Bundle.load("home")).sizes()
    assert flash_bytes <= 800 * 1024
    assert ram_bytes <= 160 * 1024
    assert 0 < effort[0].stack_bytes_used < 6912 // 2


def test_the_core_wakes_only_for_each_step_and_each_half_of_the_ring(port):
    before = port.chip.wakes
    play(port, (9.6, "rain"))
    assert port.chip.wakes - before == pytest.approx(9.6 / 0.1 + 9.6 / 0.096, abs=6)


def test_a_step_is_decided_as_soon_as_its_sound_has_arrived(port, tones):
    watch, late_s = Watch(link := Board(port, tones).link, tones.settings), []
    began_s = read_state(link).stream_start_ms / 1000
    write_led = port.chip.gpios["B"].write_bsrr
    port.chip.gpios["B"].write_bsrr = lambda value: write_led(value) or late_s.append(port.now() - began_s)
    link.idle(0.8)
    assert len(watch.poll()) == len(late_s) >= 6
    complete_s = (512 - 320) / RATE + 0.1 * np.arange(1, len(late_s) + 1)
    assert late_s == pytest.approx(complete_s, abs=0.004)


def test_a_board_with_nothing_to_hear_wakes_only_to_feed_the_watchdog(tones):
    port = VirtualPort(build_firmware(tones, NUCLEO))
    port.chip.wait(60)
    assert port.chip.wakes < 20
    assert Board(port, tones).reset_cause == "power"


def test_sound_that_is_overwritten_while_a_backlog_is_heard_counts_as_lost(port, tones):
    link, core, stalls = Board(port, tones).link, port.chip.core, [0.06]
    core.read_dwt_cyccnt = lambda: (stalls and port.chip.pass_time(stalls.pop())) or 0
    port.chip.pass_time(0.16)
    assert read_state(link).overruns == 1


def test_the_timer_wraps_after_25_days_and_no_sound_is_lost(port, tones):
    timer = port.chip.timer
    moved = 2**32 - 1000 - timer.read_cnt()
    counted = address_of(tones, "counted")
    port.chip.write_ram(
        counted, struct.pack("<I", struct.unpack("<I", port.chip.cpu.mem_read(counted, 4))[0] + moved)
    )
    timer.write_cnt(2**32 - 1000)
    play(port, (1, "rain"), (1, None))
    state = read_state(Board(port, tones).link)
    assert (state.overruns, state.events, state.uptime_ms) == (0, 1, pytest.approx(1000 * port.now(), abs=5))


def test_no_sample_is_lost_while_flash_is_erased_and_written(port, tones):
    board = Board(port, tones)
    port.chip.room = Room([sound((20, "rain"))])
    began = port.now()
    for _ in range(3):
        write_value(board.link, 8, bytes(range(250)) * 60)
    assert port.now() - began > 1
    state = read_state(board.link)
    assert (state.overruns, state.lost_samples, state.events) == (0, 0, 1)


@pytest.mark.parametrize("stalled_s", [0.19, 0.2, 0.384, 3])
def test_an_overrun_is_counted_and_listening_goes_on(port, tones, stalled_s):
    watch = Watch(link := Board(port, tones).link, tones.settings)
    port.chip.room = Room([sound((0.5, None), (0.5, "rain"), (4, None), *BARK)])
    began, decisions = port.now(), []
    while port.now() < began + 0.9:
        decisions += watch.poll()
    read_state(link)  # which has it empty the ring
    port.chip.pass_time(stalled_s)
    while port.now() < began + 6:
        decisions += watch.poll()
    rain, bark = ended(decisions + watch.finish())
    assert (watch.overruns, rain.id, bark.id, bark.label) == (1, 1, 2, "bark")
    assert bark.start == pytest.approx(4.9, abs=0.15)
    assert read_state(Board(port, tones).link).lost_samples == pytest.approx(stalled_s * RATE, abs=400)


@pytest.mark.parametrize(
    ("gain", "error"), [(1, 0.002), (5.5, 0.05)], ids=["as it is", "clipped, not wrapped"]
)
def test_a_recording_is_the_sound_without_the_microphones_offset(port, tones, gain, error):
    played = sound((2, "rain")) * gain
    board = Board(port, tones)
    board.stream()
    port.chip.room = Room([np.zeros(1600, np.float32), played])
    recorded = np.concatenate(list(islice(board.record(), 60)))[:RATE]
    assert len(recorded) == RATE
    assert np.abs(recorded - np.clip(through_dfsdm(played)[:RATE], -1, 1)).max() < error


def test_a_quiet_sound_in_a_home_is_not_silence_and_the_microphones_own_noise_is(shipped):
    """The MP34DT01 gives 5% of full scale for a tone at 94 dB SPL, and its noise is as loud as 33 dB SPL."""
    board = Board(VirtualPort(build_firmware(shipped)), shipped)
    for spl_db, silent in ((33, True), (40, False)):
        at_the_pin = np.random.default_rng(0).normal(
            0, 0.05 / np.sqrt(2) * 10 ** ((spl_db - 94) / 20), 3 * RATE
        )
        board.link.port.chip.room = Room([(at_the_pin * MICROPHONE_GAIN).astype(np.float32)])
        watch, decisions = Watch(board.link, shipped.settings), []
        while len(decisions) < 10:
            decisions += watch.poll()
        assert {decision.label == "silence" for decision in decisions} == {silent}


def test_a_recording_with_a_gap_is_refused(port, tones):
    blocks = Board(port, tones).record()
    next(blocks)
    port.chip.pass_time(0.5)
    with pytest.raises(EarmarkError, match="has a gap"):
        next(blocks)


def test_the_nucleo_says_that_it_has_no_microphone(open_board, tones):
    with pytest.raises(EarmarkError, match=r"(?s)no microphone.*--source pc"):
        Watch(open_board(tones, board=NUCLEO).link, tones.settings)


def test_time_runs_on_across_the_wrap_of_the_millisecond_counter(port, tones):
    counter, before = address_of(tones, "milliseconds"), read_state(Board(port, tones).link).uptime_ms
    (now_ms,) = struct.unpack("<I", port.chip.cpu.mem_read(counter, 4))
    port.chip.write_ram(counter, struct.pack("<I", 2**32 - 2000))
    play(port, (1.8, None), (0.5, "rain"), (1, None), *BARK)
    board = Board(port, tones)
    rain, bark = board.events()
    assert rain.start == pytest.approx((before - now_ms + 2**32 - 200) / 1000, abs=0.15)
    assert (rain.end - rain.start, bark.start - rain.start) == pytest.approx((0.5, 1.5), abs=0.2)
    assert read_state(board.link).overruns == 1  # the jump itself, and not the wrap


def test_times_run_on_across_the_wrap_of_the_frame_counter(open_board, tones):
    """Frames wrap long after samples would, and nothing counts samples."""
    stream = open_board(tones).stream()
    stream.hear(script((15.1, -90, {})))
    chip, detector, frames = (
        stream._link.port.chip,
        address_of(tones, "stream_listener"),
        struct.pack("<II", 755, 755),
    )
    at = detector + bytes(chip.cpu.mem_read(detector, 4096)).index(frames)
    chip.write_ram(at, struct.pack("<II", 2**32 - 51, 2**32 - 51))
    decisions = stream.hear(
        script((0.5, -90, {}), (1, -20, {"rain": 1}), (2, -90, {}), (0.2, -20, {"bark": 1}))
    )
    rain, bark = ended(decisions + stream.finish())
    times = np.array([rain.start, rain.end, bark.start, bark.end]) - (2**32 - 51) * 0.02
    assert times == pytest.approx([0.5, 1.5, 3.5, 3.7], abs=1e-4)
