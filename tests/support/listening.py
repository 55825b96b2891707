"""Sessions that listen until a test has seen enough."""

import time

from host.listening.ears import BoardEar, HostEar
from host.listening.session import Session


def listen_to_host(board, blocks, until):
    return Session(board, HostEar(board, blocks), until=until).updates()


def listen_to_board(board, until):
    return Session(board, BoardEar(board), until=until).updates()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
