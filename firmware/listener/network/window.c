#include "window.h"

#include <string.h>

enum {
    STEP_VALUES = EARMARK_STEP_FRAMES * EARMARK_BANDS,
    WINDOW_VALUES = EARMARK_WINDOW_FRAMES * EARMARK_BANDS,
    /* A streaming network takes whole steps, so its first answer needs a little more than a window. */
    FIRST_FRAMES = EARMARK_STREAMING ? EARMARK_WINDOW_STEPS * EARMARK_STEP_FRAMES : EARMARK_WINDOW_FRAMES,
    BUFFER_VALUES = EARMARK_STREAMING ? STEP_VALUES : WINDOW_VALUES,
    EMBEDDING_OUTPUT = EARMARK_EMBEDDING_OUTPUT < EARMARK_OUTPUTS ? EARMARK_EMBEDDING_OUTPUT : 0,
};

#if EARMARK_STREAMING
_Static_assert(EARMARK_NETWORK_STEP_FRAMES == EARMARK_STEP_FRAMES, "the network's step is not the bundle's");

static bool run(earmark_window *window) {
    window->buffered = 0;
    return window->resting || earmark_runtime_run(&window->runtime);
}
#else
static bool run(earmark_window *window) {
    const uint32_t step_bytes = STEP_VALUES * earmark_value_bytes(&window->buffer);
    memcpy(window->runtime.input.data, window->sliding, sizeof window->sliding);
    memmove(window->sliding, window->sliding + step_bytes, sizeof window->sliding - step_bytes);
    window->buffered = WINDOW_VALUES - STEP_VALUES;
    return window->resting || earmark_runtime_run(&window->runtime);
}
#endif

earmark_status earmark_window_init(earmark_window *window) {
    if (!earmark_runtime_init(&window->runtime)) return EARMARK_STATUS_NETWORK_FAILED;
    window->buffer = window->runtime.input;
#if !EARMARK_STREAMING
    window->buffer.data = window->sliding;
    if (window->buffer.bytes != WINDOW_VALUES * earmark_value_bytes(&window->buffer))
        return EARMARK_STATUS_NETWORK_FAILED;
#endif
    _Static_assert(EARMARK_PROBABILITIES_OUTPUT < EARMARK_OUTPUTS, "the network lacks the bundle's output");
    const earmark_tensor *output = &window->runtime.outputs[EARMARK_PROBABILITIES_OUTPUT];
    if (output->bytes != EARMARK_NETWORK_LABELS * earmark_value_bytes(output))
        return EARMARK_STATUS_NETWORK_FAILED;
    return EARMARK_STATUS_OK;
}

bool earmark_window_has_embedding(const earmark_window *window) {
    const earmark_tensor *output = &window->runtime.outputs[EMBEDDING_OUTPUT];
    return EARMARK_EMBEDDING_SIZE && EMBEDDING_OUTPUT == EARMARK_EMBEDDING_OUTPUT &&
           output->bytes == EARMARK_EMBEDDING_SIZE * earmark_value_bytes(output);
}

void earmark_window_embedding(const earmark_window *window, float *embedding) {
    earmark_tensor_read(&window->runtime.outputs[EMBEDDING_OUTPUT], embedding, EARMARK_EMBEDDING_SIZE);
}

static earmark_status restart(earmark_window *window, uint32_t rest_frames) {
    earmark_status status = EARMARK_STATUS_OK;
    bool answered;
    window->resting = false;
    window->buffered = 0;
    window->awaited = FIRST_FRAMES * EARMARK_BANDS;
    for (uint32_t i = 0; i < rest_frames && status == EARMARK_STATUS_OK; i++)
        status = earmark_window_push(window, earmark_rest_frame, EARMARK_BANDS, &answered);
    return status;
}

/* The step that follows completes the window. */
earmark_status earmark_window_prime(earmark_window *window) {
    return restart(window, FIRST_FRAMES - EARMARK_STEP_FRAMES);
}

earmark_status earmark_window_open(earmark_window *window) {
    return restart(window, FIRST_FRAMES - EARMARK_WINDOW_FRAMES);
}

earmark_status earmark_window_push(earmark_window *window, const float *values, uint32_t count,
                                   bool *answered) {
    *answered = false;
    while (count) {
        const uint32_t room = BUFFER_VALUES - window->buffered;
        const uint32_t taken = count < room ? count : room;
        earmark_tensor_write(&window->buffer, window->buffered, values, taken);
        values += taken;
        count -= taken;
        window->buffered += taken;
        window->awaited -= taken;
        *answered = window->awaited == 0;
        if (*answered) window->awaited = STEP_VALUES;
        if (window->buffered == BUFFER_VALUES && !run(window)) return EARMARK_STATUS_NETWORK_FAILED;
    }
    return EARMARK_STATUS_OK;
}

void earmark_window_probabilities(const earmark_window *window, float probabilities[EARMARK_LABELS]) {
    earmark_tensor_read(&window->runtime.outputs[EARMARK_PROBABILITIES_OUTPUT], probabilities,
                        EARMARK_NETWORK_LABELS);
    for (int label = EARMARK_NETWORK_LABELS; label < EARMARK_LABELS; label++) probabilities[label] = 0;
}
