"""How a long job tells of its progress."""

from collections.abc import Callable

Report = Callable[[str, int, int], None]
"""Told a stage's name, its steps done and its steps in all."""


def no_report(stage: str, done: int, total: int) -> None:
    pass
