#include "link.h"

#include <string.h>

#include "board.h"
#include "framing.h"
#include "store.h"
#include "store_commands.h"

typedef struct {
    uint32_t bytes;
    uint8_t wire[PROTOCOL_WIRE_BYTES(PROTOCOL_MAX_REPLY)];
} kept_reply;

static const program *running;
static framing_decoder decoder;
static program_reply reply;
static kept_reply kept[PROTOCOL_WINDOW]; /* the latest replies, by sequence number */
static bool in_session;
static uint16_t expected_sequence;
static uint32_t baud, wanted_baud, last_packet_ms;

void link_init(const program *served) {
    memset(&decoder, 0, sizeof decoder);
    in_session = false;
    baud = wanted_baud = PROTOCOL_BASE_BAUD;
    running = served;
    board_init();
    store_init(running->keep_up);
    if (running->init) running->init();
}

static protocol_status identify(void) {
    protocol_identity identity = {.program = (uint8_t)running->kind, .max_payload = PROTOCOL_MAX_PAYLOAD};
    board_identify(&identity);
    memcpy(identity.model_id, running->model_id, sizeof identity.model_id);
    program_write(&reply, PROTOCOL_MESSAGE_IDENTITY, &identity, sizeof identity);
    return PROTOCOL_STATUS_OK;
}

static protocol_status choose_baud(const program_request *request) {
    static const uint32_t allowed[] = PROTOCOL_BAUDS;
    uint32_t asked;
    if (!program_read(request, &asked, sizeof asked)) return PROTOCOL_STATUS_WRONG_LENGTH;
    for (uint32_t i = 0; i < sizeof allowed / sizeof *allowed; i++)
        if (allowed[i] == asked) wanted_baud = asked;
    return wanted_baud == asked ? PROTOCOL_STATUS_OK : PROTOCOL_STATUS_OUT_OF_RANGE;
}

static protocol_status check_image(void) {
    protocol_image_check check;
    const uint8_t *image = board_image(&check.bytes);
    check.crc = framing_crc(0, image, check.bytes);
    program_write(&reply, PROTOCOL_MESSAGE_DATA, &check, sizeof check);
    return PROTOCOL_STATUS_OK;
}

static protocol_status handle(const program_request *request) {
    switch (request->message) {
    case PROTOCOL_MESSAGE_HELLO:
        store_abandon(); /* what an earlier host left unfinished */
        return identify();
    case PROTOCOL_MESSAGE_ECHO:
        return program_write_chunk(&reply, request->payload, request->bytes, 0);
    case PROTOCOL_MESSAGE_SET_BAUD:
        return choose_baud(request);
    case PROTOCOL_MESSAGE_CHECK_IMAGE:
        return check_image();
    case PROTOCOL_MESSAGE_READ_STORE:
        return store_command_read(request, &reply);
    case PROTOCOL_MESSAGE_WRITE_STORE:
        return store_command_write(request);
    case PROTOCOL_MESSAGE_JOIN_WRITES:
        return store_command_join(request);
    default:
        return running->handle(request, &reply);
    }
}

static uint32_t encode_error(uint16_t sequence, protocol_status status, uint8_t *wire) {
    const uint8_t code = (uint8_t)status;
    return framing_encode((protocol_header){PROTOCOL_VERSION, PROTOCOL_MESSAGE_ERROR, sequence}, &code, 1,
                          wire);
}

/* Turns a packet away unread. This uses up no sequence number. */
static void refuse(uint16_t sequence, protocol_status status) {
    static uint8_t wire[PROTOCOL_WIRE_BYTES(1)];
    board_flush();
    board_send(wire, encode_error(sequence, status, wire));
}

static void answer(const framing_packet *packet, uint32_t payload_bytes) {
    const program_request request = {packet->header.message, packet->payload.bytes, payload_bytes};
    reply.message = PROTOCOL_MESSAGE_ACK;
    reply.bytes = 0;
    const protocol_status status = handle(&request);

    const protocol_header header = {PROTOCOL_VERSION, reply.message, packet->header.sequence};
    kept_reply *slot = &kept[header.sequence % PROTOCOL_WINDOW];
    board_flush();
    slot->bytes = status == PROTOCOL_STATUS_OK
                      ? framing_encode(header, reply.payload, reply.bytes, slot->wire)
                      : encode_error(header.sequence, status, slot->wire);
    board_send(slot->wire, slot->bytes);
    expected_sequence++;
}

static void receive(const framing_packet *packet, uint32_t payload_bytes) {
    const protocol_header *header = &packet->header;
    if (header->version == PROTOCOL_VERSION && header->message == PROTOCOL_MESSAGE_HELLO) {
        in_session = true;
        expected_sequence = header->sequence;
        for (int i = 0; i < PROTOCOL_WINDOW; i++) kept[i].bytes = 0;
    }
    const uint16_t age = (uint16_t)(expected_sequence - header->sequence);
    const kept_reply *slot = &kept[header->sequence % PROTOCOL_WINDOW];
    if (header->version != PROTOCOL_VERSION)
        refuse(header->sequence, PROTOCOL_STATUS_WRONG_VERSION);
    else if (!in_session)
        refuse(header->sequence, PROTOCOL_STATUS_NO_SESSION);
    else if (age == 0)
        answer(packet, payload_bytes);
    else if (age <= PROTOCOL_WINDOW && slot->bytes)
        board_send(slot->wire, slot->bytes); /* its reply was lost: never apply a request twice */
    else
        refuse(header->sequence, PROTOCOL_STATUS_OUT_OF_ORDER);
}

static uint32_t until_fallback_ms(void) {
    if (baud == PROTOCOL_BASE_BAUD) return PROGRAM_NO_DEADLINE;
    return program_left_ms(last_packet_ms, PROTOCOL_BAUD_FALLBACK_MS + 1);
}

static void settle_baud(void) {
    if (!until_fallback_ms()) wanted_baud = PROTOCOL_BASE_BAUD;
    if (baud == wanted_baud) return;
    baud = wanted_baud;
    board_flush();
    board_set_baud(baud);
}

void link_poll(void) {
    for (;;) {
        board_feed_watchdog();
        if (running->keep_up) running->keep_up();
        if (running->poll) running->poll();
        settle_baud();
        uint32_t count;
        const uint8_t *bytes = board_receive(&count);
        if (!count) break;
        board_consume(framing_decode(&decoder, bytes, count));
        if (!decoder.ended) continue;
        if (decoder.status == PROTOCOL_STATUS_OK) {
            receive(&decoder.packet, decoder.payload_bytes);
            last_packet_ms = board_milliseconds();
        } else {
            refuse(expected_sequence, decoder.status);
        }
    }
    board_sleep(
        program_sooner(until_fallback_ms(), running->idle_ms ? running->idle_ms() : PROGRAM_NO_DEADLINE));
}
