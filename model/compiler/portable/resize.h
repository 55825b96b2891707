/* Bilinear resizing of rows x columns x channels. */
#include "integers.h"

enum { BILINEAR_ONE = 1 << 10 };

/* For each output along an axis: the offsets of the inputs on either side, and the weight of the second. */
typedef struct {
    struct {
        int32_t outputs;
        const int32_t *neighbours;
        const int16_t *weights;
    } rows, columns;
    int32_t channels;
} bilinear_s8_layer;

typedef bilinear_s8_layer bilinear_s16_layer;

typedef struct {
    struct {
        int32_t outputs;
        const int32_t *neighbours;
        const float *weights;
    } rows, columns;
    int32_t channels;
} bilinear_f32_layer;

static inline void bilinear_integers(const bilinear_s8_layer *layer, const void *input, void *output,
                                     int32_t bytes) {
    const bilinear_s8_layer how = *layer;
    for (int32_t y = 0, at = 0; y < how.rows.outputs; y++) {
        const int32_t *rows = &how.rows.neighbours[2 * y], down = how.rows.weights[y];
        for (int32_t x = 0; x < how.columns.outputs; x++) {
            const int32_t *columns = &how.columns.neighbours[2 * x], across = how.columns.weights[x];
            for (int32_t channel = 0; channel < how.channels; channel++) {
                int64_t sum = 0;
                for (int32_t side = 0; side < 2; side++) {
                    const int32_t left = value_at(input, rows[side] + columns[0] + channel, bytes);
                    const int32_t right = value_at(input, rows[side] + columns[1] + channel, bytes);
                    sum += (int64_t)(left * BILINEAR_ONE + (right - left) * across) *
                           (side ? down : BILINEAR_ONE - down);
                }
                set_value(output, at++, bytes, (int32_t)((sum + (1 << 19) - (sum < 0)) >> 20));
            }
        }
    }
}

static inline void bilinear_s8(const bilinear_s8_layer *layer, const int8_t *input, int8_t *output) {
    bilinear_integers(layer, input, output, 1);
}

static inline void bilinear_s16(const bilinear_s16_layer *layer, const int16_t *input, int16_t *output) {
    bilinear_integers(layer, input, output, 2);
}

static inline void bilinear_f32(const bilinear_f32_layer *layer, const float *input, float *output) {
    for (int32_t y = 0; y < layer->rows.outputs; y++) {
        const float *upper = &input[layer->rows.neighbours[2 * y]],
                    *lower = &input[layer->rows.neighbours[2 * y + 1]];
        for (int32_t x = 0; x < layer->columns.outputs; x++) {
            const int32_t left = layer->columns.neighbours[2 * x],
                          right = layer->columns.neighbours[2 * x + 1];
            const float down = layer->rows.weights[y], across = layer->columns.weights[x];
            for (int32_t i = 0; i < layer->channels; i++) {
                *output++ = (upper[left + i] * (1.0F - across) + upper[right + i] * across) * (1.0F - down) +
                            (lower[left + i] * (1.0F - across) + lower[right + i] * across) * down;
            }
        }
    }
}
