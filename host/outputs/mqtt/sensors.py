"""A session's subscriber that keeps one node's events and sensors on a broker."""

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import count

from filelock import FileLock, Timeout

from host.device.board import Board
from host.home import home
from host.link.messages import label_id
from host.outputs.mqtt.broker import Broker
from host.outputs.mqtt.publisher import Publisher
from host.outputs.mqtt.topics import Topics, slug
from host.outputs.update import Profile, Update
from model.bundle import UNKNOWN

LEVEL_EVERY_S = 5.0
QUIETEST_DB = -120.0


class Sensors:
    def __init__(self, publisher: Publisher, name: str | None, profile: Profile) -> None:
        self._publisher, self._name, self._profile = publisher, name, profile
        self._loudest_db, self._level_due_s = QUIETEST_DB, LEVEL_EVERY_S

    @property
    def trouble(self) -> str:
        return self._publisher.trouble

    def add(self, update: Update) -> None:
        publisher = self._publisher
        if update.profile != self._profile:
            self._profile = update.profile
            publisher.topics = replace(
                publisher.topics, name=self._name or update.profile.name, labels=_audible(update.profile)
            )
        for record in update.records():
            publisher.publish(record)
        publisher.available = not update.lost
        if publisher.topics.has_level and (level_db := update.level_db) is not None:
            self._loudest_db = max(self._loudest_db, level_db)
            if update.time >= self._level_due_s:
                publisher.levels_db.append(self._loudest_db)
                self._loudest_db, self._level_due_s = QUIETEST_DB, update.time + LEVEL_EVERY_S


@contextmanager
def open_publisher(
    url: str,
    board: Board,
    source: str = "",
    name: str | None = None,
    level: bool = False,
    interrupted: Callable[[], bool] = lambda: False,
    patient: bool = False,
) -> Iterator[Sensors]:
    """A `source` has a node of its own beside the board's. It is offline until its first update."""
    broker, profile = Broker.parse(url), Profile.of(board)
    # Virtual boards have no serial number, so each goes by the PC and the folder that keep its flash.
    where = f"-{label_id(f'{socket.gethostname()} {home().resolve()!a}'):08x}" if board.is_virtual else ""
    node = slug(board.id + where)
    with _claim(f"{node}-{slug(ascii(source)[1:-1])[-60:]}") if source else nullcontext(node) as node:
        topics = Topics(node, name or profile.name, board.model.name, _audible(profile), level)
        publisher = Publisher(broker, topics, interrupted, patient)
        publisher.available = not source
        with publisher:
            yield Sensors(publisher, name, profile)


def _audible(profile: Profile) -> list[str]:
    return [label for label in profile.labels if label != UNKNOWN and label not in profile.muted]


@contextmanager
def _claim(node: str) -> Iterator[str]:
    """A broker throws a client off for another of its name, so a second pipe on this PC gets a number."""
    folder = home() / "nodes"
    folder.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        numbered = node if number == 1 else f"{node}-{number}"
        lock = FileLock(folder / f"{numbered}.lock", blocking=False)
        with suppress(Timeout):
            lock.acquire()
            break
    try:
        yield numbered
    finally:
        lock.release()
