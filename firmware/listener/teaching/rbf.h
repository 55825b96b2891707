/* Each taught sound as a hierarchical RBF network on the embedding: one wide Gaussian at the mean of its
 * examples, then two layers centred on the examples, each half as wide and fitted to what is left.
 * All of it follows from the memory, and sounds.c keeps it in step. */
#ifndef EARMARK_RBF_H
#define EARMARK_RBF_H

#include "sounds.h"

/* About 1 on a sound's examples, and falling like earmark_gaussian away from them. 0 for a free slot. */
typedef struct {
    float alone;     /* says whether the sound is there */
    float contested; /* says which of the taught sounds it is */
} earmark_rbf_output;

/* exp(-d^2 / sigma^2) with sigma 1, for unit vectors at d^2 = 2 - 2 cosine. */
float earmark_gaussian(float cosine);

/* The cosine at which earmark_gaussian gives this output. */
float earmark_rbf_cosine(float output);

/* Puts a unit on an example that is new, or moves it with one that has moved. */
void earmark_rbf_place(earmark_sounds *known, uint32_t example);
void earmark_rbf_move(earmark_sounds *known, uint32_t from, uint32_t to);

earmark_unit_vector earmark_rbf_centre(const earmark_sounds *known, uint32_t example);

/* Fit each slot that has changed, and then contrast them all. */
void earmark_rbf_fit(earmark_sounds *known, int slot);
void earmark_rbf_contrast(earmark_sounds *known);

/* The mean cosine between a sound's examples and their mean. */
float earmark_rbf_agreement(const earmark_sounds *known, int slot);

/* The share that a sound's pitches have in its outputs: 0 unless its examples have the same ones. */
float earmark_rbf_tonality(const earmark_sounds *known, int slot);

void earmark_rbf_evaluate(const earmark_sounds *known, earmark_unit_vector heard,
                          earmark_rbf_output outputs[EARMARK_TAUGHT_SOUNDS]);

#endif
