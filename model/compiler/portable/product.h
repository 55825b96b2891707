/* Products of matrices: batch x rows x depth and batch x columns x depth make batch x rows x columns. */
#include "integers.h"

typedef struct {
    int32_t batch, rows, columns, depth, first_zero, second_zero, result_zero;
    multiplier factor;
} product_s8_layer;

typedef product_s8_layer product_s16_layer, product_f32_layer;

static inline void product_s8(const product_s8_layer *layer, const int8_t *first, const int8_t *second,
                              int8_t *output) {
    const product_s8_layer how = *layer;
    for (int32_t row = 0; row < how.batch * how.rows; row++, first += how.depth) {
        const int8_t *column = &second[row / how.rows * how.columns * how.depth];
        for (int32_t i = 0; i < how.columns; i++, column += how.depth) {
            int32_t sum = 0;
            for (int32_t k = 0; k < how.depth; k++)
                sum += (first[k] - how.first_zero) * (column[k] - how.second_zero);
            *output++ = (int8_t)saturate(scale_rounding_twice(sum, how.factor) + how.result_zero, 1);
        }
    }
}

static inline void product_s16(const product_s16_layer *layer, const int16_t *first, const int16_t *second,
                               int16_t *output) {
    const product_s16_layer how = *layer;
    for (int32_t row = 0; row < how.batch * how.rows; row++, first += how.depth) {
        const int16_t *column = &second[row / how.rows * how.columns * how.depth];
        for (int32_t i = 0; i < how.columns; i++, column += how.depth) {
            int64_t sum = 0;
            for (int32_t k = 0; k < how.depth; k++) sum += (int64_t)first[k] * column[k];
            *output++ = (int16_t)scale_wide(sum, how.factor);
        }
    }
}

static inline void product_f32(const product_f32_layer *layer, const float *first, const float *second,
                               float *output) {
    const product_f32_layer how = *layer;
    for (int32_t row = 0; row < how.batch * how.rows; row++, first += how.depth) {
        const float *column = &second[row / how.rows * how.columns * how.depth];
        for (int32_t i = 0; i < how.columns; i++, column += how.depth) {
            float sum = 0.0F;
            for (int32_t k = 0; k < how.depth; k++) sum += first[k] * column[k];
            *output++ = sum;
        }
    }
}
