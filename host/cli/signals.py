"""Ctrl-C, a service manager's SIGTERM and a closed terminal's SIGHUP all stop a command, and promptly."""

import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

_GRACE_S = 1.0


@contextmanager
def interruptible() -> Iterator[None]:
    """Each signal raises KeyboardInterrupt, so that a command tidies up after itself."""
    handled = threading.Event()

    def interrupt(number: int, _frame: FrameType | None) -> None:
        if not handled.is_set() or number == signal.SIGINT:
            handled.set()
            raise KeyboardInterrupt

    def watch() -> None:
        """Python runs no handler while a library's native code has the main thread."""
        with reader:
            while number := reader.recv(1):
                if signal.getsignal(number[0]) is interrupt and not handled.wait(_GRACE_S):
                    os._exit(128 + number[0])

    reader, writer = socket.socketpair()
    writer.setblocking(False)
    threading.Thread(target=watch, daemon=True).start()
    previous = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
    try:
        with _handling(interrupt):
            yield
    finally:
        handled.set()
        signal.set_wakeup_fd(previous)
        writer.close()


@contextmanager
def stop_on_interrupt() -> Iterator[Callable[[], bool]]:
    """Gives a test of whether a signal has come. Ctrl-C after that stops the program at once."""
    asked, done = threading.Event(), threading.Event()

    def ask(number: int, _frame: FrameType | None) -> None:
        if not asked.is_set():
            asked.set()
            threading.Thread(target=_abandon_stuck_stdout, args=(done,), daemon=True).start()
        elif number == signal.SIGINT:
            raise KeyboardInterrupt

    try:
        with _handling(ask):
            yield asked.is_set
    finally:
        done.set()


def _abandon_stuck_stdout(done: threading.Event) -> None:
    """A reader that has stopped reading, such as a pager, must not keep the files from being written."""
    time.sleep(_GRACE_S / 2)
    with suppress(OSError):
        while sys.platform != "win32" and not done.wait(0.1):
            if not select.select([], [stdout := sys.stdout.fileno()], [], 0)[1]:
                os.dup2(os.open(os.devnull, os.O_WRONLY), stdout)
                # The write that is waiting starts again after a signal, and then goes nowhere.
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
                return


@contextmanager
def _handling(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
