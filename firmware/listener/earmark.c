#include "earmark.h"

#include <string.h>

#include "frontend.h"
#include "learner.h"
#include "listener.h"

static earmark_frontend frontend;
static earmark_listener listener;

static struct {
    earmark_callback callback; /* NULL unless a stream is open */
    earmark_step_callback on_step;
    void *context;
    const float *probabilities;
    uint64_t frame; /* of the latest answer, whose own count wraps at 32 bits */
} stream;

/* No frame of an event comes after the latest answer's. */
static uint64_t milliseconds(uint32_t frame) {
    const uint32_t frames_ago = (uint32_t)stream.frame - frame;
    return (stream.frame - frames_ago) * EARMARK_HOP * 1000 / EARMARK_SAMPLE_RATE_HZ;
}

/* A sound can be forgotten while its event goes on. */
const char *earmark_label(uint32_t index) {
    const char *name = index < EARMARK_LABELS ? earmark_labels[index] : earmark_learner_name(index);
    return name ? name : "";
}

static void report(const earmark_answer *answer) {
    stream.frame += answer->decision.frame - (uint32_t)stream.frame;
    stream.probabilities = answer->probabilities;
    if (stream.on_step)
        stream.on_step(answer->probabilities, milliseconds(answer->decision.frame), stream.context);
    for (int i = 0; i < answer->decision.events; i++) {
        const earmark_event *event = &answer->events[i];
        const earmark_sound sound = {.start_ms = milliseconds(event->start_frame),
                                     .end_ms = milliseconds(event->end_frame),
                                     .label = earmark_label(event->label),
                                     .id = event->id,
                                     .confidence = event->confidence,
                                     .peak_db = event->peak_db,
                                     .label_index = event->label,
                                     .ended = event->ended};
        stream.callback(&sound, stream.context);
    }
}

/* Once, and not over what the product has brought back from its own store. */
static earmark_status load_built_in(void) {
#ifdef EARMARK_BUILT_IN_BYTES
    _Static_assert(sizeof earmark_built_in <= sizeof earmark_taught, "the sounds are not this learner's");
    static bool tried;
    const bool wanted = !tried && earmark_learner_bytes() == offsetof(earmark_memory, examples);
    tried = true;
    if (wanted) {
        memcpy(&earmark_taught, earmark_built_in, sizeof earmark_built_in);
        return earmark_learner_load(sizeof earmark_built_in);
    }
#endif
    return EARMARK_STATUS_OK;
}

const float *earmark_probabilities(void) { return stream.probabilities; }

void earmark_on_step(earmark_step_callback callback) { stream.on_step = callback; }

earmark_status earmark_init(uint32_t sample_rate_hz, earmark_callback callback, void *context) {
    return earmark_init_with(&earmark_default_settings, sample_rate_hz, callback, context);
}

earmark_status earmark_init_with(const earmark_settings *settings, uint32_t sample_rate_hz,
                                 earmark_callback callback, void *context) {
    stream.callback = NULL;
    stream.probabilities = NULL;
    if (!settings || !callback || !earmark_frontend_reset(&frontend, sample_rate_hz))
        return EARMARK_STATUS_OUT_OF_RANGE;
    earmark_status status =
        earmark_listener_init(&listener, EARMARK_EMBEDDING_SIZE ? &earmark_main_learner : NULL);
    if (status == EARMARK_STATUS_OK) status = load_built_in();
    if (status == EARMARK_STATUS_OK) status = earmark_listener_start(&listener, settings);
    if (status != EARMARK_STATUS_OK) return status;
    stream.callback = callback;
    stream.context = context;
    stream.frame = 0;
    return EARMARK_STATUS_OK;
}

earmark_status earmark_feed(const int16_t *pcm, size_t count) {
    if (!stream.callback) return EARMARK_STATUS_NOT_STARTED;
    while (count) {
        const earmark_frame *frame;
        const uint32_t offered = count < UINT16_MAX ? (uint32_t)count : UINT16_MAX;
        const uint32_t taken = earmark_frontend_feed(&frontend, pcm, offered, &frame);
        pcm += taken;
        count -= taken;
        if (!frame) continue;
        const earmark_answer *answer;
        const earmark_status status =
            earmark_listener_hear(&listener, frame->values, frame->level_db, &answer);
        if (status != EARMARK_STATUS_OK) return status;
        if (answer) report(answer);
    }
    return EARMARK_STATUS_OK;
}

earmark_status earmark_finish(void) {
    if (!stream.callback) return EARMARK_STATUS_NOT_STARTED;
    const earmark_answer *answer;
    do {
        const earmark_status status = earmark_listener_finish(&listener, &answer);
        if (status != EARMARK_STATUS_OK) return status;
        report(answer);
    } while (!answer->decision.last);
    stream.callback = NULL;
    return EARMARK_STATUS_OK;
}
