"""Running the tests of a board that holds the test firmware."""

from collections.abc import Iterator
from contextlib import closing
from itertools import count
from typing import NamedTuple

from host.link.link import Link
from host.link.port import Port
from host.link.protocol import Message, Program
from model.errors import EarmarkError


class TestOutcome(NamedTuple):
    name: str
    file: str
    line: int
    failure: str
    """The condition that did not hold; empty if the test passed."""


def run_target_tests(port: Port) -> Iterator[TestOutcome]:
    """Each test's outcome. Closes the port."""
    with closing(Link(port)) as link:
        if link.hello().program != Program.TEST:
            raise EarmarkError(
                f"The board on {port.name} does not hold the test firmware.", "run `pio test`."
            )
        for index in count():
            payload = link.request(Message.RUN_TEST, index.to_bytes(4, "little")).payload
            if not payload:
                break
            name, file, failure, _ = payload[4:].decode().split("\0")
            yield TestOutcome(name, f"firmware/test/{file}", int.from_bytes(payload[:4], "little"), failure)
    if not index:
        raise EarmarkError("The test firmware holds no test.")
