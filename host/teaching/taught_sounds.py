"""Forgetting and renaming what a board was taught. Each is one change to its flash, settings included."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from host.device.board import Board
from host.device.memory import TaughtSound
from host.lesson import new_name, resolve
from host.link.protocol import Message, StoreKey, TaughtKind
from model.bundle import UNKNOWN
from model.errors import EarmarkError


def forget(board: Board, label: str) -> TaughtSound:
    """Forgetting a built-in label undoes what was taught of it, and `unknown` undoes every correction."""
    board.refresh()
    if (wanted := resolve(board, label)).kind is TaughtKind.UNKNOWN and _forget_corrections(board):
        return wanted
    slot, sound = _find(board, label)
    with settings_moved(board, [sound], None):
        board.learner.ask(Message.FORGET, slot.to_bytes(4, "little"))
    return sound


def forget_all(board: Board) -> list[TaughtSound]:
    """Everything that was taught under the board's present model."""
    board.refresh()
    sounds = list(board.taught.values())
    if board.corrections and all(sound.kind is not TaughtKind.UNKNOWN for sound in sounds):
        sounds.append(TaughtSound(UNKNOWN, TaughtKind.UNKNOWN))
    with settings_moved(board, sounds, None):
        for key in board.learner.keys().own:
            board.learner.store(key, b"")
    return sounds


def forget_other_models(board: Board) -> int:
    """Returns how many models' sounds there were."""
    others = board.learner.keys().others
    with board.learner.together(others):
        for key in others:
            board.learner.store(key, b"")
    return len(others)


def rename(board: Board, old: str, new: str) -> tuple[str, str]:
    """The sound keeps its threshold, and stays muted if it was. Returns both names as the board has them."""
    board.refresh()
    slot, sound = _find(board, old)
    if sound.kind is not TaughtKind.NEW:
        raise EarmarkError(
            f"{sound.name} is one of the model's own labels.", "only new sounds can be renamed."
        )
    clash = resolve(board, new)
    if clash.name != sound.name and (clash.kind is not TaughtKind.NEW or clash.name in board.labels):
        raise EarmarkError(f"The board already has a label {clash.name}.", "choose another name.")
    name, memory = new_name(new), board.learner.read()
    with settings_moved(board, [sound], name):
        board.learner.write(
            replace(memory, sounds=memory.sounds | {slot: replace(memory.sounds[slot], name=name)})
        )
    return sound.name, name


@contextmanager
def settings_moved(board: Board, sounds: list[TaughtSound], name: str | None) -> Iterator[None]:
    """Gives the sounds' settings to `name` or drops them, in one change with the memory written inside this.

    Settings go by name, so they would otherwise pass to the next sound that took it.
    """
    config = board.config
    moved = {
        sound.name: (config.threshold(sound.name), config.is_muted(sound.name))
        for sound in sounds
        if sound.kind is TaughtKind.NEW and (config.threshold(sound.name) or config.is_muted(sound.name))
    }
    with board.learner.together([StoreKey.CONFIG, *board.learner.keys().own] if moved else []):
        yield
        for old, (threshold, muted) in moved.items():
            config.set_threshold(old, None)
            config.set_muted(old, False)
            if name:
                config.set_threshold(name, threshold)
                config.set_muted(name, muted)
        if moved:
            board.save_config()
    board.refresh()


def _forget_corrections(board: Board) -> bool:
    """False if there are none."""
    if not board.corrections:
        return False
    memory = board.learner.read()
    sounds = {slot: sound for slot, sound in memory.sounds.items() if sound.kind is not TaughtKind.UNKNOWN}
    board.learner.write(replace(memory, sounds=sounds, corrections=()))
    board.refresh()
    return True


def _find(board: Board, label: str) -> tuple[int, TaughtSound]:
    wanted = resolve(board, label)
    for slot, sound in board.taught.items():
        if sound.is_same(wanted):
            return slot, sound
    names = ", ".join(sound.name for sound in board.taught.values()) or "nothing"
    raise EarmarkError(f"The board has not been taught {wanted.name}.", f"it has been taught: {names}.")
