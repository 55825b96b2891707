/* Minimum, maximum, squared difference, parametric ReLU and division, which broadcast as a sum does. */
#include "arithmetic.h"

enum {
    PAIRWISE_MINIMUM,
    PAIRWISE_MAXIMUM,
    PAIRWISE_SQUARED_DIFFERENCE,
    PAIRWISE_PRELU,
    PAIRWISE_DIVIDE, /* The steps of a selection: a mask, and the second input or the lowest value by that
                        mask. */
    PAIRWISE_GREATER,
    PAIRWISE_WHERE,
    PAIRWISE_WHERE_NOT
};

typedef arithmetic_s8_layer pairwise_s8_layer, pairwise_s16_layer;
typedef arithmetic_f32_layer pairwise_f32_layer;

/* a times the reciprocal of b, both first raised to fill 32 bits. A divisor of 0 counts as 1. */
static inline int32_t quotient(int32_t a, int32_t b, multiplier factor) {
    const int32_t dividend = b < 0 ? -a : a, divisor = b < 0 ? -b : b + !b;
    const int32_t headroom = 31 - bit_length(dividend), bits = bit_length(divisor);
    const int32_t raised = (int32_t)((uint32_t)dividend << headroom),
                  shift = headroom + bits - 1 - factor.exponent;
    const int32_t product = high_product(raised, reciprocal((uint32_t)divisor << (32 - bits)));
    return shift > 31 ? 0 : shift_right(high_product(product, factor.mantissa), shift < 0 ? 0 : shift);
}

static inline int32_t pair_integers(const pairwise_s8_layer *layer, int32_t first, int32_t second) {
    const int32_t a = first - layer->first_zero, b = second - layer->second_zero;
    int32_t steps;
    switch (layer->operation) {
    case PAIRWISE_MINIMUM:
        return first < second ? first : second;
    case PAIRWISE_MAXIMUM:
        return first > second ? first : second;
    case PAIRWISE_GREATER:
        return scale_rounding_twice(a * layer->headroom, layer->first_factor) >
               scale_rounding_twice(b * layer->headroom, layer->second_factor);
    case PAIRWISE_WHERE:
        return first ? second : layer->low;
    case PAIRWISE_WHERE_NOT:
        return first ? layer->low : second;
    case PAIRWISE_PRELU:
        steps = a >= 0 ? scale_rounding_twice(a, layer->first_factor)
                       : scale_rounding_twice(a * b, layer->second_factor);
        break;
    case PAIRWISE_DIVIDE:
        steps = quotient(a, b, layer->result_factor);
        break;
    default:
        steps = scale_rounding_twice(a * layer->headroom, layer->first_factor) -
                scale_rounding_twice(b * layer->headroom, layer->second_factor);
        steps = scale_rounding_twice(steps * steps, layer->result_factor);
    }
    return clamp(steps + layer->result_zero, layer->low, layer->high);
}

static inline float pair_floats(const pairwise_f32_layer *layer, float a, float b) {
    switch (layer->operation) {
    case PAIRWISE_MINIMUM:
        return a < b ? a : b;
    case PAIRWISE_MAXIMUM:
        return a > b ? a : b;
    case PAIRWISE_PRELU:
        return a < 0.0F ? a * b : a;
    case PAIRWISE_GREATER:
        return a > b ? 1.0F : 0.0F;
    case PAIRWISE_WHERE:
        return a > 0.0F ? b : layer->low;
    case PAIRWISE_WHERE_NOT:
        return a > 0.0F ? layer->low : b;
    case PAIRWISE_DIVIDE:
        return clamp_float(a / b, layer->low, layer->high);
    default:
        return (a - b) * (a - b);
    }
}

static inline void pairwise_s8(const pairwise_s8_layer *layer, const int8_t *first, const int8_t *second,
                               int8_t *output) {
    broadcast_integers(layer, pair_integers, first, second, output, 1);
}

static inline void pairwise_s16(const pairwise_s16_layer *layer, const int16_t *first, const int16_t *second,
                                int16_t *output) {
    broadcast_integers(layer, pair_integers, first, second, output, 2);
}

static inline void pairwise_f32(const pairwise_f32_layer *layer, const float *first, const float *second,
                                float *output) {
    broadcast_floats(layer, pair_floats, first, second, output);
}
