/* Packets as bytes on the wire: a header, a payload and a CRC-32, COBS-encoded between zeros. */
#ifndef FRAMING_H
#define FRAMING_H

#include <stdbool.h>
#include <stdint.h>

#include "protocol.h"

typedef union {
    struct {
        protocol_header header;
        union {
            uint8_t bytes[PROTOCOL_MAX_PAYLOAD];
            float floats[PROTOCOL_MAX_PAYLOAD / sizeof(float)];
        } payload;
    };
    uint8_t raw[sizeof(protocol_header) + PROTOCOL_MAX_PAYLOAD + PROTOCOL_CRC_BYTES];
} framing_packet;

/* Starts zeroed. */
typedef struct {
    framing_packet packet;
    uint32_t payload_bytes;
    protocol_status status; /* of the packet that has just ended */
    uint32_t decoded;
    uint8_t block_left; /* bytes until the next COBS code */
    bool begun, zero_due, overflowed, ended;
} framing_decoder;

/* Reads bytes up to the end of a packet, and returns how many. If `ended` is then set, `status` says
 * whether `packet` and `payload_bytes` are valid; they last until the next call. */
uint32_t framing_decode(framing_decoder *decoder, const uint8_t *bytes, uint32_t count);

/* Returns the length of `wire`, which must hold PROTOCOL_WIRE_BYTES(payload_bytes). */
uint32_t framing_encode(protocol_header header, const uint8_t *payload, uint32_t payload_bytes,
                        uint8_t *wire);

/* The CRC-32 of zlib and Ethernet. Start from 0, or go on from an earlier result. */
uint32_t framing_crc(uint32_t crc, const uint8_t *bytes, uint32_t count);

#endif
