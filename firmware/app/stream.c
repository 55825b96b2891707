#include "stream.h"

#include "board.h"
#include "frontend.h"
#include "learner.h"

earmark_listener stream_listener;

static earmark_frontend frontend;
static uint32_t spent_cycles, step_cycles; /* on the step in hand, and on the latest complete one */

static bool led_lent;

void stream_lend_led(bool lent) { led_lent = lent; }

protocol_status stream_start(const earmark_settings *settings) {
    spent_cycles = 0;
    if (!led_lent) board_set_led(false);
    if (STREAM_TAKES_PCM) earmark_frontend_reset(&frontend, EARMARK_SAMPLE_RATE_HZ);
    return earmark_listener_start(&stream_listener, settings);
}

static void account(uint32_t began, const earmark_answer *given, const earmark_answer **answer) {
    spent_cycles += board_cycles() - began;
    if (!given) return;
    step_cycles = spent_cycles;
    spent_cycles = 0;
    if (!led_lent) board_set_led(given->decision.heard == EARMARK_HEARD_CLASS && !given->decision.last);
    *answer = given;
}

protocol_status stream_hear_frame(const float *values, float level_db, const earmark_answer **answer) {
    const earmark_answer *given;
    const uint32_t began = board_cycles();
    const protocol_status status = earmark_listener_hear(&stream_listener, values, level_db, &given);
    account(began, given, answer);
    return status;
}

protocol_status stream_hear_pcm(const int16_t *pcm, uint32_t count, const earmark_answer **answer) {
    if (!STREAM_TAKES_PCM) return PROTOCOL_STATUS_NO_FRONT_END;
    protocol_status status = PROTOCOL_STATUS_OK;
    for (uint32_t taken = 0; taken < count && status == PROTOCOL_STATUS_OK;) {
        const earmark_frame *frame;
        const uint32_t began = board_cycles();
        taken += earmark_frontend_feed(&frontend, pcm + taken, count - taken, &frame);
        spent_cycles += board_cycles() - began;
        if (frame) status = stream_hear_frame(frame->values, frame->level_db, answer);
    }
    return status;
}

protocol_status stream_finish_step(const earmark_answer **answer) {
    const earmark_answer *given;
    const uint32_t began = board_cycles();
    const protocol_status status = earmark_listener_finish(&stream_listener, &given);
    account(began, given, answer);
    return status;
}

void stream_write_decision(const earmark_answer *answer, program_reply *reply) {
    earmark_decision decision = answer->decision;
    decision.cycles = step_cycles;
    program_write(reply, PROTOCOL_MESSAGE_DECISION, &decision, sizeof decision);
    program_write(reply, PROTOCOL_MESSAGE_DECISION, answer->probabilities, EARMARK_LABELS * sizeof(float));
    for (uint32_t track = EARMARK_LABELS; track < EARMARK_TRACKS; track++)
        if (earmark_learner_name(track))
            program_write(reply, PROTOCOL_MESSAGE_DECISION, &answer->probabilities[track], sizeof(float));
    program_write(reply, PROTOCOL_MESSAGE_DECISION, answer->events, decision.events * sizeof(earmark_event));
}

_Static_assert(sizeof(earmark_answer) <= PROTOCOL_MAX_REPLY, "a decision must fit in a reply");
