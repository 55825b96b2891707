"""Raw packets to the real firmware: split, merged, corrupted and oversized, and recovery after each."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from host.build.firmware import build_firmware
from host.link.framing import Decoder, Packet, encode
from host.link.protocol import CHUNK_BYTES, MAX_PAYLOAD, VERSION, DataType, Decision, Message, Status, Tensor
from host.virtual.port import VirtualPort
from tests.support.tones import STEP, WINDOW


class Loopback:
    def __init__(self, bundle):
        self.port = VirtualPort(build_firmware(bundle))
        self.sequence = 0xFFFD  # so that every test crosses the wrap
        assert self.ask(Message.HELLO).message == Message.IDENTITY

    def next(self, message, payload=b""):
        self.sequence = (self.sequence + 1) % 0x10000
        return encode(Packet(message, self.sequence, payload))

    def send(self, *pieces):
        received = b""
        for piece in pieces:
            self.port.write(piece)
            while more := self.port.read(0):
                received += more
        return Decoder().feed(received)

    def ask(self, message, payload=b""):
        (reply,) = self.send(self.next(message, payload))
        assert reply.sequence == self.sequence
        return reply

    def refusal(self, message, payload=b""):
        return status_of(self.ask(message, payload))

    def assert_answers(self):
        assert self.ask(Message.ECHO, b"still\0here").payload == b"still\0here"


def status_of(reply):
    assert reply.message == Message.ERROR
    return Status(reply.payload[0])


def tensor(values, data_type=DataType.FLOAT32, shape=None, offset=0):
    values = np.array(values, "<f4")
    return bytes(Tensor(data_type, *(shape or values.shape), offset)) + values.tobytes()


@pytest.fixture
def board(tones):
    return Loopback(tones)


@pytest.fixture(scope="module")
def lasting_board(tones):
    return Loopback(tones)


@given(st.binary(max_size=CHUNK_BYTES), st.lists(st.integers(0, 260)))
def test_a_packet_split_anywhere_is_answered_once(lasting_board, payload, cuts):
    wire = lasting_board.next(Message.ECHO, payload)
    edges = [0, *sorted(cuts), len(wire) + 260]
    replies = lasting_board.send(*(wire[a:b] for a, b in zip(edges, edges[1:])))  # noqa: B905, RUF007
    assert replies == [Packet(Message.DATA, lasting_board.sequence, payload)]


def test_merged_packets_are_each_answered_in_order(board):
    replies = board.send(b"".join(board.next(Message.ECHO, bytes([n])) for n in range(5)))
    assert [reply.payload for reply in replies] == [bytes([n]) for n in range(5)]


@given(st.integers(1, 28), st.integers(1, 255))
def test_a_corrupted_packet_is_refused_and_its_copy_is_answered(lasting_board, at, flip):
    wire = lasting_board.next(Message.ECHO, bytes(range(20)))
    damaged = bytearray(wire)
    damaged[at] ^= flip
    assert {status_of(reply) for reply in lasting_board.send(bytes(damaged))} == {Status.DAMAGED}
    assert lasting_board.send(wire)[0].payload == bytes(range(20))


def test_the_longest_packet_is_read_and_one_byte_more_is_refused(board):
    assert board.ask(Message.ECHO, b"x" * MAX_PAYLOAD).payload == b"x" * CHUNK_BYTES
    (reply,) = board.send(encode(Packet(Message.ECHO, board.sequence + 1 & 0xFFFF, b"x" * (MAX_PAYLOAD + 1))))
    assert status_of(reply) == Status.TOO_LONG
    board.assert_answers()


@pytest.mark.parametrize("junk", [bytes(500), b"boot noise\r\n", b"\xff" * 20_000, bytes(range(256)) * 50])
def test_junk_and_a_flood_that_overruns_the_board_are_survived(board, junk):
    board.send(junk, b"\0")
    board.assert_answers()


def test_a_repeated_request_gets_the_same_reply_and_is_not_applied_again(board):
    board.ask(Message.START)
    step = tensor([[-20, 1, 0, 0]] * STEP)
    first, second = board.next(Message.FRAMES, step), board.next(Message.FRAMES, step)
    assert board.send(first, second) == board.send(first, second)
    assert Decision.from_buffer_copy(board.ask(Message.FRAMES, step).payload).frame == 3 * STEP


def test_a_request_that_overtakes_another_waits_for_it(board):
    first, second = board.next(Message.ECHO, b"1"), board.next(Message.ECHO, b"2")
    assert status_of(*board.send(second)) == Status.OUT_OF_ORDER
    assert [reply.payload for reply in board.send(first, second)] == [b"1", b"2"]


def test_another_version_is_refused_in_the_boards_own(board):
    (reply,) = board.send(encode(Packet(Message.HELLO, 5, version=VERSION + 1)))
    assert (reply.version, status_of(reply)) == (VERSION, Status.WRONG_VERSION)
    board.assert_answers()


def test_a_reset_board_says_that_it_has_no_session(board):
    board.port.chip.press_reset()
    assert board.refusal(Message.ECHO) == Status.NO_SESSION


@pytest.mark.parametrize(
    ("message", "payload", "status"),
    [
        (Message.FRAMES, tensor([[-20, 1, np.nan, 0]]), Status.NOT_FINITE),
        (Message.FRAMES, tensor([[-np.inf, 1, 0, 0]]), Status.NOT_FINITE),
        (Message.FRAMES, tensor([[-20, 1, 0]]), Status.WRONG_SHAPE),
        (Message.FRAMES, tensor([[-20, 1, 0, 0]] * (STEP + 1)), Status.WRONG_SHAPE),
        (Message.FRAMES, tensor([[-20, 1, 0, 0]], shape=(2, 4)), Status.WRONG_LENGTH),
        (Message.FRAMES, tensor([[-20, 1, 0, 0]], DataType.INT8), Status.WRONG_TYPE),
        (Message.FRAMES, b"", Status.WRONG_LENGTH),
        (Message.SPECTROGRAM, tensor(np.zeros((3, WINDOW))), Status.WRONG_SHAPE),
        (Message.SPECTROGRAM, tensor([0], shape=(WINDOW, 3), offset=7), Status.OUT_OF_RANGE),
        (Message.SPECTROGRAM, tensor([0] * 61, shape=(WINDOW, 3)), Status.WRONG_LENGTH),
        (Message.START, bytes(36), Status.OUT_OF_RANGE),
        (Message.SET_BAUD, (9600).to_bytes(4, "little"), Status.OUT_OF_RANGE),
        (Message.READ_STORE, bytes([99, 0, 0, 0, 0, 0, 0, 0]), Status.OUT_OF_RANGE),
        (0x7F, b"", Status.UNKNOWN_MESSAGE),
    ],
    ids=lambda value: value.name if isinstance(value, Status) else "",
)
def test_a_bad_request_is_refused_by_name_and_the_stream_goes_on(board, message, payload, status):
    board.ask(Message.START)
    assert board.refusal(message, payload) == status
    reply = board.ask(Message.FRAMES, tensor([[-20, 1, 0, 0]] * STEP))
    assert Decision.from_buffer_copy(reply.payload).frame == STEP
