"""What the user says that an event really was, taught to its source and taken back."""

from collections.abc import Iterable
from contextlib import suppress

from host.device.board import Board
from host.lesson import resolve
from host.serving.entry import Entry
from host.serving.history import History
from host.teaching import taught_sounds
from host.teaching.embeddings import NotTaught, correct, teach_embedding, undo
from model.bundle import UNKNOWN
from model.errors import EarmarkError

# Each of these is a request to the source's session, so no two of them run at once.


def correct_event(history: History, key: int, label: str, board: Board) -> Entry | None:
    """`unknown` says only that the event's label was wrong. The board learns all of it or nothing."""
    entry = history.find(key)
    if not entry or entry.embedding is None:
        raise EarmarkError("The board kept nothing of that event to learn from.", "correct a later one.")
    name = resolve(board, label).name
    if entry.corrected_to == name:
        return entry
    if entry.corrected_to:
        raise EarmarkError("That event has been corrected already.", "undo that first.")
    ids = []
    try:
        if name != UNKNOWN:
            ids.append(teach_embedding(board, name, entry.embedding))
        if name == UNKNOWN or (name != entry.label and entry.label in board.labels):
            ids.append(correct(board, entry.label, entry.embedding))
    except EarmarkError:
        _take_back(history, entry, ids, board)
        raise
    return history.amend(key, corrected_to=name, undo=" ".join(ids))


def undo_correction(history: History, key: int, board: Board) -> Entry | None:
    if entry := history.find(key):
        _take_back(history, entry, entry.undo.split(), board)
    return history.amend(key, corrected_to=None, undo="")


def forget_sound(history: History, source: str, label: str, board: Board) -> list[Entry | None]:
    """The corrections that named the sound go with it, or their events would be neither label."""
    name = taught_sounds.forget(board, label).name
    named = [entry for entry in history.corrected(source) if entry.corrected_to == name]
    return [undo_correction(history, entry.key, board) for entry in named]


def _take_back(history: History, entry: Entry, ids: Iterable[str], board: Board) -> None:
    """Two events of the very same sound share their ids, and what the other one taught must stay."""
    others = [other for other in history.corrected(entry.source) if other.key != entry.key]
    for id in set(ids).difference(*(other.undo.split() for other in others)):
        with suppress(NotTaught):
            undo(board, id)
