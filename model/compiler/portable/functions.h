/* Functions of one float, and curves on int16. */
#include "floats.h"
#include "integers.h"

enum {
    FUNCTION_ELU,
    FUNCTION_GELU,
    FUNCTION_GELU_BY_TANH,
    FUNCTION_HARD_SWISH,
    FUNCTION_EXP,
    FUNCTION_LOG,
    FUNCTION_SQRT,
    FUNCTION_RSQRT,
    FUNCTION_SQUARE,
    FUNCTION_NEG
};

typedef struct {
    int32_t count, function;
} function_f32_layer;

typedef struct {
    int32_t count;
    const int16_t *knots;
} curve_s16_layer;

/* The normal distribution's, within 10^-7: formula 26.2.17 of Abramowitz and Stegun. */
static inline float share_below(float x) {
    const float t = 1.0F / (1.0F + 0.2316419F * (x < 0.0F ? -x : x));
    const float series =
        0.31938153F + t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F)));
    const float tail = 0.39894228F * exponential(-0.5F * x * x) * t * series;
    return x < 0.0F ? tail : 1.0F - tail;
}

static inline float function_of(int32_t function, float x) {
    switch (function) {
    case FUNCTION_ELU:
        return x < 0.0F ? exponential(x) - 1.0F : x;
    case FUNCTION_GELU:
        return x * share_below(x);
    case FUNCTION_GELU_BY_TANH:
        return x / (1.0F + exponential(-1.59576912F * (x + 0.044715F * x * x * x)));
    case FUNCTION_HARD_SWISH:
        return x * clamp_float(x + 3.0F, 0.0F, 6.0F) / 6.0F;
    case FUNCTION_EXP:
        return x > 88.0F ? exponential(x - 1.0F) * 2.71828183F : exponential(x);
    case FUNCTION_LOG:
        return logarithm(x);
    case FUNCTION_SQRT:
        return square_root(x);
    case FUNCTION_RSQRT:
        return 1.0F / square_root(x);
    case FUNCTION_SQUARE:
        return x * x;
    default:
        return -x;
    }
}

static inline void function_f32(const function_f32_layer *layer, const float *input, float *output) {
    for (int32_t i = 0; i < layer->count; i++) output[i] = function_of(layer->function, input[i]);
}

static inline void curve_s16(const curve_s16_layer *layer, const int16_t *input, int16_t *output) {
    for (int32_t i = 0; i < layer->count; i++) output[i] = (int16_t)interpolate(layer->knots, input[i]);
}
