"""Learning from an event that the board has heard, with no recording of it, and undoing that alone.

An embedding here is opaque: the id of its model, and then its direction.
"""

import struct
from dataclasses import replace

from host.device.board import Board
from host.device.memory import ID_BYTES, Correction, StoredCorrection, TaughtSound, example_id
from host.lesson import resolve
from host.link.messages import Event, label_id
from host.link.protocol import Message, TaughtKind
from host.teaching.taught_sounds import settings_moved
from model.errors import EarmarkError


class NotTaught(EarmarkError):
    """What was to be undone is not on the board."""


def event_embedding(board: Board, event: Event) -> bytes | None:
    """None if the model cannot be taught, or the board no longer has it. A stream goes on undisturbed."""
    return board.learner.embedding(event.tag) or None


def correct(board: Board, label: str, embedding: bytes) -> str:
    """Sounds like this one are not `label`. Returns the correction's id."""
    board.refresh()
    sound = resolve(board, label)
    slots = {one.name: slot for slot, one in board.taught.items() if one.kind is TaughtKind.NEW}
    if sound.kind is not TaughtKind.BUILT_IN and sound.name not in slots:
        raise EarmarkError(
            f"The board raises no event called {sound.name}.", "`earmark info` lists its labels."
        )
    if sound.kind is TaughtKind.BUILT_IN and sound.name not in board.model.settings.network_labels:
        raise EarmarkError(
            f"{sound.name} is raised by its level alone, so it cannot be corrected.",
            "raise its threshold or mute it, with `earmark config`.",
        )
    target = slots.get(sound.name, label_id(sound.name))
    board.learner.ask(Message.CORRECT, struct.pack("<I", target) + embedding)
    board.refresh()
    return StoredCorrection(embedding[ID_BYTES:], target).id


def teach_embedding(board: Board, label: str, embedding: bytes) -> str:
    """One more example of a new sound, a taught one or one of the model's labels. Returns its id."""
    board.refresh()
    sound = resolve(board, label)
    if sound.kind is TaughtKind.UNKNOWN:
        raise EarmarkError(f"A sound cannot be called {sound.name}.", "correct the label that was wrong.")
    board.learner.ask(Message.TEACH_EMBEDDING, sound.entry() + embedding)
    board.refresh()
    return example_id(embedding[ID_BYTES:])


def list_corrections(board: Board) -> list[Correction]:
    """Oldest first."""
    return board.corrections


def undo(board: Board, id: str) -> None:
    """Take back one correction, or one example. A sound whose last example goes is forgotten."""
    memory, id = board.learner.read(), id.strip().lower()
    sounds = {slot: _without(sound, id) for slot, sound in memory.sounds.items()}
    gone = {slot: sound for slot, sound in sounds.items() if not sound.examples}
    changed = replace(
        memory,
        sounds={slot: sound for slot, sound in sounds.items() if slot not in gone},
        corrections=tuple(one for one in memory.corrections if one.id != id and one.target not in gone),
    )
    if changed == memory:
        raise NotTaught(f"The board has no correction {id!r}.", "`earmark info` lists those that it has.")
    with settings_moved(board, list(gone.values()), None):
        board.learner.write(changed)


def _without(sound: TaughtSound, id: str) -> TaughtSound:
    kept = {direction: weight for direction, weight in sound.examples.items() if example_id(direction) != id}
    return replace(sound, examples=kept)
