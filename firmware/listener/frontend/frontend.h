/* PCM in, mel frames out, as model/frontend.py computes them. There is one front end. */
#ifndef EARMARK_FRONTEND_H
#define EARMARK_FRONTEND_H

#include <stdbool.h>
#include <stdint.h>

#include "earmark_frontend_settings.h"
#include "earmark_model.h"

typedef struct {
    float level_db; /* dBFS, where a full-scale square wave is 0 */
    float values[EARMARK_BANDS];
} earmark_frame;

/* Starts a stream. False unless the rate is EARMARK_SAMPLE_RATE_HZ, or three times that. */
bool earmark_frontend_reset(uint32_t sample_rate_hz);

/* Takes samples up to the end of the next frame, and returns how many. `frame` is set when one is
 * complete, and to NULL otherwise; what it points to lasts until the next call. */
uint32_t earmark_frontend_feed(const int16_t *pcm, uint32_t count, const earmark_frame **frame);

#endif
