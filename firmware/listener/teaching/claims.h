/* How taught sounds and corrections change the network's answer. The listener calls these. */
#ifndef EARMARK_CLAIMS_H
#define EARMARK_CLAIMS_H

#include "sounds.h"

typedef struct {
    float background_db; /* above a quiet room */
    float risen;         /* 0 at the background's level, and 1 well above it */
} earmark_claims;

/* Starts a stream, as if a quiet room had come before it. */
void earmark_claims_next_stream(earmark_claims *state);

/* Takes each step's window level, silent ones too, to know when a sound rises out of the background. */
void earmark_claims_follow(earmark_claims *state, float window_db);

/* Takes the network's probabilities, and gives taught sounds their part of them. That of a new sound
 * goes to EARMARK_LABELS + its slot, which must start at 0. */
void earmark_claims_apply(const earmark_claims *state, const earmark_sounds *known, earmark_unit_vector heard,
                          float probabilities[EARMARK_TRACKS]);

#endif
