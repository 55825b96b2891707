/* Softmax over each row. */
#include "integers.h"

typedef struct {
    int32_t rows, classes, entries;
    const int32_t *exponentials; /* Q0.31, by distance below the row's maximum; 0 past the last entry */
} softmax_s8_layer;

typedef struct {
    int32_t rows, classes;
    float beta;
} softmax_f32_layer;

typedef struct {
    int32_t rows, classes;
    multiplier factor;                         /* from steps of the input to those of `exponentials` */
    const int16_t *exponentials, *reciprocals; /* knots of e^x from -10 to 0, and of 1 / x from 1 to 2 */
} softmax_s16_layer;

static inline int32_t softmax_top(const void *row, int32_t classes, int32_t bytes) {
    int32_t top = INT16_MIN;
    for (int32_t i = 0; i < classes; i++) {
        if (value_at(row, i, bytes) > top) top = value_at(row, i, bytes);
    }
    return top;
}

static inline float softmax_top_f32(const float *row, int32_t classes) {
    float top = row[0];
    for (int32_t i = 1; i < classes; i++) {
        if (row[i] > top) top = row[i];
    }
    return top;
}

static inline int32_t softmax_exponential(const softmax_s8_layer *layer, int32_t distance) {
    return distance < layer->entries ? layer->exponentials[distance] : 0;
}

static inline void softmax_s8(const softmax_s8_layer *layer, const int8_t *input, int8_t *output) {
    const softmax_s8_layer how = *layer;
    for (int32_t row = 0; row < how.rows; row++, input += how.classes) {
        const int32_t top = softmax_top(input, how.classes, 1);
        uint32_t sum = 0; /* Q12.19. From 512 on, every share rounds to 0. */
        for (int32_t i = 0; i < how.classes && sum < 512U << 19; i++) {
            sum += ((uint32_t)softmax_exponential(&how, top - input[i]) + (1U << 11)) >> 12;
        }
        int32_t bits = 31, inverse = 0; /* a share has this many bits more than the output */
        if (sum < 512U << 19) {
            for (sum <<= 4; sum < 1U << 31; sum <<= 1) bits--;
            inverse = reciprocal(sum);
        }
        for (int32_t i = 0; i < how.classes; i++) {
            const int32_t share = high_product(inverse, softmax_exponential(&how, top - input[i]));
            *output++ = (int8_t)saturate((((share >> (bits - 1)) + 1) >> 1) - 128, 1);
        }
    }
}

static inline void softmax_s16(const softmax_s16_layer *layer, const int16_t *input, int16_t *output) {
    const int32_t classes = layer->classes;
    for (int32_t row = 0; row < layer->rows; row++, input += classes, output += classes) {
        const int32_t top = softmax_top(input, classes, 2);
        int32_t sum = 0;
        for (int32_t i = 0; i < classes; i++) {
            const int32_t logit = scale_rounding_twice(input[i] - top, layer->factor);
            output[i] = (int16_t)interpolate(layer->exponentials, saturate(logit + INT16_MAX, 2));
            sum += output[i];
        }
        /* The sum is 2^(bits - 1) times a number from 1 to 2, which is mapped onto the range of an int16. */
        const int32_t bits = bit_length(sum), raised = (((sum << (31 - bits)) >> 13) + 1) >> 1;
        const int32_t inverse = interpolate(layer->reciprocals, saturate(raised - (3 << 15), 2));
        for (int32_t i = 0; i < classes; i++) {
            output[i] = (int16_t)clamp((((output[i] * inverse) >> (bits - 2)) + 1) >> 1, 0, INT16_MAX);
        }
    }
}

static inline void softmax_f32(const softmax_f32_layer *layer, const float *input, float *output) {
    const int32_t classes = layer->classes;
    for (int32_t row = 0; row < layer->rows; row++, input += classes, output += classes) {
        const float top = softmax_top_f32(input, classes);
        float sum = 0.0F;
        for (int32_t i = 0; i < classes; i++) {
            output[i] = exponential((input[i] - top) * layer->beta);
            sum += output[i];
        }
        for (int32_t i = 0; i < classes; i++) output[i] /= sum;
    }
}
