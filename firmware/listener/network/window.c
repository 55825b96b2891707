#include "window.h"

#include <string.h>

#include "runtime.h"

enum {
    STEP_VALUES = EARMARK_STEP_FRAMES * EARMARK_BANDS,
    WINDOW_VALUES = EARMARK_WINDOW_FRAMES * EARMARK_BANDS,
    /* A streaming network takes whole steps, so its first answer needs a little more than a window. */
    FIRST_FRAMES = EARMARK_STREAMING ? EARMARK_WINDOW_STEPS * EARMARK_STEP_FRAMES : EARMARK_WINDOW_FRAMES,
    BUFFER_VALUES = EARMARK_STREAMING ? STEP_VALUES : WINDOW_VALUES,
    EMBEDDING_OUTPUT = EARMARK_EMBEDDING_OUTPUT < EARMARK_OUTPUTS ? EARMARK_EMBEDDING_OUTPUT : 0,
};

static earmark_tensors tensors;
static earmark_tensor buffer; /* where new values gather */
static uint32_t buffered;     /* values in it */
static uint32_t awaited;      /* values still to come before the next answer */
static bool resting;

#if EARMARK_STREAMING
_Static_assert(AI_NETWORK_STEP_FRAMES == EARMARK_STEP_FRAMES, "the network's step is not the bundle's");

static bool run(void) {
    buffered = 0;
    return resting || earmark_runtime_run();
}
#else
/* The network may overwrite its input, so the sliding window is a copy. */
static _Alignas(8) uint8_t sliding[EARMARK_INPUT_BYTES];

static bool run(void) {
    const uint32_t step_bytes = STEP_VALUES * earmark_value_bytes(&buffer);
    memcpy(tensors.input.data, sliding, sizeof sliding);
    memmove(sliding, sliding + step_bytes, sizeof sliding - step_bytes);
    buffered = WINDOW_VALUES - STEP_VALUES;
    return resting || earmark_runtime_run();
}
#endif

earmark_status earmark_window_init(void) {
    if (!earmark_runtime_init(&tensors)) return EARMARK_STATUS_NETWORK_FAILED;
    buffer = tensors.input;
#if !EARMARK_STREAMING
    buffer.data = sliding;
    if (buffer.bytes != WINDOW_VALUES * earmark_value_bytes(&buffer)) return EARMARK_STATUS_NETWORK_FAILED;
#endif
    _Static_assert(EARMARK_PROBABILITIES_OUTPUT < EARMARK_OUTPUTS, "the network lacks the bundle's output");
    const earmark_tensor *output = &tensors.outputs[EARMARK_PROBABILITIES_OUTPUT];
    if (output->bytes != EARMARK_LABELS * earmark_value_bytes(output)) return EARMARK_STATUS_NETWORK_FAILED;
    return EARMARK_STATUS_OK;
}

bool earmark_window_has_embedding(void) {
    const earmark_tensor *output = &tensors.outputs[EMBEDDING_OUTPUT];
    return EARMARK_EMBEDDING_SIZE && EMBEDDING_OUTPUT == EARMARK_EMBEDDING_OUTPUT &&
           output->bytes == EARMARK_EMBEDDING_SIZE * earmark_value_bytes(output);
}

void earmark_window_embedding(float *embedding) {
    earmark_tensor_read(&tensors.outputs[EMBEDDING_OUTPUT], embedding, EARMARK_EMBEDDING_SIZE);
}

static earmark_status restart(uint32_t rest_frames) {
    earmark_status status = EARMARK_STATUS_OK;
    bool answered;
    resting = false;
    buffered = 0;
    awaited = FIRST_FRAMES * EARMARK_BANDS;
    for (uint32_t i = 0; i < rest_frames && status == EARMARK_STATUS_OK; i++)
        status = earmark_window_push(earmark_rest_frame, EARMARK_BANDS, &answered);
    return status;
}

/* The step that follows completes the window. */
earmark_status earmark_window_prime(void) { return restart(FIRST_FRAMES - EARMARK_STEP_FRAMES); }

earmark_status earmark_window_open(void) { return restart(FIRST_FRAMES - EARMARK_WINDOW_FRAMES); }

earmark_status earmark_window_push(const float *values, uint32_t count, bool *answered) {
    *answered = false;
    while (count) {
        const uint32_t room = BUFFER_VALUES - buffered;
        const uint32_t taken = count < room ? count : room;
        earmark_tensor_write(&buffer, buffered, values, taken);
        values += taken;
        count -= taken;
        buffered += taken;
        awaited -= taken;
        *answered = awaited == 0;
        if (*answered) awaited = STEP_VALUES;
        if (buffered == BUFFER_VALUES && !run()) return EARMARK_STATUS_NETWORK_FAILED;
    }
    return EARMARK_STATUS_OK;
}

void earmark_window_rest(bool rest) { resting = rest; }

void earmark_window_probabilities(float probabilities[EARMARK_LABELS]) {
    earmark_tensor_read(&tensors.outputs[EARMARK_PROBABILITIES_OUTPUT], probabilities, EARMARK_LABELS);
}
