/* Decides who has the listener, the host or the microphone, and passes each command to its module. */
#include "listen.h"

#include "board.h"
#include "config.h"
#include "event_log.h"
#include "host_stream.h"
#include "joystick.h"
#include "lesson.h"
#include "standalone.h"
#include "stream.h"
#include "teaching.h"
#include "uptime.h"

/* A host that is waiting at power-up gets the board before it has primed the network for nothing. */
enum { FIRST_WAIT_MS = 100 };

static bool network_works;
static uint64_t host_gone_ms; /* when the host will be taken to have left; UINT64_MAX once it has */

static void init(void) {
    uptime_init();
    standalone_init();
    host_stream_drop();
    network_works =
        earmark_listener_init(&stream_listener, EARMARK_EMBEDDING_SIZE ? &earmark_main_learner : NULL) ==
        PROTOCOL_STATUS_OK;
    joystick_reset();
    teaching_load();
    config_init();
    host_gone_ms = FIRST_WAIT_MS;
}

/* Events end before their sounds change, and the settings follow the sounds' names. */
static void reload_taught(void) {
    const protocol_microphone mode = standalone_mode();
    standalone_set_mode(PROTOCOL_MICROPHONE_OFF);
    teaching_load();
    event_log_mark_forgotten();
    config_init();
    standalone_set_mode(mode);
}

static void poll(void) {
    joystick_poll();
    if (teaching_is_stale()) reload_taught();
    const bool alone = standalone_mode() == PROTOCOL_MICROPHONE_ALONE;
    if (config_refresh() && alone) standalone_set_mode(PROTOCOL_MICROPHONE_ALONE);
    if (uptime_ms() < host_gone_ms) return;
    host_gone_ms = UINT64_MAX;
    if (alone) return;
    teaching_abandon_write();
    if (EARMARK_EMBEDDING_SIZE) earmark_lesson_cancel();
    board_set_led(false);
    if (standalone_available() == PROTOCOL_STATUS_OK) host_stream_drop();
    if (standalone_set_mode(PROTOCOL_MICROPHONE_ALONE) != PROTOCOL_STATUS_OK)
        standalone_set_mode(PROTOCOL_MICROPHONE_OFF);
}

static uint32_t idle_ms(void) {
    const uint32_t busy_ms = program_sooner(standalone_idle_ms(), joystick_idle_ms());
    if (host_gone_ms == UINT64_MAX) return busy_ms;
    const uint64_t now_ms = uptime_ms();
    return now_ms < host_gone_ms ? program_sooner(busy_ms, (uint32_t)(host_gone_ms - now_ms)) : 0;
}

static protocol_status describe(const program_request *request, program_reply *reply) {
    uint32_t offset;
    if (!program_read(request, &offset, sizeof offset)) return PROTOCOL_STATUS_WRONG_LENGTH;
    return program_write_chunk(reply, earmark_description, EARMARK_DESCRIPTION_BYTES, offset);
}

static protocol_status use_microphone(const program_request *request) {
    uint32_t mode;
    if (!program_read(request, &mode, sizeof mode)) return PROTOCOL_STATUS_WRONG_LENGTH;
    if (mode > PROTOCOL_MICROPHONE_RECORDED) return PROTOCOL_STATUS_OUT_OF_RANGE;
    const protocol_status status = standalone_set_mode((protocol_microphone)mode);
    if (status == PROTOCOL_STATUS_OK) host_stream_drop();
    return status;
}

static protocol_status report_state(program_reply *reply) {
    protocol_state state;
    standalone_report(&state);
    program_write(reply, PROTOCOL_MESSAGE_DATA, &state, sizeof state);
    return PROTOCOL_STATUS_OK;
}

/* The commands that use the listener or the microphone. Each shows that the host still wants them. */
static protocol_status handle_listening(const program_request *request, program_reply *reply) {
    switch (request->message) {
    case PROTOCOL_MESSAGE_START:
        return host_stream_start(request);
    case PROTOCOL_MESSAGE_FRAMES:
        return host_stream_frames(request, reply);
    case PROTOCOL_MESSAGE_PCM:
        return host_stream_pcm(request, reply);
    case PROTOCOL_MESSAGE_FINISH:
        return host_stream_finish(reply);
    case PROTOCOL_MESSAGE_SPECTROGRAM:
        return network_works ? host_stream_spectrogram(request, reply) : PROTOCOL_STATUS_NETWORK_FAILED;
    case PROTOCOL_MESSAGE_MICROPHONE:
        return use_microphone(request);
    case PROTOCOL_MESSAGE_POLL:
        if (standalone_mode() == PROTOCOL_MICROPHONE_ALONE) return PROTOCOL_STATUS_NOT_STARTED;
        standalone_poll(reply);
        return PROTOCOL_STATUS_OK;
    case PROTOCOL_MESSAGE_TEACH:
    case PROTOCOL_MESSAGE_PROGRESS:
    case PROTOCOL_MESSAGE_LEARN:
    case PROTOCOL_MESSAGE_FORGET:
    case PROTOCOL_MESSAGE_WRITE_TAUGHT:
    case PROTOCOL_MESSAGE_TEACH_EMBEDDING:
    case PROTOCOL_MESSAGE_CORRECT:
        joystick_reset();
        return teaching_handle(request, reply);
    default:
        return PROTOCOL_STATUS_UNKNOWN_MESSAGE;
    }
}

static protocol_status handle(const program_request *request, program_reply *reply) {
    if (request->message != PROTOCOL_MESSAGE_WRITE_TAUGHT) teaching_abandon_write();
    switch (request->message) {
    case PROTOCOL_MESSAGE_READ_TAUGHT:
    case PROTOCOL_MESSAGE_READ_EMBEDDING:
        return teaching_handle(request, reply);
    case PROTOCOL_MESSAGE_DESCRIBE:
        return describe(request, reply);
    case PROTOCOL_MESSAGE_STATE:
        return report_state(reply);
    case PROTOCOL_MESSAGE_READ_EVENTS:
        return event_log_read(request, reply);
    case PROTOCOL_MESSAGE_LEAVE:
        host_gone_ms = uptime_ms() + 1; /* once the reply is on its way */
        return PROTOCOL_STATUS_OK;
    default: {
        const protocol_status status = handle_listening(request, reply);
        if (standalone_mode() != PROTOCOL_MICROPHONE_ALONE)
            host_gone_ms = uptime_ms() + PROTOCOL_HOST_TIMEOUT_MS;
        return status;
    }
    }
}

const program listen_program = {.kind = PROTOCOL_PROGRAM_LISTEN,
                                .model_id = earmark_model_id,
                                .init = init,
                                .keep_up = standalone_keep_up,
                                .poll = poll,
                                .idle_ms = idle_ms,
                                .handle = handle};
