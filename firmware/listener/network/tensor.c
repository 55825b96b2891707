#include "tensor.h"

#include <string.h>

void earmark_tensor_write(const earmark_tensor *tensor, uint32_t first, const float *values, uint32_t count) {
    if (tensor->type == EARMARK_DATA_TYPE_FLOAT32) {
        memcpy((float *)tensor->data + first, values, count * sizeof(float));
        return;
    }
    const int32_t zero_point = tensor->zero_point;
    const float scale = tensor->scale;
    const float lowest = (float)((tensor->type == EARMARK_DATA_TYPE_INT8 ? INT8_MIN : 0) - zero_point);
    const float highest = lowest + UINT8_MAX;
    uint8_t *bytes = (uint8_t *)tensor->data + first;
    for (uint32_t i = 0; i < count; i++) {
        float steps = values[i] / scale;
        steps = steps < lowest ? lowest : steps;
        steps = steps > highest ? highest : steps;
        /* Doubling is exact, where adding a half would round 0.49999997 up. */
        const int32_t rounded = (int32_t)(2 * steps) - (int32_t)steps;
        bytes[i] = (uint8_t)(rounded + zero_point);
    }
}

void earmark_tensor_read(const earmark_tensor *tensor, float *values, uint32_t count) {
    if (tensor->type == EARMARK_DATA_TYPE_FLOAT32) {
        memcpy(values, tensor->data, count * sizeof(float));
        return;
    }
    for (uint32_t i = 0; i < count; i++) {
        const int32_t value = tensor->type == EARMARK_DATA_TYPE_INT8 ? ((const int8_t *)tensor->data)[i]
                                                                     : ((const uint8_t *)tensor->data)[i];
        values[i] = tensor->scale * (float)(value - tensor->zero_point);
    }
}
