"""Who may talk to the service. Every request passes here first, and so does the live channel."""

import hmac
import ipaddress
import socket
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from host.serving.config import ServiceFile, is_loopback

LOGIN_PATH = "/api/login"
COOKIE = "earmark"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; object-src 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


def same_secret(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def cookie_for(token: str) -> str:
    """A browser keeps this, and not the token."""
    return hmac.new(token.encode(), b"browser", "sha256").hexdigest()


class Guard:
    def __init__(self, app: ASGIApp, config: ServiceFile) -> None:
        self._app, self._token = app, config.token
        self._hosts = {config.address.host, *config.hosts}
        if not is_loopback(config.address.host):
            own = socket.gethostname().lower()
            self._hosts |= {own, f"{own.partition('.')[0]}.local"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = "no-store" if scope["path"].startswith("/api/") else "no-cache"
                MutableHeaders(scope=message).update({**_HEADERS, "Cache-Control": caching})
            await send(message)

        answer = self._app
        if refusal := self._refusal(HTTPConnection(scope)):
            status, error, hint = refusal
            is_http = scope["type"] == "http"
            answer = JSONResponse({"error": error, "hint": hint}, status) if is_http else WebSocketClose()
        await answer(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> tuple[HTTPStatus, str, str] | None:
        headers, path = request.headers, request.scope["path"]
        host = headers.get("host", "").lower()
        # Another site can point its own name at this address, and its pages would then count as ours.
        if not self._is_own(host, request.scope["server"][0]):
            return HTTPStatus.FORBIDDEN, "The service does not go by that name.", "add it to `hosts`."
        foreign_page = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        origin = headers.get("origin")
        if (origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}")) or (
            foreign_page and path.startswith("/api/")
        ):
            return HTTPStatus.FORBIDDEN, "Another site's page may not use the service.", ""
        if not self._token:
            if any(header in headers for header in _PROXY_HEADERS):
                return HTTPStatus.FORBIDDEN, "Behind a proxy the service needs a token.", "set `token`."
        elif path.startswith("/api/") and path != LOGIN_PATH:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if not (
                (scheme.lower() == "bearer" and same_secret(given, self._token))
                or same_secret(request.cookies.get(COOKIE, ""), cookie_for(self._token))
            ):
                return HTTPStatus.UNAUTHORIZED, "The token is needed.", "send `Authorization: Bearer TOKEN`."
        return None

    def _is_own(self, host: str, reached_at: str) -> bool:
        try:
            parts = urlsplit(f"//{host}")
            name, _ = parts.hostname or "", parts.port
            if parts.netloc != host or "@" in host:
                return False
            return (
                name in self._hosts
                or is_loopback(name)
                or ipaddress.ip_address(name) == ipaddress.ip_address(reached_at)
            )
        except ValueError:
            return False
