/* Add, subtract and multiply. An input that is broadcast along an axis has a stride of 0 there. */
#include "integers.h"

enum { ARITHMETIC_ADD, ARITHMETIC_SUBTRACT, ARITHMETIC_MULTIPLY };

typedef struct {
    int32_t count[4], first_stride[4], second_stride[4];
} broadcast;

typedef struct {
    broadcast loops;
    int32_t operation, low, high, headroom, first_zero, second_zero, result_zero;
    multiplier first_factor, second_factor, result_factor;
} arithmetic_s8_layer;

typedef arithmetic_s8_layer arithmetic_s16_layer;

typedef struct {
    broadcast loops;
    int32_t operation;
    float low, high;
} arithmetic_f32_layer;

/* Where an input starts for one run of the innermost loop. */
static inline int32_t broadcast_start(const int32_t *count, const int32_t *stride, int32_t run) {
    return run / (count[1] * count[2]) * stride[0] + run / count[2] % count[1] * stride[1] +
           run % count[2] * stride[2];
}

static inline void broadcast_integers(const arithmetic_s8_layer *layer,
                                      int32_t (*combine)(const arithmetic_s8_layer *, int32_t, int32_t),
                                      const void *first, const void *second, void *output, int32_t bytes) {
    const broadcast *loops = &layer->loops;
    for (int32_t run = 0, at = 0; run < loops->count[0] * loops->count[1] * loops->count[2]; run++) {
        int32_t a = broadcast_start(loops->count, loops->first_stride, run);
        int32_t b = broadcast_start(loops->count, loops->second_stride, run);
        for (int32_t i = 0; i < loops->count[3];
             i++, a += loops->first_stride[3], b += loops->second_stride[3]) {
            set_value(output, at++, bytes,
                      combine(layer, value_at(first, a, bytes), value_at(second, b, bytes)));
        }
    }
}

static inline void broadcast_floats(const arithmetic_f32_layer *layer,
                                    float (*combine)(const arithmetic_f32_layer *, float, float),
                                    const float *first, const float *second, float *output) {
    const broadcast *loops = &layer->loops;
    for (int32_t run = 0; run < loops->count[0] * loops->count[1] * loops->count[2]; run++) {
        const float *a = &first[broadcast_start(loops->count, loops->first_stride, run)];
        const float *b = &second[broadcast_start(loops->count, loops->second_stride, run)];
        for (int32_t i = 0; i < loops->count[3];
             i++, a += loops->first_stride[3], b += loops->second_stride[3]) {
            *output++ = combine(layer, *a, *b);
        }
    }
}

static inline int32_t combine_integers(const arithmetic_s8_layer *layer, int32_t first, int32_t second) {
    int32_t a = first - layer->first_zero, b = second - layer->second_zero, result = a * b;
    if (layer->operation != ARITHMETIC_MULTIPLY) {
        a = scale_rounding_twice(a * layer->headroom, layer->first_factor);
        b = scale_rounding_twice(b * layer->headroom, layer->second_factor);
        result = layer->operation == ARITHMETIC_ADD ? a + b : a - b;
    }
    return clamp(scale_rounding_twice(result, layer->result_factor) + layer->result_zero, layer->low,
                 layer->high);
}

static inline float combine_floats(const arithmetic_f32_layer *layer, float a, float b) {
    const float result = layer->operation == ARITHMETIC_MULTIPLY ? a * b
                         : layer->operation == ARITHMETIC_ADD    ? a + b
                                                                 : a - b;
    return clamp_float(result, layer->low, layer->high);
}

static inline void arithmetic_s8(const arithmetic_s8_layer *layer, const int8_t *first, const int8_t *second,
                                 int8_t *output) {
    broadcast_integers(layer, combine_integers, first, second, output, 1);
}

static inline void arithmetic_s16(const arithmetic_s16_layer *layer, const int16_t *first,
                                  const int16_t *second, int16_t *output) {
    broadcast_integers(layer, combine_integers, first, second, output, 2);
}

static inline void arithmetic_f32(const arithmetic_f32_layer *layer, const float *first, const float *second,
                                  float *output) {
    broadcast_floats(layer, combine_floats, first, second, output);
}
