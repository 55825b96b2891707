"""The exported folder, built into a bare program and run on an emulated core."""

import functools
import re
import struct
import wave
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from host.build.export_listener import export_listener
from host.build.firmware import FIRMWARE
from host.build.toolchain import Toolchain
from host.device.board import Board
from host.device.listener import Listener
from host.link.protocol import Status
from host.targets.cores import CORES, CORTEX_M4
from host.virtual.bare_core import BareCore
from model import audio
from model.bundle import Bundle
from model.errors import EarmarkError
from tools.rigs.front_end import to_pcm

BUNDLE = Bundle.load("esc10")
RATE = BUNDLE.settings.front_end.sample_rate
SOUND = np.dtype(
    [
        *((name, "<u4") for name in ("id", "ended", "start_ms", "end_ms")),
        *((name, "<f4") for name in ("confidence", "peak_db")),
        ("label", "S64"),
    ]
)
ABIS = {"hard": [], "soft": [], "softfp": ["-mfpu=fpv4-sp-d16", "-mfloat-abi=softfp"]}


class Product:
    def __init__(
        self, folder, toolchain=Toolchain.ZIG, abi="hard", extra=(), flags=(), symbols=(), core=CORTEX_M4
    ):
        sources = [Path(__file__).with_name("product.c"), *sorted(folder.glob("*.[cS]")), *extra]
        # Zig has no C library for this target. Nothing else comes from outside the folder.
        libc = [f"-I{FIRMWARE / 'boards/libc'}"] if toolchain is Toolchain.ZIG else []
        flags = ["-std=c11", f"-I{folder}", *libc, *ABIS[abi], *flags]
        self.core = BareCore.build(
            sources, ["main", *symbols], toolchain, flags, hard_float=abi == "hard", core=core
        )

    def run(self, pcm, rate=RATE, block=1000):
        core = self.core
        core.write(core.addresses["pcm"], pcm.tobytes())
        for name, value in (("sample_rate_hz", rate), ("samples", len(pcm)), ("block", block)):
            core.write(core.addresses[name], struct.pack("<I", value))
        return Status(core.call("main"))

    def hear(self, pcm, rate=RATE, block=1000):
        assert self.run(pcm, rate, block) == Status.OK
        (count,) = struct.unpack("<I", self.core.read(self.core.addresses["heard"], 4))
        sounds = np.frombuffer(self.core.read(self.core.addresses["sounds"], count * SOUND.itemsize), SOUND)
        records = [dict(zip(SOUND.names, sound, strict=True)) for sound in sounds.tolist()]
        return [record | {"label": record["label"].partition(b"\0")[0]} for record in records]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("library")
    export_listener(BUNDLE, path)
    return path


@pytest.fixture(scope="module")
def product(folder):
    return Product(folder)


@pytest.fixture(scope="module")
def clips(shared):
    """The first clip of a few classes."""
    folders = sorted(path for path in (shared / "data/esc10").iterdir() if path.is_dir())
    return [audio.find_audio(folders[index])[0] for index in (0, 3, 8)]


@functools.cache
def events_on_the_pc(clip):
    frames = BUNDLE.front_end().feed(to_pcm(audio.load(clip, RATE)) / 32768)
    return [event for decision in Listener(BUNDLE).hear(frames) for event in decision.events]


def assert_hears_as_the_pc(product, clip):
    sounds, events = product.hear(to_pcm(audio.load(clip, RATE))), events_on_the_pc(clip)
    assert events
    assert len(sounds) == len(events)
    for sound, event in zip(sounds, events, strict=True):
        assert (sound["id"], sound["label"].decode()) == (event.id, event.label)
        assert sound["ended"] == (event.end is not None)
        assert sound["start_ms"] == pytest.approx(1000 * event.start, abs=1)
        assert event.end is None or sound["end_ms"] == pytest.approx(1000 * event.end, abs=1)
        assert sound["confidence"] == pytest.approx(event.confidence, abs=0.02)
        assert sound["peak_db"] == pytest.approx(event.peak_db, abs=0.01)


@pytest.mark.parametrize("rate", [RATE, 3 * RATE])
def test_the_longest_and_surest_sound_is_the_verdict_of_classify(product, clips, rate):
    with Board.open("virtual", BUNDLE) as board:
        for clip in clips:
            ended = [sound for sound in product.hear(to_pcm(audio.load(clip, rate)), rate) if sound["ended"]]
            best = max(ended, key=lambda sound: sound["confidence"] * (sound["end_ms"] - sound["start_ms"]))
            assert best["label"].decode() == board.classify(clip).label


@pytest.mark.parametrize(
    ("toolchain", "abi"),
    [("zig", "hard"), ("zig", "soft"), ("gcc", "hard"), ("gcc", "soft"), ("gcc", "softfp")],
)
def test_every_toolchain_and_float_abi_gives_the_events_of_the_pc(folder, clips, toolchain, abi):
    product = Product(folder, Toolchain(toolchain), abi)
    assert ("spectrum_table" in product.core.addresses) == (abi != "soft")
    assert_hears_as_the_pc(product, clips[0])


@pytest.mark.parametrize(
    "options", [{"backend": "portable"}, {"name": "Ears", "c_api": "st-ai"}, {"name": "detector"}], ids=str
)
def test_other_back_ends_names_and_apis_give_the_same_events(tmp_path, clips, options):
    export_listener(BUNDLE, tmp_path, **options)
    assert_hears_as_the_pc(Product(tmp_path), clips[0])


@pytest.mark.parametrize("core", [CORES["cortex-m33"], CORES["rv32imc"]], ids=lambda core: core.name)
def test_other_cores_give_the_same_events(tmp_path, clips, core):
    export_listener(BUNDLE, tmp_path, backend=core.backend)
    product = Product(tmp_path, core=core)
    assert ("spectrum_table" in product.core.addresses) == bool(core.fpu)
    assert_hears_as_the_pc(product, clips[0])


@pytest.mark.parametrize("rate", [RATE, 3 * RATE])
def test_events_do_not_depend_on_the_block_size(product, clips, rate):
    pcm = to_pcm(audio.load(clips[0], rate))
    whole = product.hear(pcm, rate, len(pcm))
    assert whole
    assert product.hear(pcm, rate, 7) == whole


def test_a_sound_at_the_very_end_is_reported_and_ended(product, clips):
    bark = events_on_the_pc(clips[0])[0]
    pcm = to_pcm(audio.load(clips[0], RATE))[: int((bark.start + 0.6) * RATE)]
    assert [(sound["label"], sound["ended"]) for sound in product.hear(pcm)] == [(b"dog", 0), (b"dog", 1)]


def test_another_sample_rate_is_refused_and_leaves_no_stream(product):
    assert product.run(np.zeros(10, np.int16), 44_100) == Status.OUT_OF_RANGE
    assert product.core.call("earmark_feed", product.core.addresses["pcm"], 10) == Status.NOT_STARTED
    assert product.core.call("earmark_finish") == Status.NOT_STARTED


def test_labels_reach_the_product_as_they_were_written(tmp_path):
    hard = ['say "hi"', "back\\slash", "*/ what??/", "two\nlines", "é1犬🐕", "%s{{ x }}", "ai_network_run"]
    labels = [*hard, *BUNDLE.settings.labels[len(hard) :]]
    export_listener(
        replace(BUNDLE, settings=BUNDLE.settings.model_copy(update={"labels": labels})), tmp_path, name="ears"
    )
    core = Product(tmp_path).core
    pointers = np.frombuffer(core.read(core.addresses["earmark_labels"], 4 * len(labels)), "<u4").tolist()
    for pointer, label in zip(pointers, labels, strict=True):
        assert core.read(pointer, len(label.encode()) + 1) == label.encode() + b"\0"


def test_the_folder_needs_only_freestanding_headers_and_hides_none_of_the_product(folder):
    included = {name for path in folder.iterdir() for name in re.findall("#include <(.*)>", path.read_text())}
    assert included <= {"float.h", "stdbool.h", "stddef.h", "stdint.h", "string.h"}
    assert all(path.name.startswith(("earmark", "network", "ai_")) for path in folder.glob("*.[chS]"))


def test_the_learner_takes_no_ram_unless_a_product_asks_for_it(product):
    assert "earmark_main_learner" not in product.core.addresses


def test_a_product_that_teaches_hears_the_new_sound_by_name(folder, tmp_path):
    source = tmp_path / "teach.c"
    source.write_text(
        '#include "earmark_lesson.h"\n'
        'static const earmark_taught_sound bell = {.kind = EARMARK_TAUGHT_KIND_NEW, .name = "bell"};\n'
        "int begin(void) { return earmark_lesson_begin(&bell, false); }\n"
        "int learn(void) { earmark_progress progress; return earmark_lesson_learn(&progress); }\n"
    )
    product = Product(folder, extra=[source], flags=["-DEARMARK_TEACHING"], symbols=["begin", "learn"])
    time = np.arange(4 * RATE) / RATE
    bell = to_pcm(0.2 * np.sin(2 * np.pi * 880 * time) * np.exp(-4 * (time % 1)))
    assert product.hear(bell) == []
    assert product.core.call("begin") == Status.OK
    product.hear(bell)
    assert product.core.call("learn") == Status.OK
    assert {sound["label"] for sound in product.hear(bell)} == {b"bell"}


def test_an_export_of_taught_sounds_is_built_in(earmark, own_home, tmp_path):
    time = np.arange(4 * RATE) / RATE
    bell, export = 0.2 * np.sin(2 * np.pi * 880 * time) * np.exp(-4 * (time % 1)), tmp_path / "sounds.json"
    with wave.open(str(tmp_path / "bell.wav"), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(to_pcm(bell).tobytes())
    for arguments in (["bell", tmp_path / "bell.wav"], ["--export", export]):
        assert not earmark("teach", *arguments, "--port", "pc", "-m", "esc10").status
    assert not earmark("generate", "-m", "esc10", "-o", tmp_path / "out", "--taught", export).status
    product = Product(tmp_path / "out", symbols=["earmark_learner_clear"])
    assert {sound["label"] for sound in product.hear(to_pcm(bell))} == {b"bell"}
    product.core.call("earmark_learner_clear")
    assert product.hear(to_pcm(bell)) == []
    assert "another model" in earmark("generate", "-m", "baseline", "-o", tmp_path, "--taught", export).err


def test_the_probabilities_of_every_step_are_those_of_the_pc(folder, tmp_path):
    source = tmp_path / "steps.c"
    source.write_text(
        '#include "earmark.h"\n'
        "float seen[64][1 + EARMARK_LABELS], (*next)[1 + EARMARK_LABELS] = seen;\n"
        "static void keep(const float *probabilities, uint64_t end_ms, void *context) {\n"
        "    (void)context, (*next)[0] = (float)(uint32_t)end_ms;\n"
        "    for (int i = 0; i < EARMARK_LABELS; i++) (*next)[1 + i] = probabilities[i];\n"
        "    next++;\n"
        "}\n"
        "void watch(void) { earmark_on_step(keep); }\n"
    )
    product = Product(folder, extra=[source], symbols=["watch", "earmark_probabilities"])
    core, labels = product.core, len(BUNDLE.settings.labels)
    assert core.call("earmark_probabilities") == 0
    core.call("watch")
    pcm = to_pcm(np.random.default_rng(0).normal(0, 0.1, RATE))
    product.hear(pcm)
    steps = list(Listener(BUNDLE).hear(BUNDLE.front_end().feed(pcm / 32768)))
    seen = np.frombuffer(core.read(core.addresses["seen"], 4 * len(steps) * (1 + labels)), "<f4")
    seen = seen.reshape(len(steps), -1)
    np.testing.assert_allclose(seen[:, 0], [1000 * step.time for step in steps], atol=1)
    np.testing.assert_allclose(seen[:, 1:], [step.probabilities for step in steps], atol=0.02)
    assert core.read(core.call("earmark_probabilities"), 4 * labels) == seen[-1, 1:].tobytes()


def test_a_cpp_program_links_with_the_library(folder, tmp_path):
    source = tmp_path / "sketch.cpp"
    source.write_text('#include "earmark.h"\nint main() { return earmark_init(16000, nullptr, nullptr); }')
    core = BareCore.build(
        [source, *folder.glob("*.[cS]")], ["main"], Toolchain.GCC, [f"-I{folder}", "-fno-exceptions"]
    )
    assert core.call("main") == Status.OUT_OF_RANGE


def test_a_network_name_that_would_replace_a_library_file_is_refused(tmp_path):
    with pytest.raises(EarmarkError, match=r"would replace the library's earmark\.c"):
        export_listener(BUNDLE, tmp_path, name="Earmark")
    assert not list(tmp_path.iterdir())


def test_an_output_that_is_a_file_is_refused(tmp_path):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(EarmarkError, match=r"Cannot write .*taken"):
        export_listener(BUNDLE, tmp_path / "taken")
