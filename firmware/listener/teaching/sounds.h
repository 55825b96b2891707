/* The sounds that have been taught. tutor.h teaches them, rbf.h fits them and claims.h hears them. */
#ifndef EARMARK_SOUNDS_H
#define EARMARK_SOUNDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "direction.h"

enum {
    EARMARK_FEWEST_EXAMPLES = 3, /* that a lesson is merged down to when room is short */
    /* A larger embedding means fewer examples, so that the RAM that they take stays about the same. */
    EARMARK_FITTING_EXAMPLES = (19280 - 29 * EARMARK_DIRECTION_SIZE) / (9 * (EARMARK_DIRECTION_SIZE + 16)),
    EARMARK_LEAST_EXAMPLES = EARMARK_DIRECTION_SIZE <= 160 ? 16 : 5, /* so that tones cost no examples */
    EARMARK_LESSON_EXAMPLES = !EARMARK_EMBEDDING_SIZE   ? 1
    : EARMARK_FITTING_EXAMPLES > EARMARK_LEAST_EXAMPLES ? EARMARK_FITTING_EXAMPLES
                                                        : EARMARK_LEAST_EXAMPLES,
    EARMARK_EXAMPLES = 9 * EARMARK_LESSON_EXAMPLES,
    EARMARK_EXAMPLE_WEIGHT = 1024, /* of one recording, or of one event */
};
_Static_assert(!EARMARK_EMBEDDING_SIZE || EARMARK_EXAMPLES >= EARMARK_TAUGHT_SOUNDS * EARMARK_FEWEST_EXAMPLES,
               "every slot must have room, however often the others are taught");

/* The cosine that lies this share of the way from chance, which the bundle states, to 1. */
#define EARMARK_ABOVE_CHANCE(share) (EARMARK_CHANCE + (share) * (1 - EARMARK_CHANCE))

/* Sounds whose embeddings are this close, as a cosine, are taken for the same. */
#define EARMARK_ALIKE (EARMARK_CALIBRATED ? EARMARK_ABOVE_CHANCE(0.53f) : 0.68f)

typedef struct {
    earmark_direction centre;
    uint16_t weight; /* in the sound's mean; never 0 */
    uint16_t slot;
} earmark_example;

/* All that has to be kept. docs/protocol.md gives its bytes. */
typedef struct {
    earmark_taught_head head;
    earmark_taught_sound sounds[EARMARK_TAUGHT_SOUNDS];
    earmark_example examples[EARMARK_EXAMPLES + EARMARK_CORRECTIONS]; /* the corrections follow them */
} earmark_memory;

/* A correction has its target where an example has its weight and its slot. */
static inline uint32_t earmark_target(const earmark_example *row) {
    return (uint32_t)row->slot << 16 | row->weight;
}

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
        float agreement, tonality;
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

/* Adds one example that stays apart from the others, so that it can be taken back alone, and fits its sound.
 */
earmark_status earmark_sounds_add_one(earmark_sounds *known, const earmark_taught_sound *sound,
                                      const earmark_direction *direction);

/* The track that a slot's sound is heard on. */
static inline int earmark_sounds_track(const earmark_sounds *known, int slot) {
    const earmark_taught_sound *sound = &known->memory.sounds[slot];
    return sound->kind == EARMARK_TAUGHT_KIND_BUILT_IN ? sound->label : EARMARK_LABELS + slot;
}

#endif
