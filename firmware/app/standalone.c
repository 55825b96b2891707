#include "standalone.h"

#include <string.h>

#include "board.h"
#include "capture.h"
#include "config.h"
#include "event_log.h"
#include "frontend.h"
#include "stream.h"
#include "uptime.h"

enum {
    BLOCK_SAMPLES = STREAM_STEP_SAMPLES < 256 ? STREAM_STEP_SAMPLES : 256,
    /* Looking more often would cost more cycles than it saved time. */
    LOOK_EVERY_MS = 4,
    QUEUE_BYTES = 2048 + 2 * PROTOCOL_MAX_REPLY,
};

static protocol_microphone mode;
static uint64_t stream_start_ms;
static uint32_t overruns, lost_samples, looked_ms;
static uint32_t awaited_samples,
    step_due_ms; /* until the step in hand is complete; the time from the last look */

/* Decisions that wait for the host, each after its length. */
static uint8_t queue[QUEUE_BYTES];
static uint32_t queued_bytes;

void standalone_init(void) {
    mode = PROTOCOL_MICROPHONE_OFF;
    overruns = lost_samples = queued_bytes = 0;
    event_log_init();
}

protocol_status standalone_available(void) {
    if (!board_has_microphone()) return PROTOCOL_STATUS_NO_MICROPHONE;
    return STREAM_TAKES_PCM ? PROTOCOL_STATUS_OK : PROTOCOL_STATUS_NO_FRONT_END;
}

protocol_microphone standalone_mode(void) { return mode; }

/* Under a model that cannot take PCM this is a constant, and the compiler drops all that depends on it. */
static bool in_mode(protocol_microphone wanted) { return STREAM_TAKES_PCM && mode == wanted; }

static bool listening(void) {
    return in_mode(PROTOCOL_MICROPHONE_ALONE) || in_mode(PROTOCOL_MICROPHONE_WATCHED);
}

/* When the host lags, decisions that start or end nothing give way to those that do. */
static void enqueue(const earmark_answer *answer) {
    program_reply decision = {0};
    stream_write_decision(answer, &decision);
    const uint32_t limit = answer->decision.events || answer->decision.last ? QUEUE_BYTES : QUEUE_BYTES / 4;
    if (queued_bytes + sizeof decision.bytes + decision.bytes > limit) return;
    memcpy(queue + queued_bytes, &decision.bytes, sizeof decision.bytes);
    memcpy(queue + queued_bytes + sizeof decision.bytes, decision.payload, decision.bytes);
    queued_bytes += sizeof decision.bytes + decision.bytes;
}

static void dequeue(program_reply *reply) {
    uint32_t bytes;
    memcpy(&bytes, queue, sizeof bytes);
    program_write(reply, PROTOCOL_MESSAGE_DECISION, queue + sizeof bytes, bytes);
    queued_bytes -= sizeof bytes + bytes;
    memmove(queue, queue + sizeof bytes + bytes, queued_bytes);
}

static void deliver(const earmark_answer *answer) {
    if (!answer) return;
    event_log_add(answer);
    if (mode == PROTOCOL_MICROPHONE_WATCHED) enqueue(answer);
}

static void stop(void) {
    if (listening() || in_mode(PROTOCOL_MICROPHONE_RECORDED)) capture_stop();
    const earmark_answer *answer = NULL;
    while (listening() && stream_finish_step(&answer) == PROTOCOL_STATUS_OK) deliver(answer);
    mode = PROTOCOL_MICROPHONE_OFF;
}

/* Priming the network takes a while, so the microphone starts after it. */
static protocol_status start(protocol_microphone wanted) {
    if (wanted != PROTOCOL_MICROPHONE_RECORDED) {
        const protocol_status status = stream_start(config_settings());
        if (status != PROTOCOL_STATUS_OK) return status;
    }
    capture_start();
    awaited_samples = EARMARK_FFT_SIZE - EARMARK_HOP + STREAM_STEP_SAMPLES;
    step_due_ms = 0;
    stream_start_ms = uptime_ms() + PROTOCOL_SETTLING_MS;
    mode = wanted;
    return PROTOCOL_STATUS_OK;
}

protocol_status standalone_set_mode(protocol_microphone wanted) {
    if (wanted == PROTOCOL_MICROPHONE_OFF) {
        stop();
        return PROTOCOL_STATUS_OK;
    }
    if (!STREAM_TAKES_PCM || !board_has_microphone()) return standalone_available();
    stop();
    queued_bytes = 0;
    return start(wanted);
}

static bool overran(void) {
    const uint32_t lost = capture_update();
    overruns += lost != 0;
    lost_samples += lost;
    return lost != 0;
}

static void hear(const int16_t *pcm, uint32_t count) {
    const earmark_answer *answer = NULL;
    stream_hear_pcm(pcm, count, &answer);
    deliver(answer);
    awaited_samples += (count >= awaited_samples ? STREAM_STEP_SAMPLES : 0) - count;
}

/* A step can take long enough for DMA to reach what is still unread, so each block has a look of its own. A
 * ring's worth is the most at a time, or a model that can hardly keep up would shut the link out. */
void standalone_keep_up(void) {
    if (!listening() || program_left_ms(looked_ms, program_sooner(LOOK_EVERY_MS, step_due_ms))) return;
    step_due_ms = 0;
    for (int block = 0; block < CAPTURE_RING_SAMPLES / BLOCK_SAMPLES; block++) {
        looked_ms = board_milliseconds();
        if (overran()) {
            const protocol_microphone interrupted = mode;
            stop();
            start(interrupted);
            return;
        }
        int16_t pcm[BLOCK_SAMPLES];
        const uint32_t count = capture_read(pcm, BLOCK_SAMPLES);
        hear(pcm, count);
        if (count < BLOCK_SAMPLES) {
            step_due_ms = awaited_samples / (PROTOCOL_MICROPHONE_HZ / 1000) + 2; /* both clocks round down */
            return;
        }
    }
}

uint32_t standalone_idle_ms(void) {
    return listening() ? program_left_ms(looked_ms, step_due_ms) : PROGRAM_NO_DEADLINE;
}

void standalone_poll(program_reply *reply) {
    if (queued_bytes) {
        dequeue(reply);
    } else if (in_mode(PROTOCOL_MICROPHONE_RECORDED)) {
        int16_t pcm[(PROTOCOL_CHUNK_BYTES - sizeof lost_samples) / sizeof(int16_t)];
        overran();
        program_write(reply, PROTOCOL_MESSAGE_DATA, &lost_samples, sizeof lost_samples);
        program_write(reply, PROTOCOL_MESSAGE_DATA, pcm,
                      capture_read(pcm, sizeof pcm / sizeof *pcm) * sizeof *pcm);
    }
}

void standalone_report(protocol_state *state) {
    *state = (protocol_state){.uptime_ms = uptime_ms(),
                              .stream_start_ms = stream_start_ms,
                              .events = event_log_count(),
                              .overruns = overruns,
                              .lost_samples = lost_samples,
                              .microphone = (uint16_t)mode,
                              .can_listen = standalone_available() == PROTOCOL_STATUS_OK};
}
