"""earmark.c's clock, with a stand-in for the listener that leaps through years of frames."""

import ctypes

import pytest

from host.build.firmware import FIRMWARE, INCLUDES
from host.build.frontend_source import FRONTEND_SOURCES, frontend_files
from host.build.generated import bundle_files
from host.build.network import compile_bundle
from host.build.toolchain import build_library
from model.bundle import Bundle

STAND_IN = """
#include "earmark.h"
#include "learner.h"
#include "listener.h"

const char *const earmark_labels[EARMARK_LABELS];
earmark_learner earmark_main_learner;
static earmark_answer next;
static earmark_sound latest;

earmark_status earmark_listener_init(earmark_listener *, earmark_learner *) { return EARMARK_STATUS_OK; }
earmark_status earmark_listener_start(earmark_listener *, const earmark_settings *) { return 0; }
earmark_status earmark_listener_finish(earmark_listener *, const earmark_answer **) {
    return EARMARK_STATUS_NETWORK_FAILED;
}
earmark_status earmark_listener_hear(earmark_listener *, const float *, float,
                                     const earmark_answer **answer) {
    *answer = &next;
    return EARMARK_STATUS_OK;
}

static void keep(const earmark_sound *sound, void *) { latest = *sound; }
void start(void) { earmark_init(EARMARK_SAMPLE_RATE_HZ, keep, NULL); }

void leap(uint32_t frame, uint32_t start_frame, uint32_t end_frame, uint64_t times_ms[2]) {
    static const int16_t pcm[8192];
    next = (earmark_answer){.decision = {.frame = frame, .events = 1},
                            .events = {{.start_frame = start_frame, .end_frame = end_frame}}};
    earmark_feed(pcm, 8192);
    times_ms[0] = latest.start_ms;
    times_ms[1] = latest.end_ms;
}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder, bundle = tmp_path_factory.mktemp("clock"), Bundle.load("esc10")
    for name, text in (
        bundle_files(bundle) | frontend_files(bundle, "portable") | {"test.c": STAND_IN}
    ).items():
        (folder / name).write_text(text)
    for name, data in compile_bundle(bundle, "portable").files.items():
        if name.endswith(".h"):
            (folder / name).write_bytes(data)
    sources = [*folder.glob("*.c"), *(FIRMWARE / name for name in (*FRONTEND_SOURCES, "listener/earmark.c"))]
    return ctypes.CDLL(str(build_library(sources, folder / "clock", ["-std=c23", *INCLUDES, f"-I{folder}"])))


def test_times_run_on_past_every_32_bit_limit(library):
    settings = Bundle.load("esc10").settings.front_end
    frame_ms = 1000 * settings.hop / settings.sample_rate
    limits = [2**32 // settings.hop, int(2**32 / frame_ms), 2**31, 2**32, 3 * 2**31, 2**33]
    times_ms = (ctypes.c_uint64 * 2)()
    library.start()
    for limit in limits:
        now, start, end = limit + 50, limit - 100, limit + 20
        library.leap(*map(ctypes.c_uint32, (now, start, end)), times_ms)
        assert list(times_ms) == pytest.approx([start * frame_ms, end * frame_ms], abs=1)
