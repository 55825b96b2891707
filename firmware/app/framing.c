#include "framing.h"

#include <string.h>

enum { LONGEST_BLOCK = 0xFF }; /* the COBS code of 254 bytes with no zero after them */

#define CRC_BIT(c) (((c) >> 1) ^ (((c) & 1u) * 0xEDB88320u))
#define CRC_NIBBLE(c) CRC_BIT(CRC_BIT(CRC_BIT(CRC_BIT(c))))
#define CRC_FOUR(c) CRC_NIBBLE(c), CRC_NIBBLE((c) + 1), CRC_NIBBLE((c) + 2), CRC_NIBBLE((c) + 3)

uint32_t framing_crc(uint32_t crc, const uint8_t *bytes, uint32_t count) {
    /* A table of nibbles stays in the flash's 256-byte data cache, as one of bytes would not. */
    static const uint32_t table[16] = {CRC_FOUR(0u), CRC_FOUR(4u), CRC_FOUR(8u), CRC_FOUR(12u)};
    crc = ~crc;
    for (uint32_t i = 0; i < count; i++) {
        crc ^= bytes[i];
        crc = (crc >> 4) ^ table[crc & 15];
        crc = (crc >> 4) ^ table[crc & 15];
    }
    return ~crc;
}

static protocol_status check_packet(framing_decoder *decoder) {
    if (decoder->overflowed) return PROTOCOL_STATUS_TOO_LONG;
    if (decoder->block_left || decoder->decoded < sizeof(protocol_header) + PROTOCOL_CRC_BYTES)
        return PROTOCOL_STATUS_DAMAGED;
    const uint32_t body_bytes = decoder->decoded - PROTOCOL_CRC_BYTES;
    uint32_t crc;
    memcpy(&crc, decoder->packet.raw + body_bytes, sizeof crc);
    decoder->payload_bytes = body_bytes - sizeof(protocol_header);
    return crc == framing_crc(0, decoder->packet.raw, body_bytes) ? PROTOCOL_STATUS_OK
                                                                  : PROTOCOL_STATUS_DAMAGED;
}

static void append(framing_decoder *decoder, uint8_t byte) {
    if (decoder->decoded < sizeof decoder->packet.raw)
        decoder->packet.raw[decoder->decoded++] = byte;
    else
        decoder->overflowed = true;
}

uint32_t framing_decode(framing_decoder *decoder, const uint8_t *bytes, uint32_t count) {
    if (decoder->ended) {
        decoder->decoded = decoder->block_left = 0;
        decoder->begun = decoder->zero_due = decoder->overflowed = decoder->ended = false;
    }
    for (uint32_t i = 0; i < count; i++) {
        const uint8_t byte = bytes[i];
        if (byte == 0) {
            if (!decoder->begun) continue;
            decoder->status = check_packet(decoder);
            decoder->ended = true;
            return i + 1;
        }
        if (decoder->block_left) {
            append(decoder, byte);
            decoder->block_left--;
        } else {
            if (decoder->zero_due) append(decoder, 0);
            decoder->begun = true;
            decoder->zero_due = byte != LONGEST_BLOCK;
            decoder->block_left = byte - 1;
        }
    }
    return count;
}

typedef struct {
    uint8_t *code, *next; /* the open block's first byte, and the byte after its last */
} cobs_writer;

static void close_block(cobs_writer *writer) {
    *writer->code = (uint8_t)(writer->next - writer->code);
    writer->code = writer->next++;
}

static void write_encoded(cobs_writer *writer, const void *data, uint32_t count) {
    const uint8_t *bytes = data;
    for (uint32_t i = 0; i < count; i++) {
        if (writer->next - writer->code == LONGEST_BLOCK) close_block(writer);
        if (bytes[i])
            *writer->next++ = bytes[i];
        else
            close_block(writer);
    }
}

uint32_t framing_encode(protocol_header header, const uint8_t *payload, uint32_t payload_bytes,
                        uint8_t *wire) {
    uint32_t crc = framing_crc(0, (const uint8_t *)&header, sizeof header);
    crc = framing_crc(crc, payload, payload_bytes);
    cobs_writer writer = {.code = wire + 1, .next = wire + 2};
    wire[0] = 0;
    write_encoded(&writer, &header, sizeof header);
    write_encoded(&writer, payload, payload_bytes);
    write_encoded(&writer, &crc, sizeof crc);
    close_block(&writer);
    *writer.code = 0;
    return (uint32_t)(writer.next - wire);
}
