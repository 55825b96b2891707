#include "store_commands.h"

#include <string.h>

#include "store.h"

protocol_status store_command_read(const program_request *request, program_reply *reply) {
    protocol_range range;
    if (!program_read(request, &range, sizeof range)) return PROTOCOL_STATUS_WRONG_LENGTH;
    const uint32_t left = store_size(range.index) - range.offset;
    reply->message = PROTOCOL_MESSAGE_DATA;
    reply->bytes = left < PROTOCOL_CHUNK_BYTES ? left : PROTOCOL_CHUNK_BYTES;
    return store_read(range.index, range.offset, reply->payload, reply->bytes);
}

protocol_status store_command_write(const program_request *request) {
    protocol_store_part part;
    if (request->bytes < sizeof part) return PROTOCOL_STATUS_WRONG_LENGTH;
    memcpy(&part, request->payload, sizeof part);
    return store_put_part(part, request->payload + sizeof part, request->bytes - sizeof part);
}

protocol_status store_command_join(const program_request *request) {
    uint32_t keys;
    return program_read(request, &keys, sizeof keys) ? store_join(keys) : PROTOCOL_STATUS_WRONG_LENGTH;
}
