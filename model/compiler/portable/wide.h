/* Layers with int8 weights whose inputs or outputs are wider than a byte.
 * Weights: output channels x rows x columns x `depth`, the input channels that each output reads. */
#include "integers.h"

/* How a sum becomes an int16. */
typedef struct {
    const int64_t *bias;
    rescaling rescale;
    int32_t wide_sums; /* or else they have 32 bits, and round twice */
} wide_ending;

typedef struct {
    sliding_window window;
    int32_t depth;
    const int8_t *weights;
    wide_ending ending;
} convolution_s16_layer;

typedef struct {
    int32_t rows, channels;
    wide_ending ending;
} finish_s16_layer;

typedef struct {
    sliding_window window;
    int32_t depth;
    const int8_t *weights;
    const int32_t *bias;
    int32_t input_zero, bytes;
    rescaling rescale;
} wide_dense_layer;

static inline int16_t end_sum(const wide_ending *ending, int32_t channel, int64_t products) {
    const rescaling *how = &ending->rescale;
    const int64_t sum = products + ending->bias[channel];
    int32_t steps;
    if (how->factor) {
        const double exact = (double)sum * how->factor[channel];
        const int32_t halves = exact > -65536 ? (exact < 65536 ? (int32_t)(2 * exact) : 131072) : -131072;
        steps = halves - halves / 2;
    } else {
        const multiplier factor = {how->mantissa[channel], how->exponent[channel]};
        steps = ending->wide_sums ? scale_wide(sum, factor) : scale_rounding_twice((int32_t)sum, factor);
    }
    return (int16_t)clamp(steps, how->low, how->high);
}

/* For sums that another kernel took, each as its low and its high word. */
static inline void finish_s16(const finish_s16_layer *layer, const uint32_t *words, int16_t *output) {
    for (int32_t row = 0; row < layer->rows; row++) {
        for (int32_t channel = 0; channel < layer->channels; channel++, words += 2) {
            *output++ = end_sum(&layer->ending, channel, (int64_t)((uint64_t)words[1] << 32 | words[0]));
        }
    }
}

static inline void convolution_s16(const convolution_s16_layer *layer, const int16_t *input,
                                   int16_t *output) {
    const sliding_axis rows = layer->window.rows, columns = layer->window.columns;
    const int32_t depth = layer->depth, pitch = layer->window.in_channels,
                  channels = layer->window.out_channels;
    for (int32_t position = 0; position < rows.outputs * columns.outputs; position++) {
        const int32_t row = position / columns.outputs, column = position % columns.outputs;
        const int8_t *weights = layer->weights;
        for (int32_t channel = 0; channel < channels; channel++) {
            const int16_t *first = &input[depth == pitch ? 0 : channel / (channels / pitch)];
            int64_t sum = 0;
            for (int32_t i = 0; i < rows.size; i++) {
                for (int32_t j = 0; j < columns.size; j++, weights += depth) {
                    const int32_t y = under_tap(&rows, row, i), x = under_tap(&columns, column, j);
                    if (y < 0 || x < 0) continue;
                    const int16_t *pixel = &first[(y * columns.inputs + x) * pitch];
                    for (int32_t k = 0; k < depth; k++) sum += weights[k] * pixel[k];
                }
            }
            *output++ = end_sum(&layer->ending, channel, sum);
        }
    }
}

/* From int8 to int16 or int32. */
static inline void wide_dense(const wide_dense_layer *layer, const int8_t *input, void *output) {
    const int32_t depth = layer->depth;
    const int16_t zero = (int16_t)layer->input_zero;
    for (int32_t row = 0, at = 0; row < layer->window.rows.outputs; row++, input += depth) {
        const int8_t *weights = layer->weights;
        for (int32_t channel = 0; channel < layer->window.out_channels; channel++, weights += depth, at++) {
            int32_t sum = layer->bias[channel];
            for (int32_t k = 0; k < depth; k++) sum += weights[k] * (int16_t)(input[k] - zero);
            const multiplier factor = {layer->rescale.mantissa[channel], layer->rescale.exponent[channel]};
            const int32_t steps = scale_rounding_twice(sum, factor);
            if (layer->bytes == 2) {
                ((int16_t *)output)[at] = (int16_t)saturate(steps, 2);
            } else {
                ((int32_t *)output)[at] = steps;
            }
        }
    }
}
