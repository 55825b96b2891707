#include <string.h>

#include "check.h"
#include "framing.h"

#define TEST_FILE "framing_tests.c"

/* ECHO number 0x0100 with the payload 11 00 22, as Python's cobs and zlib encode it. */
static const uint8_t known_wire[] = {0x00, 0x03, 0x01, 0x02, 0x03, 0x01, 0x11,
                                     0x06, 0x22, 0x07, 0x9A, 0xEB, 0x06, 0x00};
static const uint8_t known_payload[] = {0x11, 0x00, 0x22};
static const protocol_header known_header = {.version = 1, .message = 2, .sequence = 0x0100};

static framing_decoder decoder;

static bool holds_known_packet(void) {
    return decoder.ended && decoder.status == PROTOCOL_STATUS_OK &&
           decoder.packet.header.sequence == 0x0100 && decoder.payload_bytes == sizeof known_payload &&
           !memcmp(decoder.packet.payload.bytes, known_payload, sizeof known_payload);
}

static void feed(const uint8_t *bytes, uint32_t count) {
    for (uint32_t read = 0; read < count;) read += framing_decode(&decoder, bytes + read, count - read);
}

static void crc_matches_the_standard_check_value(void) {
    CHECK(framing_crc(0, (const uint8_t *)"123456789", 9) == 0xCBF43926u);
}

static void a_packet_encodes_to_the_known_bytes(void) {
    uint8_t wire[PROTOCOL_WIRE_BYTES(sizeof known_payload)];
    CHECK(framing_encode(known_header, known_payload, sizeof known_payload, wire) == sizeof known_wire);
    CHECK(!memcmp(wire, known_wire, sizeof known_wire));
}

static void a_packet_decodes_byte_by_byte(void) {
    for (uint32_t i = 0; i < sizeof known_wire; i++) feed(&known_wire[i], 1);
    CHECK(holds_known_packet());
}

static void no_flipped_bit_goes_unnoticed(void) {
    for (uint32_t bit = 8; bit < 8 * (sizeof known_wire - 1); bit++) {
        uint8_t wire[sizeof known_wire];
        memcpy(wire, known_wire, sizeof wire);
        wire[bit / 8] ^= (uint8_t)(1 << bit % 8);
        feed(wire, sizeof wire);
        CHECK(!decoder.ended || decoder.status == PROTOCOL_STATUS_DAMAGED);
    }
}

static void an_oversized_packet_is_refused_and_the_next_is_read(void) {
    const uint8_t filler = 0x55, end = 0;
    for (int i = 0; i < 2 * PROTOCOL_MAX_PAYLOAD; i++) feed(&filler, 1);
    feed(&end, 1);
    CHECK(decoder.ended && decoder.status == PROTOCOL_STATUS_TOO_LONG);
    feed(known_wire, sizeof known_wire);
    CHECK(holds_known_packet());
}

static void runs_around_the_longest_block_survive(void) {
    uint8_t payload[260], wire[PROTOCOL_WIRE_BYTES(sizeof payload)];
    memset(payload, 0xA5, sizeof payload);
    for (uint32_t bytes = 244; bytes <= sizeof payload; bytes++) {
        feed(wire, framing_encode(known_header, payload, bytes, wire));
        CHECK(decoder.status == PROTOCOL_STATUS_OK && decoder.payload_bytes == bytes);
        CHECK(!memcmp(decoder.packet.payload.bytes, payload, bytes));
    }
}

const test_case framing_tests[] = {
    TEST(crc_matches_the_standard_check_value),
    TEST(a_packet_encodes_to_the_known_bytes),
    TEST(a_packet_decodes_byte_by_byte),
    TEST(no_flipped_bit_goes_unnoticed),
    TEST(an_oversized_packet_is_refused_and_the_next_is_read),
    TEST(runs_around_the_longest_block_survive),
    {0},
};
