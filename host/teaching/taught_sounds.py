"""Looking after what a board was taught: forgetting, renaming, and copying it to and from a file."""

import itertools
from dataclasses import replace
from pathlib import Path

from host.device.board import Board
from host.device.store import read_value, write_value
from host.device.taught import STORE_KEYS, Memory, TaughtSound, find_keys, read_memory, write_memory
from host.lesson import explain, new_name, resolve
from host.link.link import Refused
from host.link.protocol import TAUGHT_SOUNDS, Message, Status, TaughtKind
from host.teaching.taught_file import damaged, read_export, write_export
from model.errors import EarmarkError


def forget(board: Board, label: str) -> TaughtSound:
    """Forgetting a built-in label, or `unknown`, undoes what was taught of it."""
    slot, sound = _find(board, label)
    board.link.request(Message.FORGET, slot.to_bytes(4, "little"))
    _move_settings(board, [sound], None)
    board.refresh()
    return sound


def forget_all(board: Board) -> list[TaughtSound]:
    """Everything that was taught under the board's present model."""
    sounds = list(board.taught.values())
    for key in find_keys(board.link).own:
        write_value(board.link, key, b"")
    _move_settings(board, sounds, None)
    board.refresh()
    return sounds


def forget_other_models(board: Board) -> int:
    """Returns how many models' sounds there were."""
    others = find_keys(board.link).others
    for key in others:
        write_value(board.link, key, b"")
    return len(others)


def rename(board: Board, old: str, new: str) -> tuple[str, str]:
    """The sound keeps its threshold, and stays muted if it was. Returns both names as the board has them."""
    slot, sound = _find(board, old)
    if sound.kind is not TaughtKind.NEW:
        raise EarmarkError(
            f"{sound.name} is one of the model's own labels.", "only new sounds can be renamed."
        )
    clash = resolve(board, new)
    if clash.name != sound.name and (clash.kind is not TaughtKind.NEW or clash.name in board.labels):
        raise EarmarkError(f"The board already has a label {clash.name}.", "choose another name.")
    name, memory = new_name(new), read_memory(board.link)
    write_memory(
        board.link, replace(memory, sounds=memory.sounds | {slot: replace(memory.sounds[slot], name=name)})
    )
    _move_settings(board, [sound], name)
    board.refresh()
    return sound.name, name


def export_sounds(board: Board, path: Path) -> list[str]:
    """Save what was taught under every model. Returns the names of the present model's sounds."""
    memories = [value for key in STORE_KEYS if (value := read_value(board.link, key))]
    if not memories:
        raise EarmarkError("The board has not been taught anything.", "there is nothing to export yet.")
    names = [sound.name for sound in board.taught.values()]
    write_export(path, memories, names)
    return names


def import_sounds(board: Board, path: Path) -> list[str]:
    """Add a file's sounds to the board's, all or none. A sound that both have gets the examples of both."""
    memories = read_export(path)
    try:
        present = read_memory(board.link)
        data = next((data for data in memories if data.startswith(present.embedding_id)), None)
        if data is None:
            raise EarmarkError(
                f"The sounds in {path} were taught under another model than the board's, {board.model.name}.",
                "flash that model, or teach them again. The board is unchanged.",
            )
        added = [_named(board, sound) for sound in Memory.unpack(data, present.size).sounds.values()]
        write_memory(board.link, replace(present, sounds=_merge(present.sounds, added)))
    except Refused as refusal:
        if refusal.status in (Status.OUT_OF_RANGE, Status.WRONG_LENGTH):
            raise damaged(path, "the board finds it damaged") from refusal
        raise explain(refusal) from refusal
    except ValueError as error:
        raise damaged(path, str(error)) from error
    board.refresh()
    return [sound.name for sound in added]


def _named(board: Board, sound: TaughtSound) -> TaughtSound:
    """An imported sound, under the name that it will have on the board."""
    labels = board.model.settings.labels
    if sound.kind is TaughtKind.BUILT_IN and sound.label < len(labels):
        return replace(sound, name=labels[sound.label])
    known = resolve(board, sound.name)
    if known.kind is not sound.kind:
        raise ValueError(f"its sound {sound.name!r} does not agree with the model's labels")
    return replace(sound, name=known.name)


def _merge(present: dict[int, TaughtSound], added: list[TaughtSound]) -> dict[int, TaughtSound]:
    sounds = dict(present)
    for sound in added:
        same = (slot for slot, other in sounds.items() if other.is_same(sound))
        slot = next(
            itertools.chain(same, (slot for slot in range(TAUGHT_SOUNDS) if slot not in sounds)), None
        )
        if slot is None:
            raise Refused(Message.WRITE_TAUGHT, Status.LEARNER_FULL)
        kept = sounds.get(slot, sound)
        sounds[slot] = replace(
            kept, heard_as=kept.heard_as | sound.heard_as, examples=sound.examples | kept.examples
        )
    return sounds


def _find(board: Board, label: str) -> tuple[int, TaughtSound]:
    board.refresh()
    wanted = resolve(board, label)
    for slot, sound in board.taught.items():
        if sound.is_same(wanted):
            return slot, sound
    names = ", ".join(sound.name for sound in board.taught.values()) or "nothing"
    raise EarmarkError(f"The board has not been taught {wanted.name}.", f"it has been taught: {names}.")


def _move_settings(board: Board, sounds: list[TaughtSound], name: str | None) -> None:
    """Settings go by name, so they would otherwise pass to the next sound that took it."""
    config = board.config
    for sound in sounds:
        threshold, muted = config.threshold(sound.name), config.is_muted(sound.name)
        if sound.kind is TaughtKind.NEW and (threshold or muted):
            config.set_threshold(sound.name, None)
            config.set_muted(sound.name, False)
            if name:
                config.set_threshold(name, threshold)
                config.set_muted(name, muted)
            board.save_config()
