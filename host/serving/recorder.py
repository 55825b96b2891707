"""What becomes of one source's events: first the history, and only then the page and the webhooks."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from host.device.board import Board
from host.link.messages import Event
from host.listening.session import Session
from host.outputs.update import Update, event_record
from host.serving.channel import Channel
from host.serving.clips import Clips, Tape
from host.serving.entry import Entry
from host.serving.history import History
from host.teaching.embeddings import event_embedding
from model.errors import EarmarkError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outlets:
    """What all sources share."""

    history: History
    clips: Clips
    channel: Channel
    webhooks: list[Callable[[dict[str, Any]], None]]

    def record(self, entry: Entry) -> dict[str, Any]:
        return {**entry.record(), "clip": entry.key in self.clips}

    def show(self, entry: Entry | None) -> None:
        if entry:
            self.channel.tell("event", self.record(entry))


class Recorder:
    """Subscribes to one session."""

    def __init__(self, outlets: Outlets, source: str, session: Session, rate: int, on_board: bool) -> None:
        self._outlets, self._source, self._session, self._on_board = outlets, source, session, on_board
        self._tape = Tape(outlets.clips, rate) if outlets.clips.settings.enabled else None
        self.active: dict[int, Entry] = {}
        """The events that are going on, by id."""

    def add(self, update: Update) -> None:
        for event, record in zip(update.events, update.records(), strict=True):
            entry = self._keep(event, record, update.time)
            self._outlets.show(entry)
            for webhook in self._outlets.webhooks:
                webhook(entry.record())
            # Also at its start, so that a long sound can be corrected while it lasts.
            self._ask(partial(self._fetch_embedding, event, entry.key))
            if self._on_board and event.end is None:
                self._ask(partial(self._pass_over_in_log, event))
        if self._tape and update.samples is not None:
            self._tape.add(update.time, update.samples)
        if update.lost:
            self.finish()

    def finish(self) -> None:
        if self._tape:
            self._tape.cut()

    def collect_log(self, board: Board) -> None:
        """What the board heard by itself, after the last of its events that the history has.

        If that event is no longer in the log, the board was reset or has heard a log's worth since.
        """
        history, logged = self._outlets.history, board.events()
        marks = [(event.id, event.start) for event in logged]
        mark = history.log_mark(self._source)
        new = logged[marks.index(mark) + 1 :] if mark in marks else logged
        if not new:
            return
        reset_at = datetime.now(UTC) - timedelta(milliseconds=board.state().uptime_ms)
        for event in new:
            entry = Entry.of(self._source, event_record(event, board.name, reset_at), logged=True)
            history.save(entry)
            self._outlets.show(entry)
        history.set_log_mark(self._source, marks[-1])
        log.info("Collected %d events that the board heard by itself.", len(new))
        if new is logged and logged[0].id > 1:
            log.warning(
                "The board keeps only its latest %d events, so earlier ones may be lost.", len(logged)
            )

    def _keep(self, event: Event, record: dict[str, Any], now_s: float) -> Entry:
        history = self._outlets.history
        if started := self.active.pop(event.id, None):
            ending = {name: record[name] for name in ("end", "confidence", "peak_db")}
            if not (entry := history.amend(started.key, **ending)):
                history.save(entry := replace(started, **ending))
            return entry
        history.save(entry := Entry.of(self._source, record))
        if event.end is None:
            self.active[event.id] = entry
        if self._tape:
            self._tape.mark(entry.key, event.start, now_s)
        return entry

    def _ask(self, call: Callable[[Board], None]) -> None:
        """Nobody waits for the answer. The session itself tells of a board that has gone."""

        def report(asked: Future[None]) -> None:
            if (error := asked.exception()) and not isinstance(error, EarmarkError):
                log.error("Cannot ask the board about an event.", exc_info=error)

        self._session.ask(call).add_done_callback(report)

    def _fetch_embedding(self, event: Event, key: int, board: Board) -> None:
        if embedding := event_embedding(board, event):
            self._outlets.show(self._outlets.history.amend(key, embedding=embedding))

    def _pass_over_in_log(self, event: Event, board: Board) -> None:
        """The board logs what it hears while it is watched too, and that must not be collected again."""
        if same := [logged for logged in board.events() if logged.label == event.label]:
            self._outlets.history.set_log_mark(self._source, (same[-1].id, same[-1].start))
