"""Things to put between the host and the virtual board."""

import errno
from contextlib import contextmanager

import numpy as np
import pytest
import serial

from host.link.port import Port
from host.link.serial_port import SerialPort


class Cable(Port):
    """Passes bytes through `upward` (to the board) and `downward`, in packets as short as a serial port's."""

    payload_bytes = SerialPort.payload_bytes

    def __init__(self, port, upward=bytes, downward=bytes):
        self.name, self.chip, self._port = "cable", port.chip, port
        self.upward, self.downward = upward, downward

    def write(self, data):
        self._port.write(self.upward(data))

    def read(self, timeout_s):
        return self.downward(self._port.read(timeout_s))

    def now(self):
        return self._port.now()

    def set_baud(self, baud):
        super().set_baud(baud)
        self._port.set_baud(baud)


def noise(rate, seed):
    """Flips, drops and inserts bytes, each at this rate."""
    random = np.random.default_rng(seed)

    def damage(data):
        damaged = bytearray(data)
        for kind in ("flip", "drop", "insert"):
            for at in np.flatnonzero(random.random(len(damaged)) < rate)[::-1]:
                if kind == "flip":
                    damaged[at] ^= int(random.integers(1, 256))
                elif kind == "drop":
                    del damaged[at]
                else:
                    damaged.insert(at, int(random.integers(256)))
        return bytes(damaged)

    return damage


class Socket:
    """A USB socket with a virtual board in it. It stands in for pyserial's port, and for the host's clock.

    Time passes only while the host waits, and for both ends alike, so a busy PC changes nothing.
    """

    def __init__(self, path, port):
        self.path, self.port = path, port
        self.meanwhile = lambda: None
        """Is called whenever the host sleeps."""
        self._seconds, self._received = 0.0, b""
        self._plugged = self._open = False

    def plug(self):
        self._plugged = True

    def unplug(self):
        self._plugged = self._open = False
        self.port.chip.power_cycle()

    def open(self, name, baud, timeout, **_):
        if not self._plugged or name != str(self.path):
            raise serial.SerialException(errno.ENOENT, "could not open port")
        self._open, self._timeout_s, self._received = True, timeout, b""
        self.baudrate = baud
        return self

    def close(self):
        self._open = False

    baudrate = property(fset=lambda self, baud: self._connected().set_baud(baud))
    in_waiting = property(lambda self: len(self._received))

    def write(self, data):
        self._connected().write(data)

    def read(self, count):
        self._connected()
        if not self._received:
            self._wait(self._timeout_s)
        data, self._received = self._received[:count], self._received[count:]
        return data

    def monotonic(self):
        return self._seconds

    perf_counter = monotonic

    def sleep(self, seconds):
        until = self._seconds + seconds
        while self._plugged and until - self._seconds > 1e-6:
            self._wait(until - self._seconds)
        self._seconds = max(self._seconds, until)
        self.meanwhile()

    def _wait(self, seconds):
        began = self.port.now()
        self._received += self.port.read(seconds)
        self._seconds += self.port.now() - began

    def _connected(self):
        if not self._open:
            raise serial.SerialException("device disconnected")
        return self.port


@contextmanager
def plugged_in(path, port):
    socket = Socket(path, port)
    socket.plug()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(serial, "serial_for_url", socket.open)
        for module in ("device.board", "link.serial_port", "flashing.flash"):
            patch.setattr(f"host.{module}.time", socket)
        yield socket
