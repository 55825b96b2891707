/* Each taught sound as a hierarchical RBF network on the embedding: one wide Gaussian at the mean of its
 * examples, then two layers centred on the examples, each half as wide and fitted to what is left.
 * All of it follows from earmark_taught, and the learner keeps it in step. */
#ifndef EARMARK_LAYERS_H
#define EARMARK_LAYERS_H

#include "learner.h"

/* About 1 on a sound's examples, and falling like earmark_gaussian away from them. 0 for a free slot. */
typedef struct {
    float alone;     /* says whether the sound is there */
    float contested; /* says which of the taught sounds it is */
} earmark_output;

/* exp(-d^2 / sigma^2) with sigma 1, for unit vectors at d^2 = 2 - 2 cosine. */
float earmark_gaussian(float cosine);

/* Puts a unit on an example that is new, or moves it with one that has moved. */
void earmark_layers_place(uint32_t example);
void earmark_layers_move(uint32_t from, uint32_t to);

earmark_unit_vector earmark_layers_centre(uint32_t example);

/* Fit each slot that has changed, and then contrast them all. */
void earmark_layers_fit(int slot);
void earmark_layers_contrast(void);

/* The mean cosine between a sound's examples and their mean. */
float earmark_layers_agreement(int slot);

void earmark_layers_evaluate(earmark_unit_vector heard, earmark_output outputs[EARMARK_TAUGHT_SOUNDS]);

#endif
