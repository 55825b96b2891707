"""The service as a whole: its sources, what they share, and the chores that keep it small."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from host.home import home
from host.outputs.mqtt.topics import slug
from host.serving.channel import Channel
from host.serving.clips import Clips
from host.serving.config import ServiceFile
from host.serving.entry import URGENT
from host.serving.history import History
from host.serving.recorder import Outlets
from host.serving.station import Station, naming_sources_in_log
from model.errors import EarmarkError

if TYPE_CHECKING:
    from host.serving.webhook import Webhook

SYNC_EVERY_S = 5.0
TIDY_EVERY_S = 600.0
_STOP_PATIENCE_S = 1.5

log = logging.getLogger(__name__)


class Service:
    def __init__(self, config: ServiceFile, folder: Path) -> None:
        self.config, self.channel = config, Channel()
        self.history = History(folder / "history.sqlite", config.history)
        self.clips = Clips(folder / "clips", config.clips, self._show_clip)
        self._webhooks: list[Webhook] = []
        if config.webhook:
            from host.serving import webhook

            self._webhooks = [webhook.Webhook(table) for table in config.webhook]
        self.outlets = Outlets(
            self.history, self.clips, self.channel, [one.publish for one in self._webhooks]
        )
        self.stations = {
            table.name: Station(
                table, store_of(folder, table.name), config.mqtt, self.outlets, self.channel.refresh
            )
            for table in config.source
        }
        self._stopped = threading.Event()
        self._chores = threading.Thread(target=self._do_chores, name="chores", daemon=True)

    def state(self) -> dict[str, Any]:
        troubles = [one.trouble for one in (self.history, self.clips, *self._webhooks)]
        troubles += [text for station in self.stations.values() for text in list(station.troubles.values())]
        return {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "sources": [station.state() for station in self.stations.values()],
            "troubles": list(dict.fromkeys(filter(None, troubles))),
            "clips": self.clips.summary(),
            "urgent": URGENT,
        }

    def start(self) -> None:
        self._chores.start()
        for station in self.stations.values():
            station.thread.start()

    def stop(self) -> None:
        """Every source ends its events first."""
        self._stopped.set()
        for station in self.stations.values():
            station.stop()
        deadline = time.monotonic() + _STOP_PATIENCE_S
        for station in self.stations.values():
            station.thread.join(max(0, deadline - time.monotonic()))
        for webhook in self._webhooks:
            webhook.close(max(0.1, deadline - time.monotonic()))
        self.clips.close()
        self.history.close()

    def _show_clip(self, key: int) -> None:
        self.outlets.show(self.history.find(key))
        self.channel.refresh()

    def _do_chores(self) -> None:
        tidied_at = -TIDY_EVERY_S
        while not self._stopped.wait(SYNC_EVERY_S):
            self.history.flush()
            self.history.sync()
            if time.monotonic() >= tidied_at + TIDY_EVERY_S:
                tidied_at = time.monotonic()
                with suppress(OSError):
                    self.clips.delete_before(self.history.tidy())


def store_of(folder: Path, source: str) -> Path:
    """Its folder is laid out as an `EARMARK_HOME`, so that every command can be pointed at it."""
    return folder / "sources" / slug(source.casefold()) / "virtual" / "store.bin"


@contextmanager
def running(config: ServiceFile) -> Iterator[Service]:
    folder = home() / "serve"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / "lock", blocking=False))
        except Timeout:
            raise EarmarkError(
                f"Another `earmark serve` is using {folder}.",
                "name all sources in one file, or give this one another EARMARK_HOME.",
            ) from None
        stack.enter_context(naming_sources_in_log())
        service = Service(config, folder)
        service.start()
        stack.callback(service.stop)
        yield service
