"""The JSON API, the live channel and the page's files. docs/serving.md describes each route."""

import csv
import io
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Route, WebSocketRoute

from host.outputs.events import CSV_COLUMNS, as_text
from host.serving.corrections import correct_event, forget_sound, undo_correction
from host.serving.entry import LAST_KEY, Entry, Selection, first_key_at, moment_of
from host.serving.guards import COOKIE, LOGIN_PATH, Guard, cookie_for, same_secret
from host.serving.service import Service
from host.serving.station import Station
from model.bundle import UNKNOWN, Strict, describe_invalid
from model.errors import EarmarkError

LARGEST_BODY_BYTES = 4096
PAGE = Path(__file__).parent / "page"
_EXPORTED = ("source", "began", *CSV_COLUMNS, "corrected_to", "synthetic")
_COOKIE_LIFE_S = 400 * 86_400
# The system's own table is wrong on some Windows PCs, and a browser runs no module of the wrong type.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

_OBJECT = TypeAdapter(dict[str, Any])

Key = Annotated[int, Field(ge=0, le=LAST_KEY)]
Fields = TypeVar("Fields", bound=BaseModel)


class Filter(Strict):
    source: str | None = None
    label: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    before: Key = LAST_KEY
    limit: int = Field(default=100, ge=1, le=10_000)

    def selection(self) -> Selection:
        until = min(self.before, first_key_at(self.until) if self.until else LAST_KEY)
        return Selection(self.source, self.label, first_key_at(self.since) if self.since else 0, until)


class OfEvent(Strict):
    key: Key


class Relabelling(OfEvent):
    label: str = UNKNOWN


class OfSource(Strict):
    source: str


class OfLabel(OfSource):
    label: str


class LabelSettings(OfLabel):
    model_config = ConfigDict(strict=True)
    muted: bool = False
    threshold: float | None = Field(default=None, gt=0, le=1)


class Login(Strict):
    token: str


class Api:
    """Each method runs on a worker thread, so it may wait for the disk or for a board."""

    def __init__(self, service: Service) -> None:
        self._service, self._history, self._clips = service, service.history, service.clips
        self._outlets = service.outlets

    def state(self, _: Strict) -> object:
        return self._service.state()

    def events(self, wanted: Filter) -> object:
        return list(map(self._outlets.record, self._history.latest(wanted.selection(), wanted.limit)))

    def export(self, wanted: Filter) -> Response:
        def parts(selection: Selection) -> Iterator[str]:
            yield _csv([_EXPORTED])
            for batch in self._history.every(selection):
                records = (entry.record() for entry in batch)
                yield _csv([as_text(record.get(column)) for column in _EXPORTED] for record in records)

        headers = {"Content-Disposition": 'attachment; filename="earmark.csv"'}
        return StreamingResponse(parts(wanted.selection()), media_type="text/csv", headers=headers)

    def hours(self, wanted: Filter) -> object:
        counts = self._history.hours(wanted.selection())
        return [{"hour": moment_of(key).isoformat(), "events": count} for key, count in counts.items()]

    def names(self, _: Strict) -> object:
        return {"sources": self._history.names("source"), "labels": self._history.names("label")}

    def clip(self, event: OfEvent) -> Response:
        if event.key not in self._clips or not self._clips.path(event.key).exists():
            raise HTTPException(HTTPStatus.NOT_FOUND, "That event has no clip.")
        return FileResponse(self._clips.path(event.key), media_type="audio/wav")

    def delete_clip(self, event: OfEvent) -> object:
        self._clips.delete(event.key)
        self._outlets.show(self._history.find(event.key))
        return self._clips_changed()

    def delete_clips(self, _: Strict) -> object:
        self._clips.delete_before(LAST_KEY)
        return self._clips_changed()

    def corrections(self, of: OfSource) -> object:
        return list(map(self._outlets.record, self._history.corrected(of.source)))

    def correct(self, said: Relabelling) -> object:
        station = self._teachable(self._entry(said.key).source)
        return self._shown(station.change(partial(correct_event, self._history, said.key, said.label)))

    def undo(self, event: OfEvent) -> object:
        station = self._teachable(self._entry(event.key).source)
        return self._shown(station.change(partial(undo_correction, self._history, event.key)))

    def configure(self, settings: LabelSettings) -> object:
        station = self._station(settings.source)
        if "muted" in settings.model_fields_set:
            station.mute(settings.label, settings.muted)
        if "threshold" in settings.model_fields_set:
            station.set_threshold(settings.label, settings.threshold)
        return station.state()

    def begin_lesson(self, of: OfLabel) -> object:
        (station := self._station(of.source)).lessons.begin(of.label)
        return station.state()

    def learn(self, of: OfSource) -> object:
        return self._station(of.source).lessons.learn()

    def cancel_lesson(self, of: OfSource) -> object:
        (station := self._station(of.source)).lessons.cancel()
        return station.state()

    def forget(self, of: OfLabel) -> object:
        station = self._teachable(of.source)
        for entry in station.change(partial(forget_sound, self._history, of.source, of.label)):
            self._outlets.show(entry)
        return station.state()

    def _clips_changed(self) -> object:
        self._service.channel.refresh()
        return self._clips.summary()

    def _shown(self, entry: Entry | None) -> object:
        self._outlets.show(entry)
        return entry and self._outlets.record(entry)

    def _entry(self, key: int) -> Entry:
        if entry := self._history.find(key):
            return entry
        raise HTTPException(HTTPStatus.NOT_FOUND, "The history has no such event.")

    def _station(self, name: str) -> Station:
        if name in self._service.stations:
            return self._service.stations[name]
        raise HTTPException(HTTPStatus.NOT_FOUND, f"No source is called {name!r}.")

    def _teachable(self, name: str) -> Station:
        (station := self._station(name)).lessons.require_none()
        return station


def make_app(service: Service) -> Starlette:
    api, token = Api(service), service.config.token

    async def login(request: Request) -> Response:
        given = await _read(request, Login)
        if not token or not same_secret(given.token, token):
            raise HTTPException(HTTPStatus.FORBIDDEN, "That is not the token.")
        response = JSONResponse({})
        secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(
            COOKIE, cookie_for(token), _COOKIE_LIFE_S, secure=secure, httponly=True, samesite="strict"
        )
        return response

    routes: list[BaseRoute] = [
        _route("GET", "state", Strict, api.state),
        _route("GET", "events", Filter, api.events),
        _route("GET", "events.csv", Filter, api.export),
        _route("GET", "hours", Filter, api.hours),
        _route("GET", "names", Strict, api.names),
        _route("GET", "events/{key}/clip", OfEvent, api.clip),
        _route("DELETE", "events/{key}/clip", OfEvent, api.delete_clip),
        _route("DELETE", "clips", Strict, api.delete_clips),
        _route("GET", "corrections", OfSource, api.corrections),
        _route("PUT", "events/{key}/correction", Relabelling, api.correct),
        _route("DELETE", "events/{key}/correction", OfEvent, api.undo),
        _route("POST", "settings", LabelSettings, api.configure),
        _route("POST", "lesson", OfLabel, api.begin_lesson),
        _route("POST", "lesson/learn", OfSource, api.learn),
        _route("POST", "lesson/cancel", OfSource, api.cancel_lesson),
        _route("POST", "forget", OfLabel, api.forget),
        Route(LOGIN_PATH, login, methods=["POST"]),
        WebSocketRoute("/api/live", partial(service.channel.serve, state=service.state)),
        *(_page_route(file) for file in PAGE.iterdir() if file.suffix in _MEDIA_TYPES),
    ]
    app = Starlette(
        routes=routes,
        middleware=[Middleware(Guard, service.config)],
        exception_handlers=dict.fromkeys((HTTPException, EarmarkError, OSError, sqlite3.Error), _explain),
        max_body_size=LARGEST_BODY_BYTES,
    )
    app.router.redirect_slashes = False
    return app


def _route(method: str, path: str, shape: type[Fields], handle: Callable[[Fields], object]) -> Route:
    def respond(fields: Fields) -> Response:
        result = handle(fields)
        return result if isinstance(result, Response) else JSONResponse(result)

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(respond, await _read(request, shape))

    return Route(f"/api/{path}", endpoint, methods=[method])


def _page_route(file: Path) -> Route:
    """Each file has a route of its own, so no request's path ever reaches the disk."""

    async def endpoint(_: Request) -> Response:
        return FileResponse(file, media_type=_MEDIA_TYPES[file.suffix])

    return Route(f"/{file.name.removesuffix('index.html')}", endpoint)


async def _read(request: Request, shape: type[Fields]) -> Fields:
    """The fields of the path, with those of the JSON body or else the query."""
    try:
        body = await request.body()
        given = _OBJECT.validate_json(body) if body else request.query_params
        return shape.model_validate({**given, **request.path_params})
    except ValidationError as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"{describe_invalid(error)}.") from None


def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail, "hint": ""}, error.status_code)
    if isinstance(error, EarmarkError):
        return JSONResponse({"error": error.message, "hint": error.hint}, HTTPStatus.CONFLICT)
    cause = getattr(error, "strerror", None) or error
    return JSONResponse({"error": f"Cannot do that: {cause}.", "hint": ""}, HTTPStatus.SERVICE_UNAVAILABLE)


def _csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
