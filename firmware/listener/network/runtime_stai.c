/* runtime.h on X-CUBE-AI's `stai_*` API. */
#include <stddef.h>

#include "runtime.h"

#if STAI_NETWORK_IN_NUM != 1 || STAI_NETWORK_OUT_NUM > 2
#error "The network must have one input, and one or two outputs."
#endif
#if STAI_NETWORK_ACTIVATIONS_NUM != 1
#error "Generate the network with one memory pool for its activations."
#endif

/* Tensors are described from macros, since ST leaves stai_network_get_info out unless it is asked for.
 * A float tensor has no scale. */
#ifndef STAI_NETWORK_IN_1_SCALE
#define STAI_NETWORK_IN_1_SCALE 0
#define STAI_NETWORK_IN_1_ZERO_POINT 0
#endif
#ifndef STAI_NETWORK_OUT_1_SCALE
#define STAI_NETWORK_OUT_1_SCALE 0
#define STAI_NETWORK_OUT_1_ZERO_POINT 0
#endif
#ifndef STAI_NETWORK_OUT_2_SCALE
#define STAI_NETWORK_OUT_2_SCALE 0
#define STAI_NETWORK_OUT_2_ZERO_POINT 0
#endif
#define DESCRIBE(port, address, tensor)                                                                      \
    describe(STAI_NETWORK_##port##_FORMAT,                                                                   \
             (earmark_tensor){.data = (address),                                                             \
                              .bytes = STAI_NETWORK_##port##_SIZE_BYTES,                                     \
                              .scale = STAI_NETWORK_##port##_SCALE,                                          \
                              .zero_point = STAI_NETWORK_##port##_ZERO_POINT},                               \
             tensor)

static _Alignas(8) stai_network network[STAI_NETWORK_CONTEXT_SIZE];
static _Alignas(8) uint8_t activations[STAI_NETWORK_ACTIVATIONS_SIZE_BYTES];

static bool describe(stai_format format, earmark_tensor found, earmark_tensor *tensor) {
    *tensor = found;
    if (format == STAI_FORMAT_FLOAT32) {
        tensor->type = EARMARK_DATA_TYPE_FLOAT32;
        return true;
    }
    tensor->type = format == STAI_FORMAT_S8 ? EARMARK_DATA_TYPE_INT8 : EARMARK_DATA_TYPE_UINT8;
    return (format == STAI_FORMAT_S8 || format == STAI_FORMAT_U8) && tensor->scale > 0;
}

/* ST's generator can leave the tensors for the application to allocate. */
static stai_return_code place_input(stai_ptr *input) {
    stai_size count = STAI_NETWORK_IN_NUM;
#if STAI_NETWORK_IN_1_FLAGS & STAI_FLAG_PREALLOCATED
    return stai_network_get_inputs(network, input, &count);
#else
    static _Alignas(8) uint8_t data[STAI_NETWORK_IN_1_SIZE_BYTES];
    *input = data;
    return stai_network_set_inputs(network, input, count);
#endif
}

static stai_return_code place_outputs(stai_ptr outputs[STAI_NETWORK_OUT_NUM]) {
    stai_size count = STAI_NETWORK_OUT_NUM;
#if STAI_NETWORK_OUT_1_FLAGS & STAI_FLAG_PREALLOCATED
    return stai_network_get_outputs(network, outputs, &count);
#else
    static _Alignas(8) uint8_t first[STAI_NETWORK_OUT_1_SIZE_BYTES];
    outputs[0] = first;
#if STAI_NETWORK_OUT_NUM == 2
    static _Alignas(8) uint8_t second[STAI_NETWORK_OUT_2_SIZE_BYTES];
    outputs[1] = second;
#endif
    return stai_network_set_outputs(network, outputs, count);
#endif
}

bool earmark_runtime_init(earmark_tensors *tensors) {
    const stai_ptr pools[] = {activations};
    stai_ptr input = NULL, outputs[STAI_NETWORK_OUT_NUM] = {NULL};
    if (stai_runtime_init() != STAI_SUCCESS || stai_network_init(network) != STAI_SUCCESS ||
        stai_network_set_activations(network, pools, STAI_NETWORK_ACTIVATIONS_NUM) != STAI_SUCCESS ||
        place_input(&input) != STAI_SUCCESS || place_outputs(outputs) != STAI_SUCCESS)
        return false;
#if STAI_NETWORK_OUT_NUM == 2
    if (!DESCRIBE(OUT_2, outputs[1], &tensors->outputs[1])) return false;
#endif
    return DESCRIBE(OUT_1, outputs[0], &tensors->outputs[0]) && DESCRIBE(IN_1, input, &tensors->input);
}

bool earmark_runtime_run(void) { return stai_network_run(network, STAI_MODE_SYNC) == STAI_SUCCESS; }
