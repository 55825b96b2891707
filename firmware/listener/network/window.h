/* Feeds frames to the network, and keeps its answer on the latest window of them. */
#ifndef EARMARK_WINDOW_H
#define EARMARK_WINDOW_H

#include <stdbool.h>
#include <stdint.h>

#include "earmark_model.h"
#include "runtime.h"

/* All zeros before earmark_window_init. */
typedef struct {
    earmark_tensor buffer; /* where new values gather */
    uint32_t buffered;     /* values in it */
    uint32_t awaited;      /* values still to come before the next answer */
    bool resting;          /* steps are counted but not computed, and the network's answer is stale */
    earmark_runtime runtime;
#if !EARMARK_STREAMING
    _Alignas(8) uint8_t sliding[EARMARK_INPUT_BYTES]; /* a copy, as the network may overwrite its input */
#endif
} earmark_window;

/* Starts the network, and checks that its tensors are the size that the bundle says. */
earmark_status earmark_window_init(earmark_window *window);

/* Forgets what was heard, and fills the window with a quiet room. A step starts here. */
earmark_status earmark_window_prime(earmark_window *window);

/* Forgets what was heard. The network answers after exactly one window of values. */
earmark_status earmark_window_open(earmark_window *window);

/* Appends finite values, frame after frame. `answered` says whether the last of them ended a step
 * with a full window, so that the probabilities are new. */
earmark_status earmark_window_push(earmark_window *window, const float *values, uint32_t count,
                                   bool *answered);

/* A label that only a rule raises gets 0. */
void earmark_window_probabilities(const earmark_window *window, float probabilities[EARMARK_LABELS]);

/* A network from ST's tools may lack the embedding that the bundle has. */
bool earmark_window_has_embedding(const earmark_window *window);
void earmark_window_embedding(const earmark_window *window, float *embedding);

#endif
