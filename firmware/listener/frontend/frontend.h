/* PCM in, mel frames out, as model/frontend.py computes them. */
#ifndef EARMARK_FRONTEND_H
#define EARMARK_FRONTEND_H

#include <stdbool.h>
#include <stdint.h>

#include "decimator.h"
#include "spectrum.h"

typedef struct {
    float level_db; /* dBFS, where a full-scale square wave is 0 */
    float values[EARMARK_BANDS];
} earmark_frame;

typedef struct {
    uint32_t buffered;
    float gain;
    bool decimating;
    earmark_decimator decimator;
    earmark_frame latest;
    earmark_spectrum spectrum;
    _Alignas(4) int16_t samples[EARMARK_FFT_SIZE];
} earmark_frontend;

/* Starts a stream. False unless the rate is EARMARK_SAMPLE_RATE_HZ, or three times that. */
bool earmark_frontend_reset(earmark_frontend *frontend, uint32_t sample_rate_hz);

/* Takes samples up to the end of the next frame, and returns how many. `frame` is set when one is
 * complete, and to NULL otherwise; what it points to lasts until the next call. */
uint32_t earmark_frontend_feed(earmark_frontend *frontend, const int16_t *pcm, uint32_t count,
                               const earmark_frame **frame);

#endif
