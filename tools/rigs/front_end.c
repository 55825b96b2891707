/* Runs frontend.h on a block of samples, for front_end.py. */
#include <string.h>

#include "frontend.h"

int16_t driver_pcm[BLOCK_SAMPLES];
earmark_frame driver_frames[BLOCK_SAMPLES / EARMARK_HOP + 1];

static earmark_frontend frontend;

bool driver_reset(uint32_t sample_rate_hz) { return earmark_frontend_reset(&frontend, sample_rate_hz); }

/* Returns how many frames there were. A timing leaves out their copying. */
uint32_t driver_feed(uint32_t count, bool keep_frames) {
    uint32_t frames = 0;
    for (uint32_t done = 0; done < count;) {
        const earmark_frame *frame;
        done += earmark_frontend_feed(&frontend, driver_pcm + done, count - done, &frame);
        if (frame && keep_frames) memcpy(&driver_frames[frames], frame, sizeof *frame);
        if (frame) frames++;
    }
    return frames;
}
