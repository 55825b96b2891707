"""The URL of a camera or a stream, with its password kept apart."""

import os
import zlib
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from host.listening.arriving import STALLED_AFTER_S
from model.audio import shown
from model.errors import EarmarkError

USERNAME, PASSWORD = "EARMARK_STREAM_USERNAME", "EARMARK_STREAM_PASSWORD"
_SCHEMES = ("rtsp", "rtsps", "http", "https")


@dataclass(frozen=True)
class Address:
    shown: str
    """With neither credentials nor the query, where some cameras want theirs."""
    query: str = field(repr=False)
    secret: str = field(repr=False)
    """For the decoder alone."""

    def __str__(self) -> str:
        return self.shown

    @property
    def key(self) -> str:
        """Tells it from other streams, and holds no secret."""
        return (
            f"{self.shown} {zlib.crc32(self.query.encode(errors='replace')):08x}"
            if self.query
            else self.shown
        )

    @property
    def is_always_live(self) -> bool:
        return self.shown.startswith("rtsp")

    @property
    def patience_s(self) -> float:
        """HLS comes in segments of up to ten seconds or so, with nothing in between."""
        return 15.0 if self.shown.lower().endswith(".m3u8") else STALLED_AFTER_S

    @classmethod
    def parse(cls, url: str) -> Self:
        """Credentials that the URL lacks come from the environment. No message repeats the URL."""
        try:
            parts = urlsplit(url)
            # A password with a bare / or # ends the host early, and its rest would pass for the path.
            readable = parts.hostname and parts.port != 0 and "@" not in parts.path + parts.fragment
        except ValueError:
            readable = False
        if not readable or parts.scheme not in _SCHEMES or ("@" in parts.query and not parts.path):
            raise EarmarkError(
                "Cannot read the stream's URL.",
                "write rtsp://, http:// or https://, then [USER:PASSWORD@]HOST[:PORT]/PATH. In a password or "
                f"a path write / as %2F, ? as %3F, # as %23 and @ as %40, or put the password in {PASSWORD}.",
            )
        host = parts.netloc.rpartition("@")[2]
        username = unquote(parts.username or "") or os.environ.get(USERNAME, "")
        password = unquote(parts.password or "") or os.environ.get(PASSWORD, "")
        login = f"{quote(username, safe='')}:{quote(password, safe='')}@" if username else ""
        secret = parts._replace(netloc=login + host, fragment="").geturl()
        return cls(shown(parts._replace(query="").geturl()), parts.query, secret)
