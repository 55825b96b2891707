/* The sounds that have been taught. lesson.h teaches them, layers.h fits them and claims.h hears them. */
#ifndef EARMARK_LEARNER_H
#define EARMARK_LEARNER_H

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

/* To keep what was taught, save the first earmark_learner_bytes() of this. To bring it back, copy them
 * into it and call earmark_learner_load. Change it in no other way. */
extern earmark_memory earmark_taught;
uint32_t earmark_learner_bytes(void);

/* Checks what was copied into earmark_taught. If it is damaged or another model's, nothing is taught. */
earmark_status earmark_learner_load(uint32_t bytes);

void earmark_learner_clear(void);

/* The slot that holds a sound, or else a free one, or else EARMARK_NO_SLOT. */
uint8_t earmark_learner_slot(const earmark_taught_sound *sound);

/* How many more examples a slot can take. */
uint32_t earmark_learner_room(uint8_t slot);

/* The name of the new sound that a track follows, or NULL if it follows none. */
static inline const char *earmark_learner_name(uint32_t track) {
    const uint32_t slot = track - EARMARK_LABELS;
    if (!EARMARK_EMBEDDING_SIZE || slot >= EARMARK_TAUGHT_SOUNDS) return NULL;
    return earmark_taught.sounds[slot].kind == EARMARK_TAUGHT_KIND_NEW ? earmark_taught.sounds[slot].name
                                                                       : NULL;
}

/* Whether a sound has a kind, and the name or the label that its kind needs. */
bool earmark_learner_accepts(const earmark_taught_sound *sound);

/* Adds an example to a slot that has room, which becomes `sound` if it was free. Once they are all
 * added, fit the slot. */
void earmark_learner_add(const earmark_taught_sound *sound, const earmark_example *example);
void earmark_learner_fit(uint8_t slot);

earmark_status earmark_learner_forget(uint32_t slot);

/* The slot whose sound an embedding is most like, if it is EARMARK_ALIKE to any; or EARMARK_NO_SLOT. */
uint8_t earmark_learner_nearest(earmark_unit_vector heard);

#endif
