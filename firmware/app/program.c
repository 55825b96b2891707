#include "program.h"

#include <float.h>
#include <string.h>

#include "board.h"

enum { HALF_EXPONENT = 0x7C00, HALF_SIGN = 0x8000 };

uint32_t program_left_ms(uint32_t since_ms, uint32_t wait_ms) {
    const uint32_t waited_ms = board_milliseconds() - since_ms;
    return waited_ms < wait_ms ? wait_ms - waited_ms : 0;
}

bool program_read(const program_request *request, void *into, uint32_t bytes) {
    if (request->bytes != bytes) return false;
    memcpy(into, request->payload, bytes);
    return true;
}

void program_write(program_reply *reply, protocol_message message, const void *data, uint32_t bytes) {
    reply->message = (uint8_t)message;
    memcpy(reply->payload + reply->bytes, data, bytes);
    reply->bytes += bytes;
}

protocol_status program_write_chunk(program_reply *reply, const void *data, uint32_t bytes, uint32_t offset) {
    if (offset > bytes) return PROTOCOL_STATUS_OUT_OF_RANGE;
    const uint32_t left = bytes - offset;
    program_write(reply, PROTOCOL_MESSAGE_DATA, (const uint8_t *)data + offset,
                  left < PROTOCOL_CHUNK_BYTES ? left : PROTOCOL_CHUNK_BYTES);
    return PROTOCOL_STATUS_OK;
}

protocol_status program_read_tensor(const program_request *request, earmark_data_type type,
                                    program_tensor *tensor) {
    if (request->bytes <= sizeof tensor->shape) return PROTOCOL_STATUS_WRONG_LENGTH;
    memcpy(&tensor->shape, request->payload, sizeof tensor->shape);
    if (tensor->shape.data_type != type) return PROTOCOL_STATUS_WRONG_TYPE;
    tensor->values = request->payload + sizeof tensor->shape;
    tensor->count = request->bytes - sizeof tensor->shape;
    const uint32_t value_bytes = type == EARMARK_DATA_TYPE_FLOAT32                                      ? 4
                                 : type == EARMARK_DATA_TYPE_INT16 || type == EARMARK_DATA_TYPE_FLOAT16 ? 2
                                                                                                        : 1;
    if (tensor->count % value_bytes) return PROTOCOL_STATUS_WRONG_LENGTH;
    tensor->count /= value_bytes;
    for (uint32_t i = 0; type == EARMARK_DATA_TYPE_FLOAT16 && i < tensor->count; i++)
        if ((((const uint16_t *)tensor->values)[i] & HALF_EXPONENT) == HALF_EXPONENT)
            return PROTOCOL_STATUS_NOT_FINITE;
    if (type != EARMARK_DATA_TYPE_FLOAT32) return PROTOCOL_STATUS_OK;

    const float *values = tensor->values;
    for (uint32_t i = 0; i < tensor->count; i++)
        if (!(values[i] >= -FLT_MAX && values[i] <= FLT_MAX)) return PROTOCOL_STATUS_NOT_FINITE;
    return PROTOCOL_STATUS_OK;
}

/* A half's bits, moved to a float's places, are its value over 2^112: the difference of the two biases. */
float program_widen_half(uint16_t half) {
    const uint32_t bits = (uint32_t)(half & HALF_SIGN) << 16 | (uint32_t)(half & (HALF_SIGN - 1)) << 13;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value * 0x1p112f;
}

protocol_status program_check_part(const program_tensor *part, uint32_t rows, uint32_t columns,
                                   uint32_t received) {
    if (part->shape.rows != rows || part->shape.columns != columns) return PROTOCOL_STATUS_WRONG_SHAPE;
    if (part->shape.offset != 0 && part->shape.offset != received) return PROTOCOL_STATUS_OUT_OF_RANGE;
    if (part->count > rows * columns - part->shape.offset) return PROTOCOL_STATUS_WRONG_LENGTH;
    return PROTOCOL_STATUS_OK;
}
