#include "host_stream.h"

#include <stddef.h>

#include "board.h"
#include "config.h"
#include "standalone.h"
#include "stream.h"

enum { ROW_VALUES = 1 + EARMARK_BANDS }; /* a frame on the wire: its level, then its bands */

static bool started;
static uint32_t spectrogram_values, spectrogram_cycles; /* so far */

void host_stream_drop(void) {
    started = false;
    spectrogram_values = 0;
}

static void take_over(void) {
    host_stream_drop();
    standalone_set_mode(PROTOCOL_MICROPHONE_OFF);
}

static protocol_status read_tuning(const program_request *request, earmark_settings *settings) {
    struct {
        earmark_tuning tuning;
        float thresholds[EARMARK_LABELS], smoothing[EARMARK_LABELS];
    } sent;
    if (!program_read(request, &sent, sizeof sent)) return PROTOCOL_STATUS_WRONG_LENGTH;
    bool valid = sent.tuning.release >= 0 && sent.tuning.release <= 1 && sent.tuning.silence_db <= 0;
    settings->tuning = sent.tuning;
    for (int label = 0; label < EARMARK_LABELS; label++) {
        valid =
            valid && sent.thresholds[label] >= 0 && sent.smoothing[label] > 0 && sent.smoothing[label] <= 1;
        settings->thresholds[label] = sent.thresholds[label];
        settings->smoothing[label] = sent.smoothing[label];
        settings->muted[label] = false;
    }
    return valid ? PROTOCOL_STATUS_OK : PROTOCOL_STATUS_OUT_OF_RANGE;
}

protocol_status host_stream_start(const program_request *request) {
    earmark_settings settings = *config_settings();
    const protocol_status status = request->bytes ? read_tuning(request, &settings) : PROTOCOL_STATUS_OK;
    if (status != PROTOCOL_STATUS_OK) return status;
    take_over();
    started = true;
    return stream_start(&settings);
}

static protocol_status reply_with(protocol_status status, const earmark_answer *answer,
                                  program_reply *reply) {
    if (answer) stream_write_decision(answer, reply);
    return status;
}

/* At most a step's worth, so that there is at most one decision to reply with. */
static protocol_status read_rows(const program_request *request, earmark_data_type type, uint32_t most_rows,
                                 uint32_t columns, program_tensor *rows) {
    const protocol_status status = program_read_tensor(request, type, rows);
    if (status != PROTOCOL_STATUS_OK) return status;
    if (rows->shape.columns != columns || rows->shape.rows > most_rows || rows->shape.offset)
        return PROTOCOL_STATUS_WRONG_SHAPE;
    if (rows->count != rows->shape.rows * columns) return PROTOCOL_STATUS_WRONG_LENGTH;
    return started ? PROTOCOL_STATUS_OK : PROTOCOL_STATUS_NOT_STARTED;
}

protocol_status host_stream_frames(const program_request *request, program_reply *reply) {
    program_tensor frames;
    const earmark_answer *answer = NULL;
    protocol_status status =
        read_rows(request, EARMARK_DATA_TYPE_FLOAT32, EARMARK_STEP_FRAMES, ROW_VALUES, &frames);
    const bool halves = status == PROTOCOL_STATUS_WRONG_TYPE;
    if (halves)
        status = read_rows(request, EARMARK_DATA_TYPE_FLOAT16, EARMARK_STEP_FRAMES, ROW_VALUES, &frames);
    for (uint32_t at = 0; status == PROTOCOL_STATUS_OK && at < frames.count; at += ROW_VALUES) {
        float widened[ROW_VALUES];
        for (uint32_t i = 0; halves && i < ROW_VALUES; i++)
            widened[i] = program_widen_half(((const uint16_t *)frames.values)[at + i]);
        const float *row = halves ? widened : (const float *)frames.values + at;
        status = stream_hear_frame(row + 1, row[0], &answer);
    }
    return reply_with(status, answer, reply);
}

protocol_status host_stream_pcm(const program_request *request, program_reply *reply) {
    program_tensor samples;
    const earmark_answer *answer = NULL;
    protocol_status status = read_rows(request, EARMARK_DATA_TYPE_INT16, STREAM_STEP_SAMPLES, 1, &samples);
    if (status == PROTOCOL_STATUS_OK) status = stream_hear_pcm(samples.values, samples.count, &answer);
    return reply_with(status, answer, reply);
}

protocol_status host_stream_finish(program_reply *reply) {
    const earmark_answer *answer = NULL;
    const protocol_status status = started ? stream_finish_step(&answer) : PROTOCOL_STATUS_NOT_STARTED;
    return reply_with(status, answer, reply);
}

protocol_status host_stream_spectrogram(const program_request *request, program_reply *reply) {
    program_tensor part;
    protocol_status status = program_read_tensor(request, EARMARK_DATA_TYPE_FLOAT32, &part);
    if (status == PROTOCOL_STATUS_OK)
        status = program_check_part(&part, EARMARK_WINDOW_FRAMES, EARMARK_BANDS, spectrogram_values);
    if (status != PROTOCOL_STATUS_OK) return status;

    if (part.shape.offset == 0) take_over();
    const uint32_t began = board_cycles();
    if (part.shape.offset == 0) {
        spectrogram_cycles = 0;
        status = earmark_window_open(&stream_listener.window);
    }
    bool answered = false;
    if (status == PROTOCOL_STATUS_OK)
        status = earmark_window_push(&stream_listener.window, part.values, part.count, &answered);
    if (status != PROTOCOL_STATUS_OK) return status;
    spectrogram_cycles += board_cycles() - began;
    spectrogram_values = part.shape.offset + part.count;
    if (answered) {
        float probabilities[EARMARK_LABELS];
        earmark_window_probabilities(&stream_listener.window, probabilities);
        program_write(reply, PROTOCOL_MESSAGE_RESULT, &spectrogram_cycles, sizeof spectrogram_cycles);
        program_write(reply, PROTOCOL_MESSAGE_RESULT, probabilities, sizeof probabilities);
    }
    return status;
}
