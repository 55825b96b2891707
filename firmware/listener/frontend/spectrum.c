#include "spectrum.h"

#if !EARMARK_SPECTRUM_IN_ASSEMBLY

/* Pairs of real samples are taken as complex numbers, for an FFT of half the size. */
enum { POINTS = EARMARK_FFT_SIZE / 2 };

typedef earmark_complex point;

static point rotate(point value, uint32_t twiddle) {
    const float re = earmark_twiddles[2 * twiddle], im = earmark_twiddles[2 * twiddle + 1];
    return (point){value.re * re - value.im * im, value.re * im + value.im * re};
}

static point add(point a, point b) { return (point){a.re + b.re, a.im + b.im}; }
static point subtract(point a, point b) { return (point){a.re - b.re, a.im - b.im}; }
static float squared(point a) { return a.re * a.re + a.im * a.im; }

static void load_in_bit_reversed_order(const int16_t *samples, point *points) {
    uint32_t reversed = 0;
    for (uint32_t i = 0; i < EARMARK_FFT_SIZE; i += 2) {
        points[reversed] =
            (point){earmark_taper[i] * (float)samples[i], earmark_taper[i + 1] * (float)samples[i + 1]};
        uint32_t bit = POINTS / 2;
        for (; reversed & bit; bit /= 2) reversed ^= bit;
        reversed |= bit;
    }
}

static void transform(point *points) {
    for (uint32_t span = 1; span < POINTS; span *= 2)
        for (uint32_t k = 0; k < span; k++)
            for (uint32_t i = k; i < POINTS; i += 2 * span) {
                const point even = points[i], odd = rotate(points[i + span], k * (POINTS / span));
                points[i] = add(even, odd);
                points[i + span] = subtract(even, odd);
            }
}

/* Points k and -k together hold the spectra of the even and of the odd samples, each doubled. */
static void separate_powers(const point *points, float *power) {
    for (uint32_t k = 0; k <= POINTS / 2; k++) {
        const point a = points[k], b = points[(POINTS - k) % POINTS];
        const point even = {a.re + b.re, a.im - b.im}, odd = rotate((point){a.im + b.im, b.re - a.re}, k);
        power[k] = 0.25f * squared(add(even, odd));
        power[POINTS - k] = 0.25f * squared(subtract(even, odd));
    }
}

void earmark_spectrum_compute(const int16_t samples[EARMARK_FFT_SIZE], earmark_spectrum *spectrum) {
    float *power = spectrum->power;
    load_in_bit_reversed_order(samples, spectrum->points);
    transform(spectrum->points);
    separate_powers(spectrum->points, power);
    float total = 0;
    for (uint32_t bin = EARMARK_DC_BINS; bin <= POINTS; bin++) total += power[bin];
    spectrum->total = total;
    const float *weight = earmark_filter_weights;
    for (int band = 0; band < EARMARK_BANDS; band++) {
        const earmark_filter filter = earmark_filters[band];
        float sum = 0;
        for (uint32_t i = 0; i < filter.bins; i++) sum += *weight++ * power[filter.first_bin + i];
        spectrum->bands[band] = sum;
    }
}

void earmark_copy_samples(int16_t *to, const int16_t *from, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) to[i] = from[i];
}

#endif
