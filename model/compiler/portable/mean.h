/* The mean or the sum over the middle axis of rows x count x channels. */
#include "integers.h"

typedef struct {
    int32_t rows, count, channels, input_zero, output_zero;
    multiplier factor; /* the division by count included */
} mean_s8_layer;

typedef mean_s8_layer mean_s16_layer;

typedef struct {
    int32_t rows, count, channels;
    float divisor;
} mean_f32_layer;

static inline void mean_integers(const mean_s8_layer *layer, const void *input, void *output, int32_t bytes) {
    const int32_t count = layer->count, channels = layer->channels;
    for (int32_t row = 0; row < layer->rows; row++) {
        for (int32_t channel = 0; channel < channels; channel++) {
            int32_t sum = -count * layer->input_zero;
            for (int32_t i = 0; i < count; i++)
                sum += value_at(input, (row * count + i) * channels + channel, bytes);
            const int32_t steps = scale_rounding_twice(sum, layer->factor);
            set_value(output, row * channels + channel, bytes, saturate(steps + layer->output_zero, bytes));
        }
    }
}

static inline void mean_s8(const mean_s8_layer *layer, const int8_t *input, int8_t *output) {
    mean_integers(layer, input, output, 1);
}

static inline void mean_s16(const mean_s16_layer *layer, const int16_t *input, int16_t *output) {
    mean_integers(layer, input, output, 2);
}

static inline void mean_f32(const mean_f32_layer *layer, const float *input, float *output) {
    const int32_t count = layer->count, channels = layer->channels;
    for (int32_t row = 0; row < layer->rows; row++, input += count * channels) {
        for (int32_t channel = 0; channel < channels; channel++) {
            float sum = 0.0F;
            for (int32_t i = 0; i < count; i++) sum += input[i * channels + channel];
            *output++ = sum / layer->divisor;
        }
    }
}
