#include "teaching.h"

#include <string.h>

#include "host_stream.h"
#include "lesson.h"
#include "standalone.h"
#include "store.h"
#include "stream.h"

enum { FIRST_KEY = PROTOCOL_STORE_KEY_TAUGHT, END_KEY = FIRST_KEY + PROTOCOL_TAUGHT_MODELS };

_Static_assert(sizeof(earmark_memory) <= PROTOCOL_TAUGHT_BYTES, "all that is taught must fit in the store");

static uint32_t own_key;             /* 0 if other models have them all */
static protocol_status usable;       /* OK, or why nothing may be taught */
static uint32_t changes_seen;        /* by the last load */
static bool changed;                 /* in RAM, since the last load */
static protocol_taught_part awaited; /* of a write that has begun; `bytes` is 0 otherwise */

static uint32_t count_changes(void) {
    uint32_t changes = 0;
    for (uint32_t key = FIRST_KEY; key < END_KEY; key++) changes += store_changes(key);
    return changes;
}

/* The key that holds this model's sounds, or else an empty one. */
static uint32_t find_key(void) {
    uint32_t empty = 0;
    for (uint32_t key = END_KEY - 1; key >= FIRST_KEY; key--) {
        uint8_t id[sizeof earmark_embedding_id];
        if (!store_size(key)) empty = key;
        if (store_read(key, 0, id, sizeof id) == PROTOCOL_STATUS_OK &&
            memcmp(id, earmark_embedding_id, sizeof id) == 0)
            return key;
    }
    return empty;
}

static protocol_status read_own(void) {
    const uint32_t bytes = store_size(own_key);
    if (!earmark_window_has_embedding(&stream_listener.window)) return PROTOCOL_STATUS_NO_EMBEDDING;
    if (!bytes) return PROTOCOL_STATUS_OK;
    if (bytes <= sizeof earmark_taught &&
        store_read(own_key, 0, &earmark_taught, bytes) == PROTOCOL_STATUS_OK &&
        earmark_learner_load(bytes) == PROTOCOL_STATUS_OK)
        return PROTOCOL_STATUS_OK;
    earmark_learner_clear();
    return PROTOCOL_STATUS_TAUGHT_UNREADABLE;
}

void teaching_load(void) {
    if (!EARMARK_EMBEDDING_SIZE) return;
    earmark_lesson_cancel();
    earmark_learner_clear();
    own_key = find_key();
    usable = read_own();
    changes_seen = count_changes();
    changed = false;
    awaited.bytes = 0;
}

bool teaching_is_stale(void) {
    return EARMARK_EMBEDDING_SIZE && !awaited.bytes && (changed || changes_seen != count_changes());
}

void teaching_abandon_write(void) {
    if (awaited.bytes) teaching_load();
}

static bool fits(uint32_t bytes) {
    for (uint32_t key = FIRST_KEY; key < END_KEY; key++) bytes += key == own_key ? 0 : store_size(key);
    return own_key && bytes <= PROTOCOL_TAUGHT_BYTES;
}

/* If this fails, the next load brings back what was there before. */
static protocol_status save(void) {
    const uint32_t bytes =
        earmark_taught.head.examples || earmark_taught.head.corrections ? earmark_learner_bytes() : 0;
    changed = true;
    return fits(bytes) ? store_put(own_key, &earmark_taught, bytes) : PROTOCOL_STATUS_STORE_FULL;
}

protocol_status teaching_begin(const earmark_taught_sound *sound, bool is_live) {
    if (!EARMARK_EMBEDDING_SIZE) return PROTOCOL_STATUS_NO_EMBEDDING;
    if (usable != PROTOCOL_STATUS_OK) return usable;
    if (!fits(earmark_learner_bytes())) return PROTOCOL_STATUS_STORE_FULL;
    return earmark_lesson_begin(sound, is_live);
}

protocol_status teaching_learn(earmark_progress *progress) {
    store_abandon(); /* what a host that has gone left unfinished */
    const protocol_status status =
        EARMARK_EMBEDDING_SIZE ? earmark_lesson_learn(progress) : PROTOCOL_STATUS_NO_EMBEDDING;
    return status == PROTOCOL_STATUS_OK ? save() : status;
}

static void stop_listening(void) {
    earmark_lesson_cancel();
    host_stream_drop();
    standalone_set_mode(PROTOCOL_MICROPHONE_OFF);
}

/* What the microphone happened to be hearing is no part of the host's lesson. */
static protocol_status begin_for_host(const program_request *request) {
    earmark_taught_sound sound;
    if (request->bytes != sizeof sound + 1) return PROTOCOL_STATUS_WRONG_LENGTH;
    memcpy(&sound, request->payload, sizeof sound);
    const bool is_live = request->payload[sizeof sound];
    const protocol_status status = teaching_begin(&sound, is_live);
    if (status != PROTOCOL_STATUS_OK) return status;
    stop_listening();
    return teaching_begin(&sound, is_live);
}

/* There is no room for a second copy, so the parts go straight into the learner, with the listener stopped.
 */
static protocol_status write_part(const program_request *request) {
    protocol_taught_part part;
    if (request->bytes <= sizeof part) return PROTOCOL_STATUS_WRONG_LENGTH;
    memcpy(&part, request->payload, sizeof part);
    const uint32_t bytes = request->bytes - sizeof part;
    if (usable != PROTOCOL_STATUS_OK) return usable;
    if (part.bytes > sizeof earmark_taught) return PROTOCOL_STATUS_LEARNER_FULL;
    if (part.offset && (part.bytes != awaited.bytes || part.offset != awaited.offset))
        return PROTOCOL_STATUS_OUT_OF_RANGE;
    if (bytes > part.bytes - part.offset) return PROTOCOL_STATUS_WRONG_LENGTH;

    stop_listening();
    memcpy((uint8_t *)&earmark_taught + part.offset, request->payload + sizeof part, bytes);
    awaited = (protocol_taught_part){.bytes = part.bytes, .offset = part.offset + bytes};
    if (awaited.offset < awaited.bytes) return PROTOCOL_STATUS_OK;
    awaited.bytes = 0;
    changed = true;
    const protocol_status status = earmark_learner_load(part.bytes);
    return status == PROTOCOL_STATUS_OK ? save() : status;
}

/* An embedding as the host has it, which no other model can mistake for one of its own. */
typedef struct {
    uint8_t embedding_id[sizeof earmark_embedding_id];
    earmark_direction direction;
} embedding;

static protocol_status give_embedding(const program_request *request, program_reply *reply) {
    uint32_t event[2];
    if (!program_read(request, event, sizeof event)) return PROTOCOL_STATUS_WRONG_LENGTH;
    const earmark_direction *direction = earmark_impressions_find(
        &earmark_main_learner.impressions, &stream_listener.detector, event[0], event[1]);
    if (!direction) return PROTOCOL_STATUS_OK;
    program_write(reply, PROTOCOL_MESSAGE_DATA, earmark_embedding_id, sizeof earmark_embedding_id);
    program_write(reply, PROTOCOL_MESSAGE_DATA, direction, sizeof *direction);
    return PROTOCOL_STATUS_OK;
}

_Static_assert(sizeof(embedding) <= PROTOCOL_MAX_REPLY, "an embedding must fit in a reply");

/* Reads a payload that is `bytes` of something else, and then an embedding. */
static protocol_status read_embedding(const program_request *request, void *first, uint32_t bytes,
                                      embedding *given) {
    if (usable != PROTOCOL_STATUS_OK) return usable;
    if (request->bytes < bytes + sizeof given->embedding_id) return PROTOCOL_STATUS_WRONG_LENGTH;
    if (memcmp(request->payload + bytes, earmark_embedding_id, sizeof earmark_embedding_id) != 0)
        return PROTOCOL_STATUS_OTHER_MODEL;
    if (request->bytes != bytes + sizeof *given) return PROTOCOL_STATUS_WRONG_LENGTH;
    memcpy(first, request->payload, bytes);
    memcpy(given, request->payload + bytes, sizeof *given);
    return PROTOCOL_STATUS_OK;
}

static protocol_status teach_embedding(const program_request *request) {
    earmark_taught_sound sound;
    embedding given;
    protocol_status status = read_embedding(request, &sound, sizeof sound, &given);
    if (status == PROTOCOL_STATUS_OK)
        status = earmark_sounds_add_one(&earmark_main_learner.known, &sound, &given.direction);
    return status == PROTOCOL_STATUS_OK ? save() : status;
}

static protocol_status correct(const program_request *request) {
    uint32_t target;
    embedding given;
    protocol_status status = read_embedding(request, &target, sizeof target, &given);
    if (status == PROTOCOL_STATUS_OK)
        status = earmark_corrections_add(&earmark_main_learner.known, target, &given.direction);
    return status == PROTOCOL_STATUS_OK ? save() : status;
}

static protocol_status lesson_progress(earmark_progress *progress) { return earmark_lesson_report(progress); }

static protocol_status report(protocol_status (*make)(earmark_progress *), program_reply *reply) {
    earmark_progress progress;
    const protocol_status status = make(&progress);
    if (status == PROTOCOL_STATUS_OK) program_write(reply, PROTOCOL_MESSAGE_DATA, &progress, sizeof progress);
    return status;
}

protocol_status teaching_handle(const program_request *request, program_reply *reply) {
    uint32_t number;
    if (!EARMARK_EMBEDDING_SIZE || usable == PROTOCOL_STATUS_NO_EMBEDDING)
        return PROTOCOL_STATUS_NO_EMBEDDING;
    switch (request->message) {
    case PROTOCOL_MESSAGE_TEACH:
        return begin_for_host(request);
    case PROTOCOL_MESSAGE_PROGRESS:
        return report(lesson_progress, reply);
    case PROTOCOL_MESSAGE_LEARN:
        return report(teaching_learn, reply);
    case PROTOCOL_MESSAGE_FORGET: {
        if (!program_read(request, &number, sizeof number)) return PROTOCOL_STATUS_WRONG_LENGTH;
        const protocol_status status = earmark_learner_forget(number);
        return status == PROTOCOL_STATUS_OK ? save() : status;
    }
    case PROTOCOL_MESSAGE_READ_TAUGHT:
        if (!program_read(request, &number, sizeof number)) return PROTOCOL_STATUS_WRONG_LENGTH;
        return program_write_chunk(reply, &earmark_taught, earmark_learner_bytes(), number);
    case PROTOCOL_MESSAGE_READ_EMBEDDING:
        return give_embedding(request, reply);
    case PROTOCOL_MESSAGE_TEACH_EMBEDDING:
        return teach_embedding(request);
    case PROTOCOL_MESSAGE_CORRECT:
        return correct(request);
    default:
        return write_part(request);
    }
}
