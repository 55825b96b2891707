/* Feeds the listening program whatever a fuzzer or a test makes up. Build it with the sanitizers.
 *
 * An input is a run of operations: a kind, a message, a two-byte length, and that many bytes. Most kinds
 * wrap the bytes in a valid packet, since no fuzzer would guess a CRC and get past the framing. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "framing.h"
#include "pc.h"

enum { RAW, WAIT, REPEAT, KINDS = 8, OPERATION_HEAD = 4 };

static framing_decoder replies;
static uint8_t output[1 << 20];

/* Returns how many replies came. Every one must be well formed. */
static uint32_t exchange(uint32_t elapsed_ms, const uint8_t *input, uint32_t count) {
    const uint32_t length = pc_exchange(elapsed_ms, input, count, output, sizeof output);
    uint32_t packets = 0;
    for (uint32_t read = 0; read < length; packets += replies.ended) {
        read += framing_decode(&replies, output + read, length - read);
        if (replies.ended &&
            (replies.status != PROTOCOL_STATUS_OK || replies.payload_bytes > PROTOCOL_MAX_REPLY))
            abort();
    }
    return packets;
}

/* Every valid packet must get exactly one reply. */
static void ask(uint8_t message, uint16_t sequence, const uint8_t *payload, uint32_t bytes) {
    static uint8_t wire[PROTOCOL_MAX_WIRE_BYTES];
    exchange(0, (const uint8_t *)"", 1);
    const protocol_header header = {PROTOCOL_VERSION, message, sequence};
    if (exchange(0, wire, framing_encode(header, payload, bytes, wire)) != 1) abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint16_t sequence = 0xFFFE;
    pc_reset(NULL);
    ask(PROTOCOL_MESSAGE_HELLO, sequence, data, 0);
    while (size >= OPERATION_HEAD) {
        const uint8_t kind = data[0] % KINDS, message = data[1];
        uint32_t bytes = (data[2] | data[3] << 8) % (PROTOCOL_MAX_PAYLOAD + 1);
        data += OPERATION_HEAD;
        size -= OPERATION_HEAD;
        if (bytes > size) bytes = (uint32_t)size;
        if (kind == RAW || kind == WAIT)
            exchange(kind == WAIT ? 100u * message : 0, data, bytes);
        else
            ask(message, kind == REPEAT ? sequence : ++sequence, data, bytes);
        data += bytes;
        size -= bytes;
    }
    ask(PROTOCOL_MESSAGE_HELLO, 0, data, 0);
    if (replies.packet.header.message != PROTOCOL_MESSAGE_IDENTITY) abort();
    return 0;
}

#ifndef WITH_LIBFUZZER
/* Runs one input, from standard input. */
int main(void) {
    static uint8_t input[1 << 20];
    return LLVMFuzzerTestOneInput(input, fread(input, 1, sizeof input, stdin));
}
#endif
