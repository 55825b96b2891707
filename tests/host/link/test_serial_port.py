"""Serial ports: finding, opening, pacing and losing them."""

import errno
import os
from contextlib import closing
from types import SimpleNamespace

import pytest
import serial
import soundfile
from serial.tools.list_ports_common import ListPortInfo

from host.build.firmware import build_firmware
from host.device.board import Board
from host.device.connect import resolve_port
from host.link import serial_port
from host.link.port import LinkLost
from host.link.serial_port import BURST_BYTES, SerialPort
from host.virtual.port import VirtualPort
from model.errors import EarmarkError
from tests.support.ports import plugged_in
from tests.support.tones import RATE, sound


@pytest.fixture
def socket(tones, tmp_path):
    with plugged_in(tmp_path / "tty", VirtualPort(build_firmware(tones))) as plugged:
        yield plugged


@pytest.fixture
def terminal():
    """A real port, as a pseudo-terminal: the far end of its wire, and its name."""
    pytest.importorskip("termios", reason="needs pseudo-terminals")
    wire, port = os.openpty()
    with os.fdopen(wire, "r+b", buffering=0) as far_end:
        yield far_end, os.ttyname(port)
    os.close(port)


def usb_port(device, vid, pid):
    port = ListPortInfo(device)
    port.vid, port.pid = vid, pid
    return port


def test_a_file_is_classified_even_after_the_board_was_unplugged(socket, tmp_path):
    soundfile.write(tmp_path / "bark.wav", sound((1, "bark")), RATE)
    with Board.open(str(socket.path)) as board:
        assert board.model.name == "tones"
        assert board.classify(tmp_path / "bark.wav").label == "bark"
        socket.unplug()
        socket.plug()
        assert board.classify(tmp_path / "bark.wav").label == "bark"


def test_every_byte_passes_unchanged_and_a_pulled_cable_is_noticed(terminal):
    (far_end, name), every_byte = terminal, bytes(range(256))
    port = SerialPort(name)
    port.set_baud(460_800)
    port.write(every_byte)
    far_end.write(every_byte)
    for read in (lambda: far_end.read(256), lambda: port.read(1)):
        received = b""
        while len(received) < 256:
            received += read()
        assert received == every_byte
    far_end.close()
    with pytest.raises(LinkLost, match="Lost the port"):
        port.read(600)
    port.close()


def test_a_port_in_use_is_called_busy(terminal):
    with closing(SerialPort(terminal[1])), pytest.raises(EarmarkError, match="another program is using it"):
        Board.open(terminal[1])


def test_a_port_with_nothing_behind_it_says_what_to_flash(terminal):
    with pytest.raises(EarmarkError, match=r"(?s)No Earmark firmware answers.*earmark flash"):
        Board.open(terminal[1])


def test_a_missing_port_is_named(tmp_path):
    with pytest.raises(EarmarkError, match="ttyNone: there is no such port"):
        Board.open(str(tmp_path / "ttyNone"))


def test_a_forbidden_port_names_the_group(monkeypatch):
    def deny(*_, **__):
        raise serial.SerialException(errno.EACCES, "could not open port")

    monkeypatch.setattr(serial, "serial_for_url", deny)
    with pytest.raises(EarmarkError, match=r"(?s)permission denied.*dialout"):
        SerialPort("ttyACM0")


def test_the_board_is_found_by_its_usb_id(monkeypatch):
    ports = [
        usb_port("modem", 0x1234, 0x374B),
        usb_port("board", 0x0483, 0x374B),
        usb_port("plain", None, None),
    ]
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: ports)
    assert resolve_port("auto") == "board"
    ports.append(usb_port("second", 0x0483, 0x3752))
    with pytest.raises(EarmarkError, match="Several boards are plugged in: board, second"):
        resolve_port("auto")


@pytest.mark.parametrize("baud", [115_200, 460_800])
def test_writes_fill_the_wire_and_are_never_more_than_a_burst_ahead_of_it(monkeypatch, baud):
    """By the clocks of Windows under Python 3.12, where only one is fine enough."""
    clock, writes = [0.0], []
    fake_time = SimpleNamespace(
        monotonic=lambda: clock[0] // 0.015625 * 0.015625,
        perf_counter=lambda: clock[0],
        sleep=lambda s: clock.__setitem__(0, clock[0] + s),
    )
    line = SimpleNamespace(write=lambda data: writes.append((clock[0], len(data))))
    monkeypatch.setattr(serial_port, "time", fake_time)
    monkeypatch.setattr(serial, "serial_for_url", lambda *_, **__: line)
    port = SerialPort("ttyACM0")
    port.set_baud(baud)
    for size in (220, 220, 2000, 30):
        port.write(bytes(size))
    written = 0
    for at, size in writes:
        written += size
        assert written - at * baud / 10 <= BURST_BYTES + 1e-6
    assert written == 2470
    assert clock[0] == pytest.approx((2470 - BURST_BYTES) * 10 / baud)
