#include "frontend.h"

#include <stddef.h>
#include <string.h>

#include "decimator.h"
#include "spectrum.h"

static _Alignas(4) int16_t samples[EARMARK_FFT_SIZE];
static uint32_t buffered;
static bool decimating;
static earmark_decimator decimator;
static float gain;
static earmark_frame latest;

/* 10 log10 of a positive, normal number, within 0.0001: its exponent, and a minimax polynomial for
 * its mantissa, taken between the square roots of a half and of two. */
static inline float decibels(float power) {
    enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127, ONE = 0x3F800000, ROOT_OF_A_HALF = 0x3F3504F3 };
    uint32_t bits;
    memcpy(&bits, &power, sizeof bits);
    const uint32_t exponent = ((bits + (ONE - ROOT_OF_A_HALF)) >> MANTISSA_BITS) - EXPONENT_BIAS;
    bits -= exponent << MANTISSA_BITS;
    float x;
    memcpy(&x, &bits, sizeof x);
    x -= 1.0f;
    const float mantissa_db =
        x * (4.3425924f + x * (-2.168143f + x * (1.4650729f + x * (-1.1878049f + x * 0.760594f))));
    return 3.0103f * (float)(int32_t)exponent + mantissa_db;
}

static void compute_frame(void) {
    earmark_spectrum spectrum;
    earmark_spectrum_compute(samples, &spectrum);
    const float level = EARMARK_POWER_SCALE * spectrum.total;
    latest.level_db = decibels(level > EARMARK_LOWEST_LEVEL ? level : EARMARK_LOWEST_LEVEL);
    gain += EARMARK_GAIN_RATE * (level - gain);
    const float scale = EARMARK_POWER_SCALE / (gain + EARMARK_QUIETEST);
    for (int band = 0; band < EARMARK_BANDS; band++)
        latest.values[band] = decibels(spectrum.bands[band] * scale + EARMARK_FLOOR);
}

bool earmark_frontend_reset(uint32_t sample_rate_hz) {
    decimating = sample_rate_hz == EARMARK_DECIMATION * EARMARK_SAMPLE_RATE_HZ;
    decimator = (earmark_decimator){0};
    buffered = 0;
    gain = 0;
    return decimating || sample_rate_hz == EARMARK_SAMPLE_RATE_HZ;
}

uint32_t earmark_frontend_feed(const int16_t *pcm, uint32_t count, const earmark_frame **frame) {
    const uint32_t room = EARMARK_FFT_SIZE - buffered;
    const uint32_t wanted = decimating ? earmark_decimator_needs(&decimator, room) : room;
    const uint32_t taken = count < wanted ? count : wanted;
    if (decimating) {
        buffered += earmark_decimate(&decimator, pcm, taken, samples + buffered);
    } else {
        earmark_copy_samples(samples + buffered, pcm, taken);
        buffered += taken;
    }
    *frame = NULL;
    if (buffered == EARMARK_FFT_SIZE) {
        compute_frame();
        buffered -= EARMARK_HOP;
        earmark_copy_samples(samples, samples + EARMARK_HOP, buffered);
        *frame = &latest;
    }
    return taken;
}
