"""Which files a C source includes."""

import re
from collections.abc import Callable, Iterable
from typing import TypeVar

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)

File = TypeVar("File")


def included_names(text: bytes) -> list[str]:
    """Under any condition, so a few more than the compiler reads."""
    return [name.decode(errors="replace") for name in _INCLUDE.findall(text)]


def with_headers(sources: Iterable[File], headers_of: Callable[[File], Iterable[File]]) -> list[File]:
    """The sources, what they include, what that includes, and so on."""
    needed = list(dict.fromkeys(sources))
    for file in needed:
        needed += [header for header in dict.fromkeys(headers_of(file)) if header not in needed]
    return needed
