"""What kind of source a name stands for, and what to call it."""

import re
from pathlib import Path

from model.errors import EarmarkError
from model.files import printable

_URL = re.compile(r"(?P<scheme>(rtsp|http)s?://)(.*@)?(?P<place>[^?#]*)", re.IGNORECASE | re.DOTALL)
_PASSWORD = re.compile(r"(pass(?:word|wd)?|pwd)=.*?(?=&|[_/;](?:channel|stream)=|$)", re.IGNORECASE)
"""Many cameras take theirs in the path, as in /user=admin_password=secret_channel=1_stream=0.sdp."""


class SourceLost(EarmarkError):
    """A stream could not be reached, or broke off. Another try may work."""


def is_url(source: str | Path) -> bool:
    return isinstance(source, str) and bool(_URL.match(source))


def is_pipe(source: str | Path) -> bool:
    return str(source) == "-" or (not is_url(source) and Path(source).is_fifo())


def shown(source: str | Path) -> str:
    """A name for messages. A URL loses its user, password and query."""
    url = _URL.match(str(source))
    return printable(url["scheme"] + _PASSWORD.sub(r"\1=", url["place"]) if url else str(source))
