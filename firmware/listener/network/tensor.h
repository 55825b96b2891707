/* A network's input or output, and the conversion between its values and real numbers. */
#ifndef EARMARK_TENSOR_H
#define EARMARK_TENSOR_H

#include <stdint.h>

#include "earmark_types.h"

typedef struct {
    void *data;
    uint32_t bytes;
    earmark_data_type type;
    float scale; /* real = scale * (value - zero_point); unused for floats */
    int32_t zero_point;
} earmark_tensor;

static inline uint32_t earmark_value_bytes(const earmark_tensor *tensor) {
    return tensor->type == EARMARK_DATA_TYPE_FLOAT32 ? sizeof(float) : 1;
}

/* Stores finite values from index `first` on. Rounds halves away from zero, as LiteRT does. */
void earmark_tensor_write(const earmark_tensor *tensor, uint32_t first, const float *values, uint32_t count);

void earmark_tensor_read(const earmark_tensor *tensor, float *values, uint32_t count);

#endif
