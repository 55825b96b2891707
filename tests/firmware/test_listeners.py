"""Several listeners in one program, each with its own front end, network and detector."""

import ctypes

import numpy as np

from host.build.export_listener import export_listener
from host.build.toolchain import build_library
from host.device.listener import Listener

DRIVER = """
#include "earmark_frontend.h"
#include "earmark_listener.h"

static earmark_frontend frontends[2];
static earmark_listener listeners[2];

int start(int which) {
    return !earmark_frontend_reset(&frontends[which], EARMARK_SAMPLE_RATE_HZ) ||
           earmark_listener_init(&listeners[which], NULL) ||
           earmark_listener_start(&listeners[which], &earmark_default_settings);
}

/* Keeps the latest probabilities. */
void hear(int which, const int16_t *pcm, uint32_t count, float *probabilities) {
    for (uint32_t done = 0; done < count;) {
        const earmark_frame *frame;
        const earmark_answer *answer = NULL;
        done += earmark_frontend_feed(&frontends[which], pcm + done, count - done, &frame);
        if (frame) earmark_listener_hear(&listeners[which], frame->values, frame->level_db, &answer);
        for (int i = 0; answer && i < EARMARK_LABELS; i++) probabilities[i] = answer->probabilities[i];
    }
}
"""


def test_two_that_take_turns_answer_as_each_does_alone(shipped, tmp_path):
    export_listener(shipped, tmp_path, backend="portable", c_api="st-ai")
    (tmp_path / "driver.c").write_text(DRIVER)
    library = ctypes.CDLL(str(build_library(list(tmp_path.glob("*.c")), tmp_path / "two", [f"-I{tmp_path}"])))
    noise = np.random.default_rng(0).normal(0, 2000, 64_000)
    sounds = np.array([noise, noise * (np.arange(64_000) % 8000 < 100)], np.int16)

    def hear(*which):
        answers = np.zeros((2, len(shipped.settings.labels)), np.float32)
        assert not any(library.start(each) for each in which)
        for first in range(0, 64_000, 100):
            for each in which:
                library.hear(each, sounds[each, first:].ctypes, 100, answers[each].ctypes)
        return answers

    together = hear(0, 1)
    assert np.array_equal(together, hear(0) + hear(1))
    assert np.abs(together[0] - together[1]).max() > 0.1
    steps = Listener(shipped).hear(shipped.front_end().feed(sounds[0] / 32768))
    last = [step for step in steps if step.time < 3.95][-1]
    assert np.abs(together[0] - last.probabilities).max() < 0.05
