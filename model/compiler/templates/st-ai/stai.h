/* The types of ST Edge AI's C API, as far as an application uses them. Written for Earmark. */
#ifndef STAI_H
#define STAI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint8_t stai_network;
typedef uint8_t *stai_ptr;
typedef uint32_t stai_size;
typedef int32_t stai_format;

#define STAI_ALIGNED(bytes) __attribute__((aligned(bytes)))
#define STAI_NETWORK_CONTEXT_DECLARE(name, bytes) STAI_ALIGNED(8) stai_network name[bytes];

#define STAI_FORMAT_FLOAT32 1
#define STAI_FORMAT_S8 2
#define STAI_FORMAT_U8 3
#define STAI_FORMAT_S16 4

/* The tensor lies in the activations, unless the application sets another address. */
#define STAI_FLAG_PREALLOCATED 1

typedef enum { STAI_MODE_SYNC = 1 } stai_run_mode;

typedef enum {
    STAI_SUCCESS,
    STAI_RUNNING_NO_WFE,                        /* a stream has not been fed a whole window yet */
    STAI_ERROR_NETWORK_INVALID_CONTEXT_HANDLE,  /* missing, misaligned or not initialised */
    STAI_ERROR_NETWORK_INVALID_API_ARGUMENTS,   /* an array is missing, or its count is wrong */
    STAI_ERROR_NETWORK_INVALID_ACTIVATIONS_PTR, /* missing, misaligned or not set */
    STAI_ERROR_NETWORK_INVALID_IN_PTR,          /* an input is missing */
    STAI_ERROR_NETWORK_INVALID_OUT_PTR          /* an output is missing */
} stai_return_code;

/* There is no runtime to start. */
static inline stai_return_code stai_runtime_init(void) { return STAI_SUCCESS; }
static inline stai_return_code stai_runtime_deinit(void) { return STAI_SUCCESS; }

#endif
