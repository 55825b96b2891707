/* Feeds frames to the network, and keeps its answer on the latest window of them. */
#ifndef EARMARK_WINDOW_H
#define EARMARK_WINDOW_H

#include <stdbool.h>
#include <stdint.h>

#include "earmark_model.h"
#include "earmark_types.h"

/* Starts the network, and checks that its tensors are the size that the bundle says. */
earmark_status earmark_window_init(void);

/* Forgets what was heard, and fills the window with a quiet room. A step starts here. */
earmark_status earmark_window_prime(void);

/* Forgets what was heard. The network answers after exactly one window of values. */
earmark_status earmark_window_open(void);

/* Appends finite values, frame after frame. `answered` says whether the last of them ended a step
 * with a full window, so that the probabilities are new. */
earmark_status earmark_window_push(const float *values, uint32_t count, bool *answered);

/* While the network rests, steps are counted but not computed, and its answer is stale. */
void earmark_window_rest(bool rest);

void earmark_window_probabilities(float probabilities[EARMARK_LABELS]);

/* A network from ST's tools may lack the embedding that the bundle has. */
bool earmark_window_has_embedding(void);
void earmark_window_embedding(float *embedding);

#endif
