#include "frontend.h"

#include <stddef.h>
#include <string.h>

#include "maths.h"

static void compute_frame(earmark_frontend *frontend) {
    earmark_spectrum_compute(frontend->samples, &frontend->spectrum);
    const float level = EARMARK_POWER_SCALE * frontend->spectrum.total;
    frontend->latest.level_db = earmark_decibels(level > EARMARK_LOWEST_LEVEL ? level : EARMARK_LOWEST_LEVEL);
    frontend->gain += EARMARK_GAIN_RATE * (level - frontend->gain);
    const float scale = EARMARK_POWER_SCALE / (frontend->gain + EARMARK_QUIETEST);
    for (int band = 0; band < EARMARK_BANDS; band++)
        frontend->latest.values[band] =
            earmark_decibels(frontend->spectrum.bands[band] * scale + EARMARK_FLOOR);
}

bool earmark_frontend_reset(earmark_frontend *frontend, uint32_t sample_rate_hz) {
    frontend->decimating = sample_rate_hz == EARMARK_DECIMATION * EARMARK_SAMPLE_RATE_HZ;
    frontend->decimator = (earmark_decimator){0};
    frontend->buffered = 0;
    frontend->gain = 0;
    return frontend->decimating || sample_rate_hz == EARMARK_SAMPLE_RATE_HZ;
}

uint32_t earmark_frontend_feed(earmark_frontend *frontend, const int16_t *pcm, uint32_t count,
                               const earmark_frame **frame) {
    const uint32_t room = EARMARK_FFT_SIZE - frontend->buffered;
    const uint32_t wanted = frontend->decimating ? earmark_decimator_needs(&frontend->decimator, room) : room;
    const uint32_t taken = count < wanted ? count : wanted;
    if (frontend->decimating) {
        frontend->buffered +=
            earmark_decimate(&frontend->decimator, pcm, taken, frontend->samples + frontend->buffered);
    } else {
        earmark_copy_samples(frontend->samples + frontend->buffered, pcm, taken);
        frontend->buffered += taken;
    }
    *frame = NULL;
    if (frontend->buffered == EARMARK_FFT_SIZE) {
        compute_frame(frontend);
        frontend->buffered -= EARMARK_HOP;
        earmark_copy_samples(frontend->samples, frontend->samples + EARMARK_HOP, frontend->buffered);
        *frame = &frontend->latest;
    }
    return taken;
}
