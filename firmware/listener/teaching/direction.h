/* Embeddings as the learner compares them: by direction alone, a byte for each value. */
#ifndef EARMARK_DIRECTION_H
#define EARMARK_DIRECTION_H

#include <stdint.h>

#include "earmark_model.h"

enum {
    /* Padded with zeros to whole words, and to one word for a model that has no embedding. */
    EARMARK_PADDED_SIZE = EARMARK_EMBEDDING_SIZE ? (EARMARK_EMBEDDING_SIZE + 3) / 4 * 4 : 4,
    /* Any tones follow the embedding, as a direction of their own. tones.h says what they are. */
    EARMARK_TONES_SIZE = EARMARK_EMBEDDING_SIZE ? EARMARK_TONE_BANDS : 0,
    EARMARK_DIRECTION_SIZE = EARMARK_PADDED_SIZE + EARMARK_TONES_SIZE,
};

typedef struct {
    _Alignas(4) int8_t values[EARMARK_DIRECTION_SIZE];
} earmark_direction;

/* A direction with its scale, which makes it a vector of length 1. */
typedef struct {
    const earmark_direction *direction;
    float scale;
} earmark_unit_vector;

/* The same, holding its own values. */
typedef struct {
    earmark_direction direction;
    float scale;
} earmark_quantised;

/* An embedding alone, as a bundle ships it. */
typedef struct {
    _Alignas(4) int8_t values[EARMARK_PADDED_SIZE];
    float scale;
} earmark_reference;

static inline earmark_unit_vector earmark_unit_of(const earmark_quantised *vector) {
    return (earmark_unit_vector){&vector->direction, vector->scale};
}

/* Rounds values so that the largest becomes 127 or -127. A NaN becomes 0. */
void earmark_quantise(const float values[EARMARK_DIRECTION_SIZE], earmark_quantised *vector);

/* The scale is 0 if every value is. */
earmark_unit_vector earmark_normalise(const earmark_direction *direction);

/* Between their embeddings. */
float earmark_cosine(earmark_unit_vector a, earmark_unit_vector b);
float earmark_reference_cosine(earmark_unit_vector a, const earmark_reference *b);

/* Between their tones. It is 1 for a model that keeps none. */
float earmark_tones_cosine(const earmark_direction *a, const earmark_direction *b);

void earmark_accumulate(float sum[EARMARK_DIRECTION_SIZE], earmark_unit_vector vector, float weight);

#endif
