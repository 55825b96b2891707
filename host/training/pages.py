"""The documents that training and evaluation write, from their templates."""

import re
from typing import Any

import jinja2


def render(template: str, **values: Any) -> str:
    """Users' labels and file names stay text: HTML is escaped, and Markdown has the filter `literal`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("host.training"),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["percent"] = lambda share: f"{100 * share:.1f}%"
    environment.filters["literal"] = lambda text: re.sub(
        r"([\\`*<>\[\]|&#~]|\b_|_\b)", r"\\\1", " ".join(text.split())
    )
    # A file's name may hold bytes that are no text.
    return environment.get_template(template).render(values).encode(errors="replace").decode()
