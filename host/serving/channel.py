"""The live channel: what the listening threads tell every open page."""

import asyncio
import json
from collections.abc import Callable, Mapping
from contextlib import suppress

import anyio
from starlette.websockets import WebSocket, WebSocketDisconnect

BACKLOG = 512
"""A page that falls this many messages behind is cut off. It connects again, and starts from the present."""
HEARTBEAT_S = 5.0
_GATHER_S = 0.03


class Channel:
    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._state: Callable[[], Mapping[str, object]] = dict
        self._is_refresh_due = False
        self._pages: dict[asyncio.Queue[str], anyio.CancelScope] = {}

    @property
    def is_watched(self) -> bool:
        return bool(self._pages)

    def tell(self, kind: str, fields: Mapping[str, object]) -> None:
        """From any thread. Never waits."""
        if self._pages and self._loop:
            with suppress(RuntimeError):  # the server has stopped
                self._loop.call_soon_threadsafe(self._hand_out, _message(kind, fields))

    def refresh(self) -> None:
        """The state has changed. Changes that come close together are told once."""
        if self._pages and self._loop and not self._is_refresh_due:
            self._is_refresh_due = True
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._loop.call_later, _GATHER_S, self._hand_out_state)

    async def serve(self, socket: WebSocket, state: Callable[[], Mapping[str, object]]) -> None:
        """The whole state comes first, and again every few seconds, so a page can tell that it is cut off."""
        await socket.accept()
        self._loop, self._state = asyncio.get_running_loop(), state
        waiting: asyncio.Queue[str] = asyncio.Queue(BACKLOG)

        async def beat() -> None:
            while not waiting.full():
                waiting.put_nowait(_message("state", state()))
                await asyncio.sleep(HEARTBEAT_S)

        async def send() -> None:
            with suppress(WebSocketDisconnect, RuntimeError):
                while True:
                    await socket.send_text(await waiting.get())

        async with anyio.create_task_group() as tasks:
            self._pages[waiting] = tasks.cancel_scope
            try:
                tasks.start_soon(beat)
                tasks.start_soon(send)
                while (await socket.receive())["type"] != "websocket.disconnect":
                    pass
            finally:
                del self._pages[waiting]
                tasks.cancel_scope.cancel()

    def _hand_out_state(self) -> None:
        self._is_refresh_due = False
        self._hand_out(_message("state", self._state()))

    def _hand_out(self, message: str) -> None:
        for waiting, page in self._pages.items():
            if waiting.full():
                page.cancel()
            else:
                waiting.put_nowait(message)


def _message(kind: str, fields: Mapping[str, object]) -> str:
    return json.dumps({"type": kind, kind: fields})
