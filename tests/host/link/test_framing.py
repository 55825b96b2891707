import zlib

from cobs import cobs
from hypothesis import example, given
from hypothesis import strategies as st

from host.link.framing import Decoder, Packet, encode

RUNS = st.lists(st.sampled_from([0, 1, 245, 246, 249, 250, 253, 254, 255, 500, 504, 508]), max_size=4)


@given(RUNS)
@example([246])
@example([250, 0])
def test_packets_are_stuffed_as_the_cobs_package_does(runs):
    payload = b"\0".join(b"x" * length for length in runs)
    body = b"\1\2\3\4" + payload
    wire = encode(Packet(2, 0x0403, payload))
    assert wire == b"\0" + cobs.encode(body + zlib.crc32(body).to_bytes(4, "little")) + b"\0"
    assert Decoder().feed(wire) == [Packet(2, 0x0403, payload)]
    assert Decoder().feed(wire[:-2] + b"\0") == [None]
