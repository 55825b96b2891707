/* Ends a fully connected layer whose weights are shared, from sums of weight * stored input. */
#include "common.h"

typedef struct {
    int32_t rows, channels, input_zero, output_zero, low, high;
    const int32_t *channel_constants; /* for each: the bias, the sum of the weights, their scale in Q0.31 */
    int32_t raise, gain; /* a sum times these and that scale, over 2^64, is in 4096ths of a step */
    const float *weight_scales;
    float input_scale, output_scale;
} rescale_sums_layer;

/* Doubles are needed only near a half. It is not inline, since every step of a loop calls it. */
static void rescale_sums(const rescale_sums_layer *layer, const int32_t *sums, int8_t *output) {
    const int32_t zero = layer->input_zero, raise = layer->raise, gain = layer->gain;
    for (int32_t row = 0; row < layer->rows; row++) {
        const int32_t *constants = layer->channel_constants, *end = constants + 3 * layer->channels;
        for (; constants < end; constants += 3) {
            const int32_t sum = *sums++ + constants[0] - zero * constants[1];
            const int32_t scaled = (int32_t)(((int64_t)(sum * raise) * constants[2]) >> 32);
            const int32_t fine = (int32_t)(((int64_t)scaled * gain) >> 32) + 2048; /* off by less than 2 */
            int32_t steps = fine >> 12;
            if (((fine + 2) & 4095) <= 4) {
                const float scale = layer->weight_scales[(constants - layer->channel_constants) / 3];
                steps = scale_rounding_once(sum, (double)layer->input_scale * (double)scale /
                                                     (double)layer->output_scale);
            }
            *output++ = (int8_t)clamp(steps + layer->output_zero, layer->low, layer->high);
        }
    }
}
