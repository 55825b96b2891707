"""Copying what a board was taught to a file, and adding a file's sounds to a board."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from host.device.board import Board
from host.device.memory import ID_BYTES, Memory, TaughtSound, add_memory
from host.device.taught import explain
from host.lesson import new_name, resolve
from host.link.link import Refused
from host.link.messages import short_name
from host.link.protocol import Message, Status, TaughtKind
from host.teaching.taught_file import damaged, read_export, write_export
from model.bundle import UNKNOWN
from model.errors import EarmarkError


def export_sounds(board: Board, path: Path, force: bool = False) -> list[str]:
    """Save what was taught under every model. Returns the names of the present model's sounds."""
    stored, own = board.learner.stored(), board.learner.keys().own
    if not stored:
        raise EarmarkError("The board has not been taught anything.", "there is nothing to export yet.")
    names = _names([sound.name for sound in board.taught.values()], bool(board.corrections))
    write_export(path, [stored[key] for key in sorted(stored, key=lambda key: key not in own)], names, force)
    return names


def import_sounds(board: Board, path: Path) -> tuple[list[str], int]:
    """Add all of a file to what the board has, or none. A sound that both have gets the examples of both.

    Returns the names of the present model's sounds, and how many other models' sounds there were.
    """
    (memories, names), own_id = read_export(path), board.learner.read().embedding_id
    if not any(data.startswith(own_id) for data in memories):
        raise EarmarkError(
            f"The sounds in {path} were taught under another model than the board's, {board.model.name}.",
            "flash that model, or teach them again. The board is unchanged.",
        )
    try:
        added = [Memory.unpack(data) for data in sorted(memories, key=lambda data: data[:ID_BYTES] != own_id)]
        added = _as_edited(added, names)
        added[0] = replace(added[0], sounds={at: _known(board, one) for at, one in added[0].sounds.items()})
        _add(board, added)
    except ValueError as error:
        raise damaged(path, str(error)) from error
    board.refresh()
    names = [sound.name for sound in added[0].sounds.values()]
    return _names(names, bool(added[0].corrections)), len(added) - 1


def _names(sounds: list[str], has_corrections: bool) -> list[str]:
    return [*sounds, UNKNOWN] if has_corrections and UNKNOWN not in sounds else sounds


def _add(board: Board, added: Sequence[Memory]) -> None:
    """The first is of the board's model, and the board checks it."""
    stored, keys = board.learner.stored(), []
    for memory in added:
        change, _, status = add_memory(stored, memory.pack())
        if status is not Status.OK:
            raise explain(Refused(Message.WRITE_TAUGHT, status))
        stored |= change
        keys += [key for key in change if key not in keys]
    with board.learner.together(keys):
        for key in keys:
            if stored[key].startswith(added[0].embedding_id):
                _write_own(board, Memory.unpack(stored[key]))
            else:
                board.learner.store(key, stored[key])


def _write_own(board: Board, memory: Memory) -> None:
    try:
        board.learner.write(memory)
    except Refused as refusal:
        if refusal.status in (Status.OUT_OF_RANGE, Status.WRONG_LENGTH):
            raise ValueError("the board finds it damaged") from refusal
        raise


def _as_edited(memories: list[Memory], names: list[str]) -> list[Memory]:
    """The file lists the names of one memory, that of the model which ran when it was made."""
    if not names:
        return memories
    held = [
        _names([one.name for one in memory.sounds.values()], bool(memory.corrections)) for memory in memories
    ]
    matches = {
        index: sum(old == short_name(new) for old, new in zip(old_names, names, strict=True))
        for index, old_names in enumerate(held)
        if len(old_names) == len(names)
    }
    if not matches:
        raise ValueError('its "sounds" may be renamed, but not added or removed')
    index = max(matches, key=matches.__getitem__)
    if any((old == UNKNOWN) != (new == UNKNOWN) for old, new in zip(held[index], names, strict=True)):
        raise ValueError(f"`{UNKNOWN}` stands for its corrections, and must keep its name and its place")
    sounds = {
        slot: sound if sound.name == short_name(name) else replace(sound, name=new_name(name))
        for (slot, sound), name in zip(memories[index].sounds.items(), names, strict=False)
    }
    return [replace(memory, sounds=sounds) if at == index else memory for at, memory in enumerate(memories)]


def _known(board: Board, sound: TaughtSound) -> TaughtSound:
    """An imported sound, under the name and the number that it will have on the board."""
    labels = {short_name(label): label for label in board.model.settings.labels}
    known = resolve(board, labels.get(sound.name, sound.name))
    if (known.kind is TaughtKind.UNKNOWN) != (sound.kind is TaughtKind.UNKNOWN):
        raise ValueError(f"its sound {sound.name!r} does not agree with the model's labels")
    return replace(sound, name=known.name, kind=known.kind, label=known.label)
