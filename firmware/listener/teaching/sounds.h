/* The sounds that have been taught. tutor.h teaches them, rbf.h fits them and claims.h hears them. */
#ifndef EARMARK_SOUNDS_H
#define EARMARK_SOUNDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "direction.h"

/* The learner and the lesson share this, so a larger embedding means fewer examples. */
#define EARMARK_LEARNER_RAM_BYTES 20480

enum {
    EARMARK_PROMISED_SOUNDS = 8, /* fit, however often each of them is taught */
    EARMARK_FEWEST_EXAMPLES = 3, /* that a lesson is merged down to when room is short */
    EARMARK_MOST_EXAMPLES = 48,  /* of one sound, since fitting it takes their square */
    EARMARK_LEARNER_FIXED_BYTES = 1200 + 29 * EARMARK_DIRECTION_SIZE,
    /* A lesson has its own room, and each promised sound has room for one lesson. */
    EARMARK_LESSON_EXAMPLES = !EARMARK_EMBEDDING_SIZE
        ? 1
        : (EARMARK_LEARNER_RAM_BYTES - EARMARK_LEARNER_FIXED_BYTES) / (9 * (EARMARK_DIRECTION_SIZE + 16)),
    EARMARK_EXAMPLES = EARMARK_PROMISED_SOUNDS * EARMARK_LESSON_EXAMPLES,
};

/* Sounds whose embeddings are this close, as a cosine, are taken for the same. */
#define EARMARK_ALIKE 0.68f

typedef struct {
    earmark_direction centre;
    uint16_t weight; /* in the sound's mean; never 0 */
    uint16_t slot;
} earmark_example;

/* All that has to be kept. docs/protocol.md gives its bytes. */
typedef struct {
    earmark_taught_head head;
    earmark_taught_sound sounds[EARMARK_TAUGHT_SOUNDS];
    earmark_example examples[EARMARK_EXAMPLES];
} earmark_memory;

enum { EARMARK_FINE_LAYERS = 2 };

/* The memory, and the RBF networks that follow from it. All zeros when nothing has been taught. */
typedef struct {
    earmark_memory memory;
    struct {
        float scale;
        float weights[EARMARK_FINE_LAYERS];
    } units[EARMARK_EXAMPLES];
    struct {
        earmark_quantised mean;
        earmark_quantised contrast; /* the mean, turned away from the ways in which taught sounds vary */
        float agreement;
    } shapes[EARMARK_TAUGHT_SOUNDS];
} earmark_sounds;

/* learner.h says what each of these does. */
uint32_t earmark_sounds_bytes(const earmark_sounds *known);
earmark_status earmark_sounds_load(earmark_sounds *known, uint32_t bytes);
void earmark_sounds_clear(earmark_sounds *known);
uint8_t earmark_sounds_slot(const earmark_sounds *known, const earmark_taught_sound *sound);
uint32_t earmark_sounds_room(const earmark_sounds *known, uint8_t slot);
bool earmark_sounds_accepts(const earmark_taught_sound *sound);
void earmark_sounds_add(earmark_sounds *known, const earmark_taught_sound *sound,
                        const earmark_example *example);
void earmark_sounds_fit(earmark_sounds *known, uint8_t slot);
earmark_status earmark_sounds_forget(earmark_sounds *known, uint32_t slot);
uint8_t earmark_sounds_nearest(const earmark_sounds *known, earmark_unit_vector heard);

#endif
