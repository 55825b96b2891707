"""Events posted to a URL from a thread of its own, so that no receiver can stall the listening."""

import logging
import threading
import time
from collections import deque
from collections.abc import Mapping
from datetime import datetime
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import requests

from host.serving.config import WebhookTable
from host.serving.entry import URGENT

BACKLOG = 1000
LATE_S = 30.0
PATIENCE_S = 10.0
FIRST_RETRY_S, LONGEST_RETRY_S = 1.0, 60.0
_WORTH_RETRYING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)

log = logging.getLogger(__name__)


class _Post(NamedTuple):
    record: Mapping[str, Any]
    since: float


class Webhook:
    def __init__(self, table: WebhookTable) -> None:
        self._table = table
        # The rest of the URL is a secret: it holds ntfy's topic, or Home Assistant's id.
        self._name = f"The webhook at {urlsplit(table.url).hostname}"
        self.trouble = ""
        self._waiting: deque[_Post] = deque(maxlen=BACKLOG)
        self._published = self._dropped = 0
        self._closing = False
        self._news = threading.Condition()
        self._thread = threading.Thread(target=self._deliver_all, name="webhook", daemon=True)
        self._thread.start()

    def publish(self, record: Mapping[str, Any]) -> None:
        """Never waits."""
        table = self._table
        if (
            (table.ends or record["event"] == "start")
            and (table.labels is None or record["label"] in table.labels)
            and (table.sources is None or record["source"] in table.sources)
        ):
            with self._news:
                self._published += 1
                self._dropped += len(self._waiting) == BACKLOG
                self._waiting.append(_Post(record, time.monotonic()))
                self._news.notify()

    def close(self, patience_s: float = 1.0) -> None:
        with self._news:
            self._closing = True
            self._news.notify()
        self._thread.join(patience_s)
        if lost := len(self._waiting) + self._dropped:
            log.warning("%s never got %d events.", self._name, lost)

    def _deliver_all(self) -> None:
        retry_s = FIRST_RETRY_S
        while post := self._next():
            published = self._published
            if self._is_settled_by_sending(post):
                retry_s = FIRST_RETRY_S
                with self._news:
                    if post in self._waiting:
                        self._waiting.remove(post)
                    dropped, self._dropped = self._dropped, 0
                if dropped:
                    log.warning("%s was away, and its oldest %d events were dropped.", self._name, dropped)
                continue
            with self._news:
                if self._closing:
                    return
                if self._published == published:  # a new event is tried at once
                    self._news.wait(retry_s)
            retry_s = min(2 * retry_s, LONGEST_RETRY_S)

    def _next(self) -> _Post | None:
        """What is still news goes before what an outage has left."""
        with self._news:
            self._news.wait_for(lambda: self._waiting or self._closing)
            fresh = (post for post in self._waiting if time.monotonic() - post.since <= LATE_S)
            return next(fresh, self._waiting[0]) if self._waiting else None

    def _is_settled_by_sending(self, post: _Post) -> bool:
        """False if it is worth another try. No message quotes the library's error, which holds the URL."""
        record, token = {**post.record, "late": time.monotonic() - post.since > LATE_S}, self._table.token
        try:
            with requests.post(
                self._table.url,
                headers={"Authorization": f"Bearer {token}"} if token else {},
                timeout=PATIENCE_S,
                allow_redirects=False,
                stream=True,  # the answer's body is not wanted, however long it is
                **(_for_ntfy(record) if self._table.format == "ntfy" else {"json": record}),
            ) as response:
                status = response.status_code
        except requests.exceptions.SSLError:
            self._report("has a certificate that cannot be trusted. Events wait for it.")
            return False
        except (OSError, ValueError):
            self._report("does not answer. Events wait for it.")
            return False
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _WORTH_RETRYING:
            self._report(f"answers with status {status}. Events wait for it.")
            return False
        refused = status >= HTTPStatus.MULTIPLE_CHOICES
        self._report(f"refuses events with status {status}. Check its url and token." if refused else "")
        return True

    def _report(self, state: str) -> None:
        trouble = state and f"{self._name} {state}"
        if trouble != self.trouble:
            log.warning(trouble or f"{self._name} works again.")
        self.trouble = trouble


def _for_ntfy(record: Mapping[str, Any]) -> dict[str, Any]:
    """The body is the message. The title goes in the query, where it may hold any letter."""
    label = record["label"].replace("_", " ")
    title = f"{label[0].upper()}{label[1:]}{' has ended' * (record['event'] == 'end')}"
    began = datetime.fromisoformat(record["began"]).astimezone()
    notes = "".join(f" ({note})" for note in ("late", "synthetic") if record.get(note))
    urgent = record["label"] in URGENT and record["event"] == "start" and not notes
    return {
        "params": {"title": title, **({"priority": "urgent"} if urgent else {})},
        "data": f"{record['source']}, {began:%a %H:%M:%S}, {record['confidence']:.0%} sure{notes}".encode(),
    }
