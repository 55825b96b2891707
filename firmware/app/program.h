/* What a firmware image does with requests, once the link has delivered each exactly once. */
#ifndef PROGRAM_H
#define PROGRAM_H

#include <stdbool.h>
#include <stdint.h>

#include "protocol.h"

typedef struct {
    uint8_t message;
    const uint8_t *payload; /* aligned for floats */
    uint32_t bytes;
} program_request;

/* Starts as an empty ACK. */
typedef struct {
    uint8_t message;
    uint32_t bytes;
    uint8_t payload[PROTOCOL_MAX_REPLY];
} program_reply;

typedef struct {
    protocol_program kind;
    const uint8_t *model_id; /* 8 bytes */
    void (*init)(void);      /* may be NULL */
    /* May be NULL. Called between requests, and between the store's writes, so it must not use the store. */
    void (*keep_up)(void);
    void (*poll)(void); /* may be NULL; called between requests only */
    /* May be NULL. How soon those two must be called again, if no request or sound comes first. */
    uint32_t (*idle_ms)(void);
    /* Any status but OK replaces the reply with an ERROR, and must leave the program as it was. */
    protocol_status (*handle)(const program_request *request, program_reply *reply);
} program;

#define PROGRAM_NO_DEADLINE UINT32_MAX

/* What is left of a wait of `wait_ms` that began at `since_ms` on the board's clock. */
uint32_t program_left_ms(uint32_t since_ms, uint32_t wait_ms);

static inline uint32_t program_sooner(uint32_t a_ms, uint32_t b_ms) { return a_ms < b_ms ? a_ms : b_ms; }

/* Copies a payload that must be exactly `bytes` long. */
bool program_read(const program_request *request, void *into, uint32_t bytes);

/* Sets the reply's message, and adds to its payload. */
void program_write(program_reply *reply, protocol_message message, const void *data, uint32_t bytes);

/* Replies with up to PROTOCOL_CHUNK_BYTES of `data`, from `offset`; with none at its end. */
protocol_status program_write_chunk(program_reply *reply, const void *data, uint32_t bytes, uint32_t offset);

/* A protocol_tensor and the values after it. */
typedef struct {
    protocol_tensor shape;
    const void *values;
    uint32_t count;
} program_tensor;

/* Reads a tensor payload. Refuses another type than `type`, and floats that are not finite. */
protocol_status program_read_tensor(const program_request *request, earmark_data_type type,
                                    program_tensor *tensor);

/* The value of a finite half-precision float. */
float program_widen_half(uint16_t half);

/* Checks that a part of a rows x columns tensor is its first, or follows the `received` values. */
protocol_status program_check_part(const program_tensor *part, uint32_t rows, uint32_t columns,
                                   uint32_t received);

#endif
