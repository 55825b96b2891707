/* The listening program's commands, and through them the network. */
#include <string.h>

#include "check.h"
#include "known_vector.h"
#include "listen.h"

#define TEST_FILE "command_tests.c"

static program_reply reply;
static struct {
    protocol_tensor shape;
    float values[1 + EARMARK_BANDS];
} tensor;

static protocol_status ask(protocol_message message, const void *payload, uint32_t bytes) {
    reply.message = PROTOCOL_MESSAGE_ACK;
    reply.bytes = 0;
    return listen_program.handle(&(program_request){(uint8_t)message, payload, bytes}, &reply);
}

static void copy_known_frame(float *values, uint32_t frame) {
    for (uint32_t band = 0; band < EARMARK_BANDS; band++) values[band] = known_value(frame, band);
}

static void prepare_frame(uint32_t frame) {
    tensor.shape = (protocol_tensor){EARMARK_DATA_TYPE_FLOAT32, .rows = 1, .columns = 1 + EARMARK_BANDS};
    tensor.values[0] = -20; /* dBFS */
    copy_known_frame(tensor.values + 1, frame);
}

static protocol_status send_frame(void) { return ask(PROTOCOL_MESSAGE_FRAMES, &tensor, sizeof tensor); }

static bool replied_with_known_probabilities(uint32_t offset) {
    float probabilities[EARMARK_LABELS];
    memcpy(probabilities, reply.payload + offset, sizeof probabilities);
    for (int label = 0; label < EARMARK_LABELS; label++) {
        const float error = probabilities[label] - known_probabilities[label];
        if (!(error >= -KNOWN_TOLERANCE && error <= KNOWN_TOLERANCE)) return false;
    }
    return true;
}

static void a_whole_spectrogram_gives_the_known_probabilities(void) {
    tensor.shape = (protocol_tensor){EARMARK_DATA_TYPE_FLOAT32, EARMARK_WINDOW_FRAMES, EARMARK_BANDS, 0};
    for (uint32_t frame = 0; frame < EARMARK_WINDOW_FRAMES; frame++, tensor.shape.offset += EARMARK_BANDS) {
        copy_known_frame(tensor.values, frame);
        CHECK(ask(PROTOCOL_MESSAGE_SPECTROGRAM, &tensor, sizeof tensor - sizeof(float)) ==
              PROTOCOL_STATUS_OK);
    }
    CHECK(reply.message == PROTOCOL_MESSAGE_RESULT);
    CHECK(replied_with_known_probabilities(sizeof(uint32_t)));
}

static void frames_one_by_one_give_the_known_probabilities(void) {
    enum { LEAD_IN = EARMARK_WINDOW_STEPS * EARMARK_STEP_FRAMES - EARMARK_WINDOW_FRAMES };
    CHECK(ask(PROTOCOL_MESSAGE_START, "", 0) == PROTOCOL_STATUS_OK);
    for (int frame = -LEAD_IN; frame < EARMARK_WINDOW_FRAMES; frame++) {
        prepare_frame(frame < 0 ? 0 : (uint32_t)frame);
        CHECK(send_frame() == PROTOCOL_STATUS_OK);
    }
    CHECK(reply.message == PROTOCOL_MESSAGE_DECISION);
    CHECK(replied_with_known_probabilities(sizeof(earmark_decision)));
}

static void frames_need_a_started_stream(void) {
    prepare_frame(0);
    CHECK(send_frame() == PROTOCOL_STATUS_NOT_STARTED);
}

static void a_bad_frame_is_refused_and_the_next_is_taken(void) {
    const uint32_t not_a_number = 0x7FC00000;
    CHECK(ask(PROTOCOL_MESSAGE_START, "", 0) == PROTOCOL_STATUS_OK);
    prepare_frame(0);
    memcpy(&tensor.values[EARMARK_BANDS], &not_a_number, sizeof not_a_number);
    CHECK(send_frame() == PROTOCOL_STATUS_NOT_FINITE);
    prepare_frame(0);
    tensor.shape.columns--;
    CHECK(send_frame() == PROTOCOL_STATUS_WRONG_SHAPE);
    prepare_frame(0);
    tensor.shape.data_type = EARMARK_DATA_TYPE_INT8;
    CHECK(send_frame() == PROTOCOL_STATUS_WRONG_TYPE);
    prepare_frame(0);
    CHECK(ask(PROTOCOL_MESSAGE_FRAMES, &tensor, sizeof tensor - 1) == PROTOCOL_STATUS_WRONG_LENGTH);
    CHECK(send_frame() == PROTOCOL_STATUS_OK);
}

static void the_description_cannot_be_read_past_its_end(void) {
    uint32_t offset = EARMARK_DESCRIPTION_BYTES - 1;
    CHECK(ask(PROTOCOL_MESSAGE_DESCRIBE, &offset, sizeof offset) == PROTOCOL_STATUS_OK && reply.bytes == 1);
    offset += 2;
    CHECK(ask(PROTOCOL_MESSAGE_DESCRIBE, &offset, sizeof offset) == PROTOCOL_STATUS_OUT_OF_RANGE);
}

static void an_unknown_message_is_refused(void) {
    CHECK(ask(PROTOCOL_MESSAGE_ACK, "", 0) == PROTOCOL_STATUS_UNKNOWN_MESSAGE);
}

const test_case command_tests[] = {
    TEST(a_whole_spectrogram_gives_the_known_probabilities),
    TEST(frames_one_by_one_give_the_known_probabilities),
    TEST(frames_need_a_started_stream),
    TEST(a_bad_frame_is_refused_and_the_next_is_taken),
    TEST(the_description_cannot_be_read_past_its_end),
    TEST(an_unknown_message_is_refused),
    {0},
};
