/* The types of X-CUBE-AI's legacy API, as far as an application uses them. Written for Earmark. */
#ifndef AI_PLATFORM_H
#define AI_PLATFORM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef void *ai_handle;
typedef bool ai_bool;
typedef float ai_float;
typedef int8_t ai_i8;
typedef uint8_t ai_u8;
typedef int16_t ai_i16;
typedef uint16_t ai_u16;
typedef int32_t ai_i32;
typedef uint32_t ai_u32;
typedef uint32_t ai_size;

#define AI_HANDLE_PTR(pointer) ((ai_handle)(pointer))
#define AI_HANDLE_NULL AI_HANDLE_PTR(NULL)
#define AI_ALIGNED(bytes) __attribute__((aligned(bytes)))

typedef enum {
    AI_ERROR_NONE = 0x00,
    AI_ERROR_INVALID_HANDLE = 0x10, /* not the handle of a created network */
    AI_ERROR_INVALID_STATE = 0x11,  /* created, but not initialised */
    AI_ERROR_INVALID_INPUT = 0x12,  /* an input or its data is missing */
    AI_ERROR_INVALID_OUTPUT = 0x13, /* an output or its data is missing */
    AI_ERROR_INVALID_PARAM = 0x14,  /* for the application's own use */
    AI_ERROR_INIT_FAILED = 0x30     /* the activations are missing or misaligned */
} ai_error_type;

typedef enum {
    AI_ERROR_CODE_NONE = 0x00,
    AI_ERROR_CODE_NETWORK = 0x10,
    AI_ERROR_CODE_NETWORK_ACTIVATIONS = 0x13,
    AI_ERROR_CODE_INVALID_PTR = 0x17,
    AI_ERROR_CODE_INVALID_SIZE = 0x18,
    AI_ERROR_CODE_INVALID_FORMAT = 0x19,
    AI_ERROR_CODE_OUT_OF_RANGE = 0x20,
    AI_ERROR_CODE_INVALID_BATCH = 0x21
} ai_error_code;

typedef struct {
    unsigned type : 8;
    unsigned code : 24;
} ai_error;

typedef int32_t ai_buffer_format;

#define AI_BUFFER_FMT_TYPE_NONE 0
#define AI_BUFFER_FMT_TYPE_FLOAT 1
#define AI_BUFFER_FMT_TYPE_Q 2
#define AI_BUFFER_FMT_GET_SIGN(format) (((format) >> 23) & 1)
#define AI_BUFFER_FMT_GET_TYPE(format) (((format) >> 17) & 15)
#define AI_BUFFER_FMT_GET_BITS(format) (((format) >> 7) & 127)
#define AI_BUFFER_FORMAT_OF(type, sign, bits) ((sign) << 23 | (type) << 17 | (bits) << 7 | 64)
#define AI_BUFFER_FORMAT_FLOAT AI_BUFFER_FORMAT_OF(AI_BUFFER_FMT_TYPE_FLOAT, 1, 32)
#define AI_BUFFER_FORMAT_S8 AI_BUFFER_FORMAT_OF(AI_BUFFER_FMT_TYPE_Q, 1, 8)
#define AI_BUFFER_FORMAT_S16 AI_BUFFER_FORMAT_OF(AI_BUFFER_FMT_TYPE_Q, 1, 16)
#define AI_BUFFER_FORMAT_U8 AI_BUFFER_FORMAT_OF(AI_BUFFER_FMT_TYPE_Q, 0, 8)

/* A real value is scale * (stored - zero_point). */
typedef struct {
    ai_float scale;
    ai_i32 zero_point;
} ai_buffer_meta_info;

enum { AI_SHAPE_BATCH, AI_SHAPE_CHANNEL, AI_SHAPE_WIDTH, AI_SHAPE_HEIGHT };

typedef struct {
    ai_u32 size;
    ai_u32 data[4];
} ai_buffer_shape;

typedef struct {
    ai_buffer_format format;
    ai_handle data;
    const ai_buffer_meta_info *meta_info; /* NULL for floats */
    ai_size size;                         /* in elements */
    ai_buffer_shape shape;
    ai_u16 n_batches; /* how many tensors lie one after another at `data` */
} ai_buffer;

/* What ai_NAME_init takes. Only the activations' `data` is read, since the weights are built in. */
typedef struct {
    ai_buffer params, activations;
} ai_network_params;

/* clang-format off */
#define AI_BUFFER_AT(address) {AI_BUFFER_FORMAT_U8, AI_HANDLE_PTR(address), NULL, 1, {0, {0}}, 1}
#define AI_NETWORK_PARAMS_INIT(weights, activations) {weights, activations}
/* clang-format on */

/* X-CUBE-AI 7 has an array of buffers in each place. Here each array holds one. */
#define map_weights params
#define map_activations activations
#define AI_BUFFER_ARRAY_ITEM_SET_ADDRESS(array, index, address) ((array)[index].data = AI_HANDLE_PTR(address))

#define AI_BUFFER_FORMAT(buffer) ((buffer)->format)
#define AI_BUFFER_DATA(buffer, type) ((type *)(buffer)->data)
#define AI_BUFFER_SIZE(buffer) ((buffer)->size)
#define AI_BUFFER_BYTE_SIZE(count, format) ((count) * AI_BUFFER_FMT_GET_BITS(format) / 8)
#define AI_BUFFER_SHAPE_ELEM(buffer, axis) ((buffer)->shape.data[axis])
#define AI_BUFFER_META_INFO(buffer) ((buffer)->meta_info)
#define AI_BUFFER_META_INFO_INTQ(meta) (meta)
#define AI_BUFFER_META_INFO_INTQ_GET_SCALE(meta, index) ((meta) ? (meta)->scale : 0.0F)
#define AI_BUFFER_META_INFO_INTQ_GET_ZEROPOINT(meta, index) ((meta) ? (meta)->zero_point : 0)

typedef struct {
    const char *model_name;
    ai_u32 n_macc;
    ai_u16 n_inputs, n_outputs;
    ai_buffer *inputs, *outputs;
} ai_network_report;

#endif
