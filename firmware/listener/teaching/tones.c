#include "tones.h"

#include <string.h>

#include "maths.h"

enum {
    BANDS = EARMARK_TONES_SIZE ? EARMARK_BANDS : 0,
    NEIGHBOURS = 2, /* on each side */
    UNITS_PER_DB = 4,
};
#define RIPPLE_DB 2.0f   /* that noise has too */
#define CONSTANT_DB 3.0f /* peaks of this size in all are as much pitch as not */
/* The squares of the pitches' length from which they begin to count, and count in full. */
#define FAINT 0.36f
#define CLEAR 0.64f

void earmark_tones_hear(earmark_tones *state, const float frame[EARMARK_BANDS]) {
    for (int band = 0; band < BANDS; band++) state->sums_db[band] += frame[band];
}

void earmark_tones_step(earmark_tones *state, float *tones) {
    state->newest = (state->newest + 1) % EARMARK_TONE_STEPS;
    float total = 0;
    for (int band = NEIGHBOURS; band < BANDS - NEIGHBOURS; band++) {
        float around = 0;
        for (int other = band - NEIGHBOURS; other <= band + NEIGHBOURS; other++)
            around += state->sums_db[other];
        const float peak_db = (state->sums_db[band] - around / (2 * NEIGHBOURS + 1)) / EARMARK_STEP_FRAMES;
        state->peaks[state->newest][band] =
            (uint8_t)earmark_clamp(UNITS_PER_DB * (peak_db - RIPPLE_DB) + 0.5f, 0, UINT8_MAX);
        uint32_t sum = 0;
        for (int step = 0; step < EARMARK_TONE_STEPS; step++) sum += state->peaks[step][band];
        total += tones[band] = (float)sum / (UNITS_PER_DB * EARMARK_TONE_STEPS);
    }
    for (int band = NEIGHBOURS; band < BANDS - NEIGHBOURS; band++)
        tones[band] -= total / (EARMARK_BANDS - 2 * NEIGHBOURS);
    tones[0] = CONSTANT_DB;
    memset(state->sums_db, 0, sizeof state->sums_db);
}

float earmark_tones_tonality(const float *tones) {
    float square = 0;
    for (int band = 1; band < EARMARK_TONES_SIZE; band++) square += tones[band] * tones[band];
    return earmark_clamp((square - FAINT) / (CLEAR - FAINT), 0, 1);
}
