"""Teaching on the virtual board: the store, power cuts, other models and the joystick."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from host.build.firmware import build_firmware, build_for_pc
from host.device.board import Board
from host.device.pc_port import PcPort
from host.device.store import read_all, read_value, write_value
from host.device.taught import read_memory, write_memory
from host.lesson import Lesson
from host.link.link import Refused
from host.link.protocol import Message, Status, StoreKey, TaughtPart
from host.teaching.taught_sounds import forget, forget_all, rename
from host.teaching.teach import teach_live
from host.virtual.flash import PowerCut, StorePages
from host.virtual.microphone import Room
from host.virtual.port import VirtualPort
from model.bundle import Bundle
from model.errors import EarmarkError
from tests.support.notes import chord, hears, make_bundle, teach

BELL, BUZZER, BARK, OTHER_BARK = chord(21, 24), chord(27), chord(2), chord(6)


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    return make_bundle(tmp_path_factory.mktemp("bundle") / "notes")


@pytest.fixture
def board(open_board, notes):
    return open_board(notes)


def power_up(bundle, pages, port=None):
    port = port or VirtualPort(build_firmware(bundle))
    port.chip.store = pages
    port.chip.wire.to_host.clear()
    port.chip.power_cycle()
    port.set_baud(115_200)
    return Board(port, bundle)


def play(chip, *sounds):
    """Returns the LED's state every eighth of a second."""
    chip.room, lit = Room(sounds), []
    for _ in range(sum(map(len, sounds)) // 2000):
        chip.wait(0.125)
        lit.append(chip.led_lit)
    return lit


def hold_joystick(board, *sounds):
    """Returns what the LED did while it was held, and after."""
    chip = board.link.port.chip
    board.link.request(Message.LEAVE)
    chip.wait(0.2)
    chip.button_pressed = True
    held = play(chip, chord(seconds=1.5), *sounds)
    chip.button_pressed = False
    after = play(chip, chord(seconds=2.5))
    board.refresh()
    return held, after


def flashes(lit):
    return sum(now and not before for before, now in pairwise(lit))


def test_a_taught_sound_overrides_its_built_in_label_and_no_other(board):
    assert (hears(board, BELL), hears(board, BARK)) == ("unknown", "bark")
    assert teach(board, "bell", BELL).heard_as is None
    assert teach(board, "Rex", BARK).heard_as == "bark"
    assert board.labels == ["bark", "rain", "unknown", "bell", "Rex"]
    assert [hears(board, sound) for sound in (BELL, BUZZER, BARK, OTHER_BARK)] == [
        "bell",
        "unknown",
        "Rex",
        "bark",
    ]


def test_corrections_stop_a_false_alarm_and_adapt_a_class(board):
    teach(board, "unknown", BARK)
    teach(board, "rain", BUZZER)
    assert [hears(board, sound) for sound in (BARK, OTHER_BARK, BUZZER)] == ["unknown", "bark", "rain"]
    assert board.labels == ["bark", "rain", "unknown"]


def test_a_false_alarm_of_a_taught_sound_can_be_corrected(board):
    similar = chord(21, 24, 28)
    teach(board, "bell", BELL)
    assert hears(board, similar) == "bell"
    assert teach(board, "unknown", similar).like == "bell"
    assert (hears(board, similar), hears(board, BELL)) == ("unknown", "bell")


def test_the_chip_and_the_pc_learn_and_answer_alike_with_the_shipped_model(open_board, shipped):
    noise = np.random.default_rng(0).normal(0, 0.01, len(BELL)).astype(np.float32)
    outcomes = []
    for board in (open_board(shipped), Board(PcPort(build_for_pc(shipped)), shipped)):
        teach(board, "bell", BELL, BELL + noise)
        teach(board, "unknown", noise)
        assert hears(board, 0.3 * BELL + 0.1 * noise) == "bell"
        answers = [decision.probabilities.tolist() for decision in board.listen([BELL + 3 * noise, BARK])]
        outcomes.append((read_all(board.link), answers))
    assert outcomes[0] == outcomes[1]


def test_the_chip_and_the_pc_learn_the_same_tones_and_corrections_with_home(open_board):
    home, outcomes = Bundle.load("home"), []
    for board in (open_board(home), Board(PcPort(build_for_pc(home)), home)):
        teach(board, "bell", chord(5, 12, seconds=0.8))
        assert teach(board, "unknown", chord(5, 12, 20, seconds=0.8)).corrections
        answers = [decision.probabilities.tolist() for decision in board.listen([chord(5, 12, seconds=0.5)])]
        outcomes.append((read_all(board.link), answers))
    assert outcomes[0] == outcomes[1]


def test_a_thirteenth_sound_is_refused_and_the_twelve_are_kept(board, notes):
    for note in range(12):
        teach(board, f"note {note}", chord(note, seconds=0.5))
    with pytest.raises(EarmarkError, match="no room"):
        teach(board, "one more", BUZZER)
    board = power_up(notes, board.link.port.chip.store)
    assert [hears(board, chord(note, seconds=0.5)) for note in range(12)] == [f"note {n}" for n in range(12)]


@pytest.mark.parametrize("change", ["teach", "forget", "forget the last", "teach into a full area"])
def test_a_power_cut_leaves_all_of_the_old_sounds_or_all_of_the_new(board, notes, change):
    port = board.link.port
    teach(board, "bell", BELL)
    if change != "forget the last":
        teach(board, "buzzer", BUZZER)
    if change == "teach into a full area":
        for value in (bytes(51_216), b""):
            write_value(board.link, 8, value)
    start, before = bytes(port.chip.store.data), read_memory(board.link)

    def make_change(board):
        teach(board, "Rex", chord(2, seconds=0.3)) if change.startswith("teach") else forget(board, "bell")

    make_change(board := power_up(notes, StorePages(start), port))
    after, operations, outcomes = read_memory(board.link), port.chip.store.operations, set()
    assert any(port.chip.store.erases) == (change == "teach into a full area")
    last = [(operations - 1, seed) for seed in range(8)]
    for cut, seed in [
        *((cut, cut) for cut in range(operations) if cut < 12 or cut % 5 == 0 or cut > operations - 5),
        *last,
    ]:
        board = power_up(notes, StorePages(start), port)
        port.chip.store.cut_after(cut, seed)
        with pytest.raises(PowerCut):
            make_change(board)
        found = read_memory(power_up(notes, port.chip.store, port).link)
        assert found in (before, after), (cut, seed)
        outcomes.add(found == after)
    assert outcomes == {False, True}


def test_another_model_neither_applies_nor_erases_what_was_taught(board, notes, tmp_path):
    other = make_bundle(tmp_path / "other", sensitivity=0.2)
    teach(board, "bell", BELL)
    board = power_up(other, board.link.port.chip.store)
    assert board.taught_under_other_models
    assert hears(board, BELL) == "unknown"
    teach(board, "buzzer", BUZZER)
    board = power_up(notes, board.link.port.chip.store)
    assert (hears(board, BELL), hears(board, BUZZER)) == ("bell", "unknown")


def test_new_thresholds_are_not_another_model(board, notes):
    teach(board, "bell", BELL)
    detector = notes.settings.detector.model_copy(update={"hold_s": 0.5})
    retuned = replace(notes, settings=notes.settings.model_copy(update={"detector": detector}))
    assert hears(power_up(retuned, board.link.port.chip.store), BELL) == "bell"


def test_a_later_version_is_left_as_it_is_until_it_is_forgotten(board):
    teach(board, "bell", BELL)
    value = bytearray(read_value(board.link, StoreKey.TAUGHT))
    value[8] += 1
    write_value(board.link, StoreKey.TAUGHT, bytes(value))
    assert hears(board, BELL) == "unknown"
    with pytest.raises(EarmarkError, match="cannot read what"):
        teach(board, "buzzer", BUZZER)
    assert read_value(board.link, StoreKey.TAUGHT) == value
    forget_all(board)
    teach(board, "buzzer", BUZZER)


def test_a_refused_or_abandoned_write_changes_nothing(board):
    teach(board, "bell", BELL)
    before, memory = read_all(board.link), read_memory(board.link)
    with pytest.raises(Refused) as refusal:
        write_memory(board.link, replace(memory, embedding_id=bytes(8)))
    assert refusal.value.status == Status.OTHER_MODEL
    assert hears(board, BELL) == "bell"
    board.link.request(Message.WRITE_TAUGHT, bytes(TaughtPart(900, 0)) + b"\xff" * 200)
    assert hears(board, BELL) == "bell"
    assert read_all(board.link) == before


def test_a_model_with_no_embedding_says_that_it_cannot_be_taught(open_board, tones):
    with pytest.raises(EarmarkError, match="cannot be taught"):
        Lesson(open_board(tones), "bell")


def test_muting_and_the_log_follow_a_sound_through_renaming_and_forgetting(board):
    teach(board, "bell", BELL)
    board.link.request(Message.LEAVE)
    play(board.link.port.chip, chord(seconds=0.5), BELL, chord())
    board.config.set_muted("bell", True)
    board.save_config()
    rename(board, "bell", "door")
    assert hears(board, BELL) == "unknown"
    assert [event.label for event in board.events()] == ["door"]
    forget(board, "door")
    teach(board, "door", BUZZER)
    assert hears(board, BUZZER) == "door"
    assert [event.label for event in board.events()] == ["(forgotten)"]


def test_the_joystick_teaches_a_sound_and_the_led_says_when_it_is_enough(board, notes):
    held, after = hold_joystick(board, *[chord(21, 24, seconds=0.3, pause_s=1)] * 4)
    assert not all(held[12:24]) and all(held[-8:])
    assert flashes(after) == 1
    assert flashes(hold_joystick(board, chord(21, 24, pause_s=0.5))[1]) == 3
    hold_joystick(board, chord(27, pause_s=0.5))
    board = power_up(notes, board.link.port.chip.store)
    assert board.labels[3:] == ["sound_1", "sound_2", "sound_3"]
    assert hears(board, BUZZER) == "sound_3"


def test_the_joystick_learns_nothing_from_silence_or_a_tap(board):
    assert flashes(hold_joystick(board, chord())[1]) > 5
    chip = board.link.port.chip
    chip.button_pressed = True
    play(chip, chord(27, seconds=0.5))
    chip.button_pressed = False
    play(chip, BUZZER)
    assert not read_all(board.link)


def test_a_bang_does_not_take_over_a_live_lesson(board, monkeypatch):
    ring, bang = chord(21, 24, seconds=0.3, pause_s=1) / 4, 4 * chord(28, seconds=0.1, pause_s=1)
    monkeypatch.setattr(Board, "is_virtual", False)
    board.link.port.chip.room = Room([chord(), 2 * ring, 3 * bang, *[2 * ring] * 20])  # before its filter
    assert teach_live(board, "bell", on_board=True)[1].enough
    assert (hears(board, ring), hears(board, bang)) == ("bell", "unknown")


def test_a_live_lesson_stops_at_enough_and_refuses_a_room_with_nothing_in_it(board, monkeypatch):
    chip = board.link.port.chip
    monkeypatch.setattr(Board, "is_virtual", False)
    chip.room = Room([chord(27, seconds=40)])
    with pytest.raises(EarmarkError, match="No sound stood out"):
        teach_live(board, "bell", on_board=True)
    chip.room, began = Room([chord(), *[chord(21, 24, seconds=0.3, pause_s=1)] * 20]), chip.seconds
    assert teach_live(board, "bell", on_board=True)[1].enough
    assert chip.seconds - began < 7
    assert hears(board, BELL) == "bell"
