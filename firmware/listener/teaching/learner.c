#include "learner.h"

earmark_learner earmark_main_learner;

static earmark_sounds *const known = &earmark_main_learner.known;

uint32_t earmark_learner_bytes(void) { return earmark_sounds_bytes(known); }
earmark_status earmark_learner_load(uint32_t bytes) { return earmark_sounds_load(known, bytes); }
void earmark_learner_clear(void) { earmark_sounds_clear(known); }
uint8_t earmark_learner_slot(const earmark_taught_sound *sound) { return earmark_sounds_slot(known, sound); }
uint32_t earmark_learner_room(uint8_t slot) { return earmark_sounds_room(known, slot); }
bool earmark_learner_accepts(const earmark_taught_sound *sound) { return earmark_sounds_accepts(sound); }
void earmark_learner_fit(uint8_t slot) { earmark_sounds_fit(known, slot); }
earmark_status earmark_learner_forget(uint32_t slot) { return earmark_sounds_forget(known, slot); }
uint8_t earmark_learner_nearest(earmark_unit_vector heard) { return earmark_sounds_nearest(known, heard); }

void earmark_learner_add(const earmark_taught_sound *sound, const earmark_example *example) {
    earmark_sounds_add(known, sound, example);
}
