/* frontend.h on CMSIS-DSP, with the calls that its own arm_mfcc_f32 makes. Its sources are included,
 * so that the compiler may inline them and fold in the sizes. The tables are those of spectrum.c. */
#include "frontend.h"
#include "spectrum.h"

#include "BasicMathFunctions/arm_dot_prod_f32.c"
#include "BasicMathFunctions/arm_mult_f32.c"
#include "BasicMathFunctions/arm_offset_f32.c"
#include "BasicMathFunctions/arm_scale_f32.c"
#include "CommonTables/arm_common_tables.c"
#include "CommonTables/arm_const_structs.c"
#include "ComplexMathFunctions/arm_cmplx_mag_squared_f32.c"
#include "FastMathFunctions/arm_vlog_f32.c"
#include "StatisticsFunctions/arm_accumulate_f32.c"
#include "SupportFunctions/arm_copy_f32.c"
#include "SupportFunctions/arm_q15_to_float.c"
#include "TransformFunctions/arm_bitreversal2.c"
#include "TransformFunctions/arm_cfft_f32.c"
#include "TransformFunctions/arm_cfft_init_f32.c"
#include "TransformFunctions/arm_cfft_radix8_f32.c"
#include "TransformFunctions/arm_rfft_fast_f32.c"
#include "TransformFunctions/arm_rfft_fast_init_f32.c"

#define INIT_FOR(size) arm_rfft_fast_init_##size##_f32
#define INIT(size) INIT_FOR(size)
#define POWER_SCALE (EARMARK_POWER_SCALE * 32768.0f * 32768.0f)
#define DECIBELS_PER_LOG 4.3429448f

enum { SIZE = EARMARK_FFT_SIZE, HALF = SIZE / 2 };

static arm_rfft_fast_instance_f32 fft;
static float samples[SIZE], work[SIZE], bins[SIZE];
static uint32_t buffered;
static float gain;
static earmark_frame latest;

static void compute_frame(void) {
    arm_mult_f32(samples, earmark_taper, work, SIZE);
    arm_rfft_fast_f32(&fft, work, bins, 0);
    float *power = work;
    power[HALF] = bins[1] * bins[1];
    bins[1] = 0;
    arm_cmplx_mag_squared_f32(bins, power, HALF);

    float level;
    arm_accumulate_f32(power + EARMARK_DC_BINS, HALF + 1 - EARMARK_DC_BINS, &level);
    level *= POWER_SCALE;
    latest.level_db = DECIBELS_PER_LOG * logf(level > EARMARK_LOWEST_LEVEL ? level : EARMARK_LOWEST_LEVEL);
    gain += EARMARK_GAIN_RATE * (level - gain);

    float *values = latest.values;
    const float *weights = earmark_filter_weights;
    for (int band = 0; band < EARMARK_BANDS; band++) {
        const earmark_filter filter = earmark_filters[band];
        arm_dot_prod_f32(power + filter.first_bin, weights, filter.bins, &values[band]);
        weights += filter.bins;
    }
    arm_scale_f32(values, POWER_SCALE / (gain + EARMARK_QUIETEST), values, EARMARK_BANDS);
    arm_offset_f32(values, EARMARK_FLOOR, values, EARMARK_BANDS);
    arm_vlog_f32(values, values, EARMARK_BANDS);
    arm_scale_f32(values, DECIBELS_PER_LOG, values, EARMARK_BANDS);
}

bool earmark_frontend_reset(earmark_frontend *unused, uint32_t sample_rate_hz) {
    (void)unused;
    buffered = 0;
    gain = 0;
    return sample_rate_hz == EARMARK_SAMPLE_RATE_HZ && INIT(EARMARK_FFT_SIZE)(&fft) == ARM_MATH_SUCCESS;
}

uint32_t earmark_frontend_feed(earmark_frontend *unused, const int16_t *pcm, uint32_t count,
                               const earmark_frame **frame) {
    (void)unused;
    const uint32_t taken = count < SIZE - buffered ? count : SIZE - buffered;
    arm_q15_to_float(pcm, samples + buffered, taken);
    buffered += taken;
    *frame = NULL;
    if (buffered == SIZE) {
        compute_frame();
        buffered -= EARMARK_HOP;
        arm_copy_f32(samples + EARMARK_HOP, samples, buffered);
        *frame = &latest;
    }
    return taken;
}
