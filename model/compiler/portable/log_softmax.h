/* The logarithm of the softmax over each row. */
#include "floats.h"
#include "softmax.h"

typedef struct {
    softmax_s8_layer softmax;
    multiplier factor; /* from steps of the input to Q5.26 */
} log_softmax_s8_layer;

typedef softmax_f32_layer log_softmax_f32_layer;

/* ln of a Q12.19 value of at least 1, in Q5.26. The value is r * 2^power with r in [2^-1/2, 1), where a
 * ratio of polynomials around 2^-1/4 gives the logarithm. */
static inline int32_t fixed_logarithm(int32_t value) {
    enum { ROOT_HALF = 1518500250, FOURTH_ROOT_HALF = 1805811301, LN_2 = 1488522236, QUARTER = 1 << 23 };
    const int32_t bits = bit_length(value), lower_bits = bit_length(high_product(value, ROOT_HALF));
    const int64_t scaled = 2 * (int64_t)high_product(value << (31 - bits), ROOT_HALF);
    const int64_t plain = (int64_t)value << (31 - lower_bits), least = scaled < plain ? scaled : plain;
    const int32_t r = least < INT32_MAX ? (int32_t)least : INT32_MAX;
    const int32_t power =
        lower_bits < bits ? (bits - 20) * (1 << 25) + QUARTER : (bits - 19) * (1 << 25) - QUARTER;

    const int32_t p = (int32_t)(((int64_t)r + FOURTH_ROOT_HALF + 1) / 2), q = 2 * (r - FOURTH_ROOT_HALF);
    const int32_t square = high_product(q, q);
    const int32_t above = high_product(q, r) + high_product(high_product(q, square), 117049297);
    const int32_t below =
        high_product(p, 1057819769 + q + high_product(127690142, square)) + high_product(638450708, q);
    const int32_t ratio = high_product(shift_right(above, 6), reciprocal((uint32_t)below + (1U << 31)));
    return 2 * (high_product(power, LN_2) + ratio);
}

static inline void log_softmax_s8(const log_softmax_s8_layer *layer, const int8_t *input, int8_t *output) {
    const softmax_s8_layer *softmax = &layer->softmax;
    for (int32_t row = 0; row < softmax->rows; row++, input += softmax->classes) {
        const int32_t top = softmax_top(input, softmax->classes, 1);
        int32_t sum = 0;
        for (int32_t i = 0; i < softmax->classes; i++)
            sum += shift_right(softmax_exponential(softmax, top - input[i]), 12);
        const int32_t log_sum = fixed_logarithm(sum);
        for (int32_t i = 0; i < softmax->classes; i++) {
            /* The output's steps are sixteenths, and it reaches down to -16. */
            const int32_t distance = top - input[i], lowest = -(16 << 26);
            const int32_t logit =
                distance < softmax->entries ? scale_rounding_twice(-distance, layer->factor) : lowest;
            const int32_t steps = shift_right((logit > lowest ? logit : lowest) - log_sum, 22);
            *output++ = (int8_t)saturate(steps + INT8_MAX, 1);
        }
    }
}

static inline void log_softmax_f32(const log_softmax_f32_layer *layer, const float *input, float *output) {
    for (int32_t row = 0; row < layer->rows; row++, input += layer->classes) {
        const float top = softmax_top_f32(input, layer->classes);
        float sum = 0.0F;
        for (int32_t i = 0; i < layer->classes; i++) sum += exponential(input[i] - top);
        const float log_sum = logarithm(sum);
        for (int32_t i = 0; i < layer->classes; i++) *output++ = input[i] - top - log_sum;
    }
}
