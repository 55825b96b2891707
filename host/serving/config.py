"""The service's TOML file. No message repeats a value that could be a secret."""

import ipaddress
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import quote, urlsplit

from pydantic import AfterValidator, ConfigDict, Field, ValidationError, model_validator

from model.bundle import Strict
from model.errors import EarmarkError

FILE_VERSION = 1
TOKEN_VARIABLE = "EARMARK_TOKEN"
_LARGEST_FILE_BYTES = 1 << 20
_SHORTEST_TOKEN = 16
_PLAIN_WORDS = {"extra_forbidden": "there is no such key", "missing": "it is missing"}


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            parts = urlsplit(f"//{text}")
            if parts.hostname and parts.port is not None and parts.netloc == text and "@" not in text:
                return cls(parts.hostname, parts.port)
        except ValueError:
            pass
        raise ValueError("write HOST:PORT, such as 127.0.0.1:8410")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _from_environment(text: str, in_url: bool = False) -> str:
    """Fills in each `${NAME}`. Before the `@` of a URL, a value may hold any character."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ValueError(f"the environment has no {match[1]}")
        is_credential = in_url and "@" in text[match.end() :]
        return quote(os.environ[match[1]], safe="") if is_credential else os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", value, text)


def _url(*schemes: str) -> AfterValidator:
    def check(text: str) -> str:
        url = _from_environment(text, in_url=True)
        try:
            parts = urlsplit(url)
            if parts.scheme in schemes and parts.hostname and parts.port != 0 and url.isprintable():
                return url
        except ValueError:
            pass
        raise ValueError(f"write a URL that starts with {' or '.join(f'{scheme}://' for scheme in schemes)}")

    return AfterValidator(check)


def _token(text: str) -> str:
    token = _from_environment(text)
    if not re.fullmatch(r"[!-~]+", token):
        raise ValueError("a token is made of ASCII letters, digits and signs, with no space")
    return token


def _name(text: str) -> str:
    name = unicodedata.normalize("NFC", text.strip())
    visible = re.sub("[\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}]", "", name)
    if not visible or not visible.isprintable() or len(name.encode()) > 64:
        raise ValueError("use printable text of 1 to 64 bytes")
    return name


def _host(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9_.-]+|\[[0-9a-f:]+\]", text.lower()):
        raise ValueError("write a bare name, such as earmark.example.org, with no scheme or port")
    return text.lower().strip("[]")


Token = Annotated[str, AfterValidator(_token)]
Name = Annotated[str, AfterValidator(_name)]


class Table(Strict):
    model_config = ConfigDict(strict=True, hide_input_in_errors=True)


class SourceTable(Table):
    name: Name
    port: str | None = None
    model: str | None = None
    microphone: Literal[True] | int | str | None = None
    """The PC's: the default one, or one by its number or part of its name."""
    url: Annotated[str, _url("rtsp", "rtsps", "http", "https")] | None = Field(default=None, repr=False)
    board: Literal[True] | None = None
    """The microphone of the board on `port`."""
    sample: Literal[True] | None = None
    mute: list[str] = Field(default_factory=list)
    unmute: list[str] = Field(default_factory=list)
    thresholds: dict[str, Annotated[float, Field(gt=0, le=1)]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if [self.microphone, self.url, self.board, self.sample].count(None) != 3:
            raise ValueError("give exactly one of the keys microphone, url, board and sample")
        if self.board and self.port in ("pc", "virtual"):
            raise ValueError(f'port = "{self.port}" has no microphone; name a real board\'s port')
        if both := sorted({*self.mute} & {*self.unmute}):
            raise ValueError(f"{both[0]!r} is in both mute and unmute")
        return self

    @property
    def chosen_port(self) -> str:
        """So that what a source was taught stays its own, whichever boards are plugged in."""
        return self.port or ("auto" if self.board else "pc")


class DefaultSource(SourceTable):
    """What `earmark listen` would hear, with the same settings and taught sounds."""


class HistoryTable(Table):
    days: float = Field(default=365, gt=0, le=36_500)
    events: int = Field(default=2_000_000, ge=1, le=1_000_000_000)


class ClipsTable(Table):
    enabled: bool = False
    before_s: float = Field(default=2, ge=0, le=30)
    after_s: float = Field(default=5, gt=0, le=30)
    megabytes: float = Field(default=500, gt=0)


class WebhookTable(Table):
    url: Annotated[str, _url("http", "https")] = Field(repr=False)
    format: Literal["json", "ntfy"] = "json"
    token: Token | None = Field(default=None, repr=False)
    labels: list[str] | None = None
    sources: list[Name] | None = None
    ends: bool = False


class ServiceFile(Table):
    version: int = FILE_VERSION
    listen: Annotated[str, AfterValidator(lambda text: str(Address.parse(text)))] = "127.0.0.1:8410"
    token: Token | None = Field(default=None, repr=False)
    hosts: list[Annotated[str, AfterValidator(_host)]] = Field(default_factory=list)
    """More names that browsers reach it by."""
    mqtt: Annotated[str, _url("mqtt", "mqtts")] | None = Field(default=None, repr=False)
    history: HistoryTable = HistoryTable()
    clips: ClipsTable = ClipsTable()
    webhook: list[WebhookTable] = Field(default_factory=list)
    source: list[SourceTable] = Field(default_factory=list)

    @property
    def address(self) -> Address:
        return Address.parse(self.listen)


def read_config(
    path: Path | None,
    listen: str | None = None,
    sample: bool = False,
    port: str | None = None,
    model: str | None = None,
) -> ServiceFile:
    """The file with the command's options. `port` and `model` are for the sources that name none."""
    fields = _read_toml(path) if path else {}
    if listen:
        fields["listen"] = listen
    if token := os.environ.get(TOKEN_VARIABLE):
        fields.setdefault("token", token)
    try:
        config = ServiceFile.model_validate(fields)
    except ValidationError as error:
        raise _mistake(path, dict(_faults(error)).items()) from None
    sources = [_beside(path, source) for source in config.source]
    if sample:
        sources.append(SourceTable(name="Sample", sample=True))
    elif not sources:
        sources.append(DefaultSource(name="Microphone", microphone=True, port=port or "auto"))
    sources = [
        one.model_copy(update={"port": one.port or port, "model": one.model or model}) for one in sources
    ]
    config = config.model_copy(update={"source": sources})
    if clashes := list(_clashes(config)):
        raise _mistake(path, clashes)
    _require_token(config)
    return config


def _read_toml(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        data = file.read(_LARGEST_FILE_BYTES + 1)
    if len(data) > _LARGEST_FILE_BYTES:
        raise EarmarkError(f"{path} is over 1 MiB, which is too large.", "name the service's TOML file.")
    try:
        fields = tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise EarmarkError(f"{path} is not UTF-8 text.", "save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise EarmarkError(f"{path} is not TOML: {error}.", "correct the file.") from None
    if not fields:
        raise EarmarkError(f"{path} is empty.", "name its sources, or leave it out to hear the microphone.")
    if fields.get("version", FILE_VERSION) != FILE_VERSION:
        raise _mistake(path, [("version", f"this Earmark reads only {FILE_VERSION}")])
    return fields


def _beside(path: Path | None, source: SourceTable) -> SourceTable:
    """A bundle's folder is looked for beside the file, wherever the service was started."""
    if path and source.model and os.path.isdir(folder := path.parent / source.model):  # noqa: PTH112 (Path raises on a long name)
        return source.model_copy(update={"model": str(folder.resolve())})
    return source


def _faults(error: ValidationError) -> Iterable[tuple[str, str]]:
    for fault in error.errors():
        place, text = fault["loc"], _PLAIN_WORDS.get(fault["type"], fault["msg"])
        if place[2:3] == ("microphone",):  # each of its types complains apart
            place, text = place[:3], "give true, a number, or part of a microphone's name"
        elif place in (("source",), ("webhook",)):
            text = f"head each one with [[{place[0]}]], in double brackets"
        key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place)
        text = text.removeprefix("Value error, ").replace("Input should", "it must")
        yield key.removeprefix("."), text


def _clashes(config: ServiceFile) -> Iterable[tuple[str, str]]:
    names = [source.name for source in config.source]
    folded = [name.casefold() for name in names]
    ports = [source.chosen_port for source in config.source]
    boards = [port for port in ports if port not in ("pc", "virtual")]
    for index, (name, port) in enumerate(zip(folded, ports, strict=True)):
        if name in folded[:index]:
            yield f"source[{index + 1}].name", "another source has that name"
        if boards.count(port) > 1 or (port == "auto" and len(boards) > 1):
            yield f"source[{index + 1}].port", "with several boards, give each source the port of its own"
    for number, webhook in enumerate(config.webhook, 1):
        for name in sorted({*(webhook.sources or ())} - {*names}):
            yield f"webhook[{number}].sources", f"no source is called {name!r}"


def _require_token(config: ServiceFile) -> None:
    hint = (
        f"put one in {TOKEN_VARIABLE}, or in the file's `token`. "
        'This makes one: python -c "import secrets; print(secrets.token_urlsafe())"'
    )
    if config.token and len(config.token) < _SHORTEST_TOKEN:
        raise EarmarkError(f"The token must have at least {_SHORTEST_TOKEN} characters.", hint)
    for host in (config.address.host, *config.hosts):
        if not config.token and not is_loopback(host):
            raise EarmarkError(f"Others could reach the service at {host}, so it needs a token.", hint)


def _mistake(path: Path | None, faults: Iterable[tuple[str, str]]) -> EarmarkError:
    listed = "; ".join(f"{key}: {text}" for key, text in faults)
    return EarmarkError(
        f"Cannot use {path or 'the settings'}: {listed}.", "docs/serving.md describes every key."
    )
