/* Functions of one value. */
#include "integers.h"

typedef struct {
    int32_t count, channels;
    const int8_t *tables; /* 256 bytes for each channel */
} lookup_layer;

typedef struct {
    int32_t count;
    float slope, low, high;
} rectifier_layer;

typedef struct {
    int32_t count;
    float gain; /* 1 for logistic, 2 for tanh */
} sigmoid_layer;

typedef struct {
    int32_t count, low, high;
    struct {
        int32_t bytes, zero;
    } from, to;
    multiplier above, below; /* the zero point */
} requantize_layer;

typedef struct {
    int32_t count, factor, shift, is_tanh;
    const uint16_t *knots; /* 256 values of the logistic function from 0 on, in 65,536ths */
} sigmoid_s16_layer;

static inline void lookup(const lookup_layer *layer, const int8_t *input, int8_t *output) {
    const int32_t count = layer->count, channels = layer->channels;
    for (int32_t channel = 0; channel < channels; channel++) {
        const int8_t *table = &layer->tables[256 * channel];
        for (int32_t i = channel; i < count; i += channels) output[i] = table[(uint8_t)input[i]];
    }
}

static inline void rectifier(const rectifier_layer *layer, const float *input, float *output) {
    for (int32_t i = 0; i < layer->count; i++) {
        output[i] =
            clamp_float(input[i] < 0.0F ? input[i] * layer->slope : input[i], layer->low, layer->high);
    }
}

static inline void sigmoid(const sigmoid_layer *layer, const float *input, float *output) {
    const float gain = layer->gain;
    for (int32_t i = 0; i < layer->count; i++)
        output[i] = gain / (1.0F + exponential(-gain * input[i])) + (1.0F - gain);
}

static inline void requantize(const requantize_layer *layer, const void *input, void *output) {
    const requantize_layer how = *layer;
    for (int32_t i = 0; i < how.count; i++) {
        const int32_t steps = value_at(input, i, how.from.bytes) - how.from.zero;
        const int32_t scaled = scale_rounding_twice(steps, steps >= 0 ? how.above : how.below);
        set_value(output, i, how.to.bytes, clamp(scaled + how.to.zero, how.low, how.high));
    }
}

/* tanh x is 2 * logistic(2x) - 1, so its knots lie half as far apart. */
static inline void sigmoid_s16(const sigmoid_s16_layer *layer, const int16_t *input, int16_t *output) {
    const int32_t bits = 9 - layer->is_tanh, half = 1 << (15 + bits), shift = layer->is_tanh ? 8 : 10;
    for (int32_t i = 0; i < layer->count; i++) {
        const int32_t x = (input[i] * layer->factor + (1 << layer->shift >> 1)) >> layer->shift;
        const int32_t size = x < 0 ? -x : x, index = size >> bits;
        int32_t share = layer->is_tanh ? 0xFFFF << 8 : 0x7FFF << 10;
        if (index < 255) {
            const uint16_t *knot = &layer->knots[index];
            share = (knot[0] << bits) + (size - (index << bits)) * (knot[1] - knot[0]);
        }
        const int32_t centred = x < 0 ? half - share - 1 : share - half;
        output[i] = (int16_t)((centred + (layer->is_tanh ? 0 : half) + (1 << (shift - 1))) >> shift);
    }
}
