"""The store in flash, on the virtual board."""

import contextlib
import gzip
import random
import zlib
from pathlib import Path

import pytest

from host.build.firmware import build_validator
from host.build.network import compile_network
from host.device.config import Config
from host.device.store import read_all, read_value, together, write_value
from host.link.link import Link, Refused
from host.link.protocol import Message, Status, StorePart
from host.virtual.flash import PowerCut, StorePages
from host.virtual.port import VirtualPort

AREA_BYTES = 52 * 1024
FIXTURES = Path(__file__).with_name("fixtures")
FIRST_STORE = gzip.decompress((FIXTURES / "store-1.bin.gz").read_bytes()).rjust(2 * AREA_BYTES, b"\xff")


@pytest.fixture(scope="module")
def port(tones):
    """A program with no microphone to keep up with, since these tests restart it hundreds of times."""
    return VirtualPort(build_validator(compile_network(tones.tflite)))


def power_up(port, pages=None):
    if pages is not None:
        port.chip.store = pages
    port.chip.wire.to_host.clear()
    port.chip.power_cycle()
    link = Link(port)
    link.hello()
    return link


def blob(size, seed=0):
    return random.Random(seed).randbytes(size)


def test_values_of_every_length_outlast_a_power_cycle(port):
    link = power_up(port, StorePages())
    values = {1: blob(1), 2: blob(7), 3: blob(8), 4: b"\xff" * 240, 5: bytes(481), 8: blob(16 * 1024)}
    for key, value in (values | {6: b"deleted"}).items():
        write_value(link, key, value)
    write_value(link, 6, b"")
    assert read_all(link) == read_all(power_up(port)) == values


@pytest.mark.parametrize("situation", ["empty", "appending", "deleting", "moving"])
def test_a_power_cut_at_any_operation_leaves_the_old_state_or_the_new(port, situation):
    link = power_up(port, StorePages())
    if situation == "moving":  # leave both areas used, and the present one too full for the next value
        for size in (AREA_BYTES - 200, AREA_BYTES - 200, 0):
            write_value(link, 4, blob(size))
    if situation != "empty":
        write_value(link, 2, blob(30, 1))
        write_value(link, 3, blob(21, 2))
    before, start = read_all(link), bytes(port.chip.store.data)
    new = b"" if situation == "deleting" else blob(70, 3)
    after = {key: value for key, value in (before | {3: new}).items() if value}
    link = power_up(port, StorePages(start))
    write_value(link, 3, new)
    operations = port.chip.store.operations
    assert any(port.chip.store.erases) == (situation in ("empty", "moving"))

    outcomes = set()
    for cut in range(operations):
        for seed in range(12 if cut == operations - 1 else 3):
            link = power_up(port, StorePages(start))
            port.chip.store.cut_after(cut, seed + cut)
            with pytest.raises(PowerCut):
                write_value(link, 3, new)
            link = power_up(port)
            found = read_all(link)
            assert found in (before, after), (cut, seed)
            outcomes.add(found == after)
            write_value(link, 5, b"later")
            assert read_all(power_up(port)) == found | {5: b"later"}, (cut, seed)
    assert outcomes == {False, True}


@pytest.mark.parametrize("garbles_eccr", [False, True])
def test_a_torn_word_stops_no_boot_and_the_next_write_leaves_its_area(port, garbles_eccr):
    link = power_up(port, pages := StorePages())
    for value in (b"old", b"new"):
        write_value(link, 2, value)
    pages.torn, pages.garbles_eccr = {pages.data.index(b"new")}, garbles_eccr
    link = power_up(port)
    assert read_all(link) == {2: b"old"}
    write_value(link, 3, b"later")
    assert pages.data.index(b"later") // AREA_BYTES != min(pages.torn) // AREA_BYTES
    assert read_all(power_up(port)) == {2: b"old", 3: b"later"}


def test_cuts_one_after_another_lose_nothing(port):
    dice, expected = random.Random(0), {}
    link = power_up(port, StorePages())
    for seed in range(60):
        key, value = dice.randint(1, 4), blob(dice.choice([0, 9, 200, 1500]), seed)
        port.chip.store.cut_after(dice.randrange(2 * (len(value) // 8 + 12)), seed)
        with contextlib.suppress(PowerCut):
            write_value(link, key, value)
            expected[key] = value
        link = power_up(port)
        assert read_value(link, key) in (expected.get(key, b""), value)
        expected[key] = read_value(link, key)
        assert read_all(link) == {key: value for key, value in expected.items() if value}


def test_pages_wear_evenly(port):
    link = power_up(port, StorePages())
    for seed in range(100):
        write_value(link, 1, blob(2850, seed))
    assert (min(port.chip.store.erases), max(port.chip.store.erases)) == (3, 3)
    assert read_value(power_up(port), 1) == blob(2850, 99)


def test_a_value_with_no_room_is_refused_and_nothing_changes(port):
    link = power_up(port, StorePages())
    write_value(link, 1, blob(28_000))
    with pytest.raises(Refused) as refusal:
        write_value(link, 2, blob(28_000))
    assert refusal.value.status == Status.STORE_FULL
    assert read_all(link) == {1: blob(28_000)}


def test_a_write_that_the_host_abandons_changes_nothing(port):
    link = power_up(port, StorePages())
    write_value(link, 1, b"old")
    link.request(Message.WRITE_STORE, bytes(StorePart(1, 100, 0)) + bytes(50))
    write_value(link, 2, b"other")
    assert read_all(link) == read_all(power_up(port)) == {1: b"old", 2: b"other"}


def test_a_damaged_value_gives_way_to_the_one_before(port):
    link = power_up(port, StorePages())
    write_value(link, 1, b"the first")
    write_value(link, 1, b"the second")
    port.chip.store.data[port.chip.store.data.index(b"second")] ^= 1
    assert read_value(power_up(port), 1) == b"the first"


def test_pages_that_another_program_used_are_taken_over(port):
    link = power_up(port, StorePages(blob(2 * AREA_BYTES)))
    assert read_all(link) == {}
    write_value(link, 1, b"ours")
    assert read_all(power_up(port)) == {1: b"ours"}


def test_a_store_of_a_later_version_is_left_alone(port):
    field = b"\x03EAM"
    data = (field + (~zlib.crc32(field) & 0xFFFFFFFF).to_bytes(4, "little")).ljust(2 * AREA_BYTES, b"\xff")
    with pytest.raises(Refused, match="later version"):
        write_value(power_up(port, StorePages(data)), 1, b"ours")
    assert port.chip.store.data == data


def test_a_store_of_version_1_opens(port):
    """The fixture is never written again: every later version must read it."""
    link = power_up(port, StorePages(FIRST_STORE))
    config = Config.read(link)
    assert (config.name, config.threshold("dog"), config.threshold("rain")) == ("Küche", 0.8, None)
    assert (config.is_muted("rain"), config.is_muted("dog")) == (True, False)
    assert read_value(link, 8) == bytes(range(256)) * 30


def test_a_store_of_version_1_outlasts_a_power_cut_in_its_move_to_the_larger_areas(port):
    before, large = read_all(power_up(port, StorePages(FIRST_STORE))), blob(19_000)
    write_value(power_up(port, StorePages(FIRST_STORE)), 2, large)
    operations = port.chip.store.operations
    assert read_all(power_up(port)) == before | {2: large}
    for cut in (0, 25, 26, 500, operations - 3, operations - 2, operations - 1):
        link = power_up(port, StorePages(FIRST_STORE))
        port.chip.store.cut_after(cut, cut)
        with pytest.raises(PowerCut):
            write_value(link, 2, large)
        assert read_all(power_up(port)) in (before, before | {2: large}), cut
    for seed in range(3):
        write_value(power_up(port), 2, blob(19_000, seed))
    assert read_all(power_up(port)) == before | {2: blob(19_000, 2)}


def test_joined_writes_count_together_or_not_at_all(port):
    link, before, after = (
        power_up(port, StorePages()),
        {1: b"a", 2: b"b", 3: b"c"},
        {1: b"A", 3: b"c", 4: b"D"},
    )
    for key, value in before.items():
        write_value(link, key, value)
    start = bytes(port.chip.store.data)

    def change(link):
        with together(link, [1, 2, 4]):
            for key in (1, 2, 4):
                write_value(link, key, after.get(key, b""))

    change(link := power_up(port, StorePages(start)))
    assert read_all(link) == read_all(power_up(port)) == after
    for cut in range(port.chip.store.operations):
        link = power_up(port, StorePages(start))
        port.chip.store.cut_after(cut, cut)
        with pytest.raises(PowerCut):
            change(link)
        assert read_all(power_up(port)) in (before, after), cut


def test_joined_writes_that_a_host_abandons_do_not_hold_up_the_next(port):
    link = power_up(port, StorePages())
    link.request(Message.JOIN_WRITES, (0b110).to_bytes(4, "little"))
    write_value(link, 1, b"abandoned")
    link.hello()
    write_value(link, 2, b"alone")
    assert read_all(link) == read_all(power_up(port)) == {2: b"alone"}
