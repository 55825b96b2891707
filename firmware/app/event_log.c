#include "event_log.h"

#include <stddef.h>

#include "learner.h"
#include "uptime.h"

static protocol_logged_event events[PROTOCOL_LOGGED_EVENTS];
static uint32_t count;

void event_log_init(void) { count = 0; }

uint32_t event_log_count(void) { return count; }

static uint32_t oldest(void) { return count < PROTOCOL_LOGGED_EVENTS ? 0 : count - PROTOCOL_LOGGED_EVENTS; }

/* A label has one active event at most. If that has left the log, it is logged again as it ends. */
static protocol_logged_event *find_active(uint16_t label) {
    for (uint32_t number = oldest(); number < count; number++) {
        protocol_logged_event *logged = &events[number % PROTOCOL_LOGGED_EVENTS];
        if (logged->label == label && !logged->ended) return logged;
    }
    return NULL;
}

void event_log_add(const earmark_answer *answer) {
    for (int i = 0; i < answer->decision.events; i++) {
        const earmark_event *event = &answer->events[i];
        protocol_logged_event *logged = event->ended ? find_active(event->label) : NULL;
        if (!logged) {
            const float frame_ms = 1000.0f * EARMARK_HOP / EARMARK_SAMPLE_RATE_HZ;
            const float age_ms = (float)(answer->decision.frame - event->start_frame) * frame_ms;
            const uint64_t now_ms = uptime_ms(), age = age_ms < 4e9f ? (uint32_t)age_ms : UINT32_MAX;
            logged = &events[count++ % PROTOCOL_LOGGED_EVENTS];
            logged->start_ms = age < now_ms ? now_ms - age : 0;
        }
        logged->frames = event->end_frame - event->start_frame;
        logged->confidence = event->confidence;
        logged->peak_db = event->peak_db;
        logged->label = event->label;
        logged->ended = event->ended;
    }
}

void event_log_mark_forgotten(void) {
    for (uint32_t number = oldest(); number < count; number++) {
        protocol_logged_event *logged = &events[number % PROTOCOL_LOGGED_EVENTS];
        if (logged->label >= EARMARK_LABELS && !earmark_learner_name(logged->label))
            logged->label = PROTOCOL_FORGOTTEN_LABEL;
    }
}

protocol_status event_log_read(const program_request *request, program_reply *reply) {
    uint32_t number;
    if (!program_read(request, &number, sizeof number)) return PROTOCOL_STATUS_WRONG_LENGTH;
    if (number < oldest()) number = oldest();
    program_write(reply, PROTOCOL_MESSAGE_DATA, &number, sizeof number);
    for (; number < count && reply->bytes + sizeof *events <= PROTOCOL_CHUNK_BYTES; number++)
        program_write(reply, PROTOCOL_MESSAGE_DATA, &events[number % PROTOCOL_LOGGED_EVENTS], sizeof *events);
    return PROTOCOL_STATUS_OK;
}
