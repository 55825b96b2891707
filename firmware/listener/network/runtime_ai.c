/* runtime.h on X-CUBE-AI's `ai_*` API. */
#include <stddef.h>

#include "network_data.h"
#include "runtime.h"

#if defined(AI_NETWORK_DATA_ACTIVATIONS_COUNT) && AI_NETWORK_DATA_ACTIVATIONS_COUNT > 1
#error "Generate the network with one memory pool for its activations."
#endif

static _Alignas(8) ai_u8 activations[AI_NETWORK_DATA_ACTIVATIONS_SIZE];
static ai_handle network = AI_HANDLE_NULL;
static ai_buffer *input, *outputs;

/* ST's generator can leave the tensors for the application to allocate. */
#ifndef AI_NETWORK_INPUTS_IN_ACTIVATIONS
static _Alignas(8) ai_u8 input_data[AI_NETWORK_IN_1_SIZE_BYTES];
#endif
#ifndef AI_NETWORK_OUTPUTS_IN_ACTIVATIONS
#if AI_NETWORK_OUT_NUM == 1
static _Alignas(8) ai_u8 output_data[1][AI_NETWORK_OUT_1_SIZE_BYTES];
#elif AI_NETWORK_OUT_NUM == 2
static _Alignas(8) ai_u8
    output_data[2][(AI_NETWORK_OUT_1_SIZE_BYTES + AI_NETWORK_OUT_2_SIZE_BYTES) / 8 * 8 + 8];
#else
#error "Generate a network that has more than two outputs with --allocate-outputs."
#endif
#endif

static bool describe(const ai_buffer *buffer, earmark_tensor *tensor) {
    const ai_buffer_format format = AI_BUFFER_FORMAT(buffer);
    *tensor = (earmark_tensor){.data = buffer->data, .bytes = buffer->size};
    if (AI_BUFFER_FMT_GET_TYPE(format) == AI_BUFFER_FMT_TYPE_FLOAT) {
        tensor->type = EARMARK_DATA_TYPE_FLOAT32;
        tensor->bytes *= sizeof(float);
        return true;
    }
    if (AI_BUFFER_FMT_GET_BITS(format) != 8 || !AI_BUFFER_META_INFO(buffer)) return false;
    tensor->type = AI_BUFFER_FMT_GET_SIGN(format) ? EARMARK_DATA_TYPE_INT8 : EARMARK_DATA_TYPE_UINT8;
    tensor->scale = AI_BUFFER_META_INFO_INTQ_GET_SCALE(AI_BUFFER_META_INFO(buffer), 0);
    tensor->zero_point = (int32_t)AI_BUFFER_META_INFO_INTQ_GET_ZEROPOINT(AI_BUFFER_META_INFO(buffer), 0);
    return tensor->scale > 0;
}

bool earmark_runtime_init(earmark_tensors *tensors) {
    const ai_handle pools[] = {activations};
    if (network != AI_HANDLE_NULL) network = ai_network_destroy(network);
    if (ai_network_create_and_init(&network, pools, NULL).type != AI_ERROR_NONE) return false;
    input = ai_network_inputs_get(network, NULL);
    outputs = ai_network_outputs_get(network, NULL);
#ifndef AI_NETWORK_INPUTS_IN_ACTIVATIONS
    input->data = input_data;
#endif
    for (int i = 0; i < AI_NETWORK_OUT_NUM; i++) {
#ifndef AI_NETWORK_OUTPUTS_IN_ACTIVATIONS
        outputs[i].data = output_data[i];
#endif
        if (!describe(&outputs[i], &tensors->outputs[i])) return false;
    }
    return describe(input, &tensors->input);
}

bool earmark_runtime_run(void) {
#if EARMARK_STREAMING
    /* A step returns 0 until it has had a window, and the listener starts by feeding it one. */
    return ai_network_step(network, input, outputs) >= 0;
#else
    return ai_network_run(network, input, outputs) == 1;
#endif
}
