/* What has been taught to the listener of earmark.h. lesson.h teaches it more. */
#ifndef EARMARK_LEARNER_H
#define EARMARK_LEARNER_H

#include "pipeline.h"

/* The one that the calls here and in lesson.h work on. */
extern earmark_learner earmark_main_learner;

/* To keep what was taught, save the first earmark_learner_bytes() of this. To bring it back, copy them
 * into it and call earmark_learner_load. Change it in no other way. */
#define earmark_taught (earmark_main_learner.known.memory)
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
