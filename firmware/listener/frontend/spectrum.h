/* The front end's heavy part: window, FFT and mel filters. spectrum.c is plain C; on a Cortex-M4
 * with its FPU in use, generated assembly takes its place. */
#ifndef EARMARK_SPECTRUM_H
#define EARMARK_SPECTRUM_H

#include <stdint.h>

#include "earmark_frontend_settings.h"
#include "earmark_model.h"

typedef struct {
    float re, im;
} earmark_complex;

/* Powers, which EARMARK_POWER_SCALE turns into mean squares of full scale. None is negative. */
typedef struct {
    float total; /* of every bin that a DC offset does not reach */
    float bands[EARMARK_BANDS];
#if !EARMARK_SPECTRUM_IN_ASSEMBLY
    /* Room to work in. The assembly has its own, and keeps nothing there from one call to the next. */
    earmark_complex points[EARMARK_FFT_SIZE / 2];
    float power[EARMARK_FFT_SIZE / 2 + 1];
#endif
} earmark_spectrum;

void earmark_spectrum_compute(const int16_t samples[EARMARK_FFT_SIZE], earmark_spectrum *spectrum);

/* The two may overlap, if `to` comes first. A small C library's memmove takes one byte at a time. */
void earmark_copy_samples(int16_t *to, const int16_t *from, uint32_t count);

#if !EARMARK_SPECTRUM_IN_ASSEMBLY
typedef struct {
    uint16_t first_bin, bins;
} earmark_filter;

extern const float earmark_taper[EARMARK_FFT_SIZE];
extern const float earmark_twiddles[EARMARK_FFT_SIZE]; /* half a turn of exp(-2 pi i k / size) */
extern const earmark_filter earmark_filters[EARMARK_BANDS];
extern const float earmark_filter_weights[]; /* one filter's after another */
#endif

#endif
