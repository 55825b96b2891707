/* A recursive third-band filter. Every third sample goes through the same all-pass chain, at the low
 * rate; the three chains agree in phase below the cut-off, and cancel where sound would alias. That
 * takes 12 multiplications for each output, where an FIR filter as steep takes about 280. */
#include "decimator.h"

/* A minimax fit over the band that folds onto the lower 95% of the output's. Oldest sample first. */
static const float coefficients[EARMARK_DECIMATION][4] = {
    {0.19156548f, 0.57264853f, 0.84302093f, 0.98253754f},
    {0.08553114f, 0.45005036f, 0.76940125f, 0.95135248f},
    {0.02604499f, 0.31584935f, 0.68141045f, 0.89993003f},
};

/* Without it the state would decay in silence to subnormal numbers, which many processors crawl on. */
#define KEEP_NORMAL 1e-12f

static inline float all_pass(earmark_all_pass *chain, const float *coefficient, int16_t sample) {
    const float input = (float)sample + KEEP_NORMAL, *old = chain->outputs;
    const float first = coefficient[0] * (input - old[0]) + chain->input;
    const float second = coefficient[1] * (first - old[1]) + old[0];
    const float third = coefficient[2] * (second - old[2]) + old[1];
    const float fourth = coefficient[3] * (third - old[3]) + old[2];
    *chain = (earmark_all_pass){input, {first, second, third, fourth}};
    return fourth;
}

/* The filter overshoots on sound that is already clipped. */
static inline int16_t round_and_saturate(float value) {
    const int32_t rounded = (int32_t)(2 * value) - (int32_t)value;
    return (int16_t)(rounded < INT16_MIN ? INT16_MIN : rounded > INT16_MAX ? INT16_MAX : rounded);
}

static void filter(earmark_all_pass *branches, const int16_t *pcm, uint32_t count, int16_t *outputs) {
    earmark_all_pass oldest = branches[0], middle = branches[1], newest = branches[2]; /* in registers */
    for (uint32_t i = 0; i < count; i++, pcm += EARMARK_DECIMATION) {
        const float sum = all_pass(&oldest, coefficients[0], pcm[0]) +
                          all_pass(&middle, coefficients[1], pcm[1]) +
                          all_pass(&newest, coefficients[2], pcm[2]);
        outputs[i] = round_and_saturate(sum * (1.0f / EARMARK_DECIMATION));
    }
    branches[0] = oldest;
    branches[1] = middle;
    branches[2] = newest;
}

uint32_t earmark_decimate(earmark_decimator *decimator, const int16_t *pcm, uint32_t count,
                          int16_t *outputs) {
    uint32_t done = 0;
    while (count) {
        const uint32_t groups = decimator->pending_count ? 0 : count / EARMARK_DECIMATION;
        if (groups) {
            filter(decimator->branches, pcm, groups, outputs + done);
            done += groups;
            pcm += groups * EARMARK_DECIMATION;
            count -= groups * EARMARK_DECIMATION;
            continue;
        }
        decimator->pending[decimator->pending_count++] = *pcm++;
        count--;
        if (decimator->pending_count == EARMARK_DECIMATION) {
            filter(decimator->branches, decimator->pending, 1, outputs + done++);
            decimator->pending_count = 0;
        }
    }
    return done;
}
