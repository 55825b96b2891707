/* The program behind `earmark validate --mode target`: any network, on raw tensors. */
#include <string.h>

#include "board.h"
#include "link.h"
#include "runtime.h"

static earmark_runtime runtime;
static bool network_works;
static uint32_t received_values;

static void init(void) { network_works = earmark_runtime_init(&runtime); }

static protocol_status run(const program_request *request, program_reply *reply) {
    const uint32_t value_bytes = earmark_value_bytes(&runtime.input);
    const uint32_t values = runtime.input.bytes / value_bytes;
    program_tensor part;
    protocol_status status = program_read_tensor(request, runtime.input.type, &part);
    if (status == PROTOCOL_STATUS_OK) status = program_check_part(&part, 1, values, received_values);
    if (status != PROTOCOL_STATUS_OK) return status;

    uint8_t *input = runtime.input.data;
    memcpy(input + part.shape.offset * value_bytes, part.values, part.count * value_bytes);
    received_values = part.shape.offset + part.count;
    if (received_values < values) return PROTOCOL_STATUS_OK;

    const uint32_t before = board_cycles();
    if (!earmark_runtime_run(&runtime)) return PROTOCOL_STATUS_NETWORK_FAILED;
    const uint32_t cycles = board_cycles() - before;
    program_write(reply, PROTOCOL_MESSAGE_RESULT, &cycles, sizeof cycles);
    return PROTOCOL_STATUS_OK;
}

static protocol_status read_output(const program_request *request, program_reply *reply) {
    protocol_range range;
    if (!program_read(request, &range, sizeof range)) return PROTOCOL_STATUS_WRONG_LENGTH;
    if (range.index >= EARMARK_OUTPUTS) return PROTOCOL_STATUS_OUT_OF_RANGE;
    const earmark_tensor *output = &runtime.outputs[range.index];
    return program_write_chunk(reply, output->data, output->bytes, range.offset);
}

static protocol_status handle(const program_request *request, program_reply *reply) {
    if (!network_works) return PROTOCOL_STATUS_NETWORK_FAILED;
    if (request->message == PROTOCOL_MESSAGE_RUN) return run(request, reply);
    if (request->message == PROTOCOL_MESSAGE_READ_OUTPUT) return read_output(request, reply);
    return PROTOCOL_STATUS_UNKNOWN_MESSAGE;
}

int main(void) {
    static const uint8_t no_bundle[8];
    static const program validate = {
        .kind = PROTOCOL_PROGRAM_VALIDATE, .model_id = no_bundle, .init = init, .handle = handle};
    link_init(&validate);
    for (;;) link_poll();
}
