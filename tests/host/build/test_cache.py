"""The cache of builds."""

import ctypes
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from host.build import cache, toolchain
from host.build.cache import cached
from host.build.toolchain import build_library

DAY_S = 24 * 3600


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "cache"))


def test_builds_at_once_make_one_whole_product_and_a_failed_one_leaves_none():
    made = []

    def make(folder):
        made.append(folder)
        (folder / "product").write_text("half")
        if len(made) == 1:
            raise KeyboardInterrupt
        (folder / "product").write_text("whole")

    with pytest.raises(KeyboardInterrupt):
        cached("thing", ["input"], make)
    with ThreadPoolExecutor(8) as pool:
        products = set(
            pool.map(lambda _: (cached("thing", ["input"], make) / "product").read_text(), range(8))
        )
    assert (products, len(made)) == ({"whole"}, 2)


def test_an_object_is_compiled_again_when_a_header_or_the_compiler_changes_and_not_when_it_moves(
    tmp_path, monkeypatch
):
    def build(name, value):
        folder = tmp_path / name
        (folder / "headers").mkdir(parents=True)
        (folder / "answer.c").write_text('#include "outer.h"\nint answer(void) { return VALUE; }')
        (folder / "outer.h").write_text("#  include <inner.h>")
        (folder / "headers/inner.h").write_text(f"#define VALUE {value}")
        library = build_library([folder / "answer.c"], folder / name, ["-I", folder / "headers"])
        return ctypes.CDLL(str(library)).answer(), len(list(cache.cache_folder().glob("*/object.o")))

    assert [build("first", 1), build("moved", 1), build("changed", 2)] == [(1, 1), (1, 1), (2, 2)]
    monkeypatch.setattr(toolchain, "_version", lambda compiler: "a later one")
    assert build("upgraded", 2) == (2, 3)


def test_pruning_keeps_what_was_used_last(monkeypatch):
    def product(name, days_unused=0):
        folder = cached(name, [], lambda work: (work / "product").write_bytes(bytes(100)))
        os.utime(folder, (time.time() - days_unused * DAY_S,) * 2)

    def left_after_a_build(name):
        (cache.cache_folder() / "pruned").unlink()
        product(name)
        return {path.parent.name.split("-")[0] for path in cache.cache_folder().glob("*/product")}

    for name, days in {"forgotten": 31, "revived": 40, "older": 9, "newer": 2}.items():
        product(name, days)
    (cache.cache_folder() / "mine").touch()
    os.utime(cache.cache_folder() / "mine", (0, 0))
    cached("revived", [], None)
    assert left_after_a_build("a") == {"revived", "older", "newer", "a"}
    monkeypatch.setattr(cache, "MOST_BYTES", 350)
    assert left_after_a_build("b") == {"revived", "newer", "a", "b"}
    monkeypatch.setattr(cache, "MOST_BYTES", 0)
    assert left_after_a_build("c") == {"revived", "a", "b", "c"}
    assert (cache.cache_folder() / "mine").exists()
