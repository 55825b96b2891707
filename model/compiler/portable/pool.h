/* Max and average pools, over the part of each window that is not padding. */
#include "integers.h"

typedef struct {
    sliding_window window;
    int32_t averages, low, high;
} pool_s8_layer;

typedef pool_s8_layer pool_s16_layer;

typedef struct {
    sliding_window window;
    int32_t averages;
    float low, high;
} pool_f32_layer;

typedef struct {
    int32_t start, stop;
} pool_span;

static inline pool_span pool_covers(const sliding_axis *axis, int32_t output) {
    const int32_t start = output * axis->stride - axis->before;
    return (pool_span){clamp(start, 0, axis->inputs), clamp(start + axis->size, 0, axis->inputs)};
}

static inline void pool_integers(const pool_s8_layer *layer, const void *input, void *output, int32_t bytes) {
    const sliding_axis rows = layer->window.rows, columns = layer->window.columns;
    const int32_t channels = layer->window.in_channels;
    for (int32_t row = 0, at = 0; row < rows.outputs; row++) {
        for (int32_t column = 0; column < columns.outputs; column++) {
            const pool_span ys = pool_covers(&rows, row), xs = pool_covers(&columns, column);
            const int32_t count = (ys.stop - ys.start) * (xs.stop - xs.start);
            for (int32_t channel = 0; channel < channels; channel++) {
                int32_t sum = 0, result = INT16_MIN;
                for (int32_t y = ys.start; y < ys.stop; y++) {
                    for (int32_t x = xs.start; x < xs.stop; x++) {
                        const int32_t value =
                            value_at(input, (y * columns.inputs + x) * channels + channel, bytes);
                        sum += value;
                        if (value > result) result = value;
                    }
                }
                if (layer->averages) result = (sum > 0 ? sum + count / 2 : sum - count / 2) / count;
                set_value(output, at++, bytes, clamp(result, layer->low, layer->high));
            }
        }
    }
}

static inline void pool_s8(const pool_s8_layer *layer, const int8_t *input, int8_t *output) {
    pool_integers(layer, input, output, 1);
}

static inline void pool_s16(const pool_s16_layer *layer, const int16_t *input, int16_t *output) {
    pool_integers(layer, input, output, 2);
}

static inline void pool_f32(const pool_f32_layer *layer, const float *input, float *output) {
    const sliding_axis rows = layer->window.rows, columns = layer->window.columns;
    const int32_t channels = layer->window.in_channels;
    for (int32_t row = 0; row < rows.outputs; row++) {
        for (int32_t column = 0; column < columns.outputs; column++) {
            const pool_span ys = pool_covers(&rows, row), xs = pool_covers(&columns, column);
            const int32_t count = (ys.stop - ys.start) * (xs.stop - xs.start);
            for (int32_t channel = 0; channel < channels; channel++) {
                float sum = 0.0F, result = layer->low;
                for (int32_t y = ys.start; y < ys.stop; y++) {
                    for (int32_t x = xs.start; x < xs.stop; x++) {
                        const float value = input[(y * columns.inputs + x) * channels + channel];
                        sum += value;
                        if (value > result) result = value;
                    }
                }
                if (layer->averages) result = sum / (float)count;
                *output++ = clamp_float(result, layer->low, layer->high);
            }
        }
    }
}
