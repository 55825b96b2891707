#include "sounds.h"

#include <stddef.h>
#include <string.h>

#include "rbf.h"
#include "references.h"

#define DUPLICATE 0.95f /* an example at this cosine from another only adds to its weight */

static uint8_t kind(const earmark_sounds *known, int slot) { return known->memory.sounds[slot].kind; }

static uint32_t count_rows(const earmark_sounds *known) {
    return (uint32_t)known->memory.head.examples + known->memory.head.corrections;
}

uint32_t earmark_sounds_bytes(const earmark_sounds *known) {
    return offsetof(earmark_memory, examples) + count_rows(known) * sizeof(earmark_example);
}

void earmark_sounds_clear(earmark_sounds *known) {
    memset(&known->memory, 0, offsetof(earmark_memory, examples));
    known->memory.head.version = EARMARK_TAUGHT_VERSION;
    known->memory.head.size = EARMARK_DIRECTION_SIZE;
    memcpy(known->memory.head.embedding_id, earmark_embedding_id, sizeof earmark_embedding_id);
}

static uint32_t count_examples(const earmark_sounds *known, int slot) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < known->memory.head.examples; i++)
        count += known->memory.examples[i].slot == slot;
    return count;
}

bool earmark_sounds_accepts(const earmark_taught_sound *sound) {
    if (!sound->name[0] || sound->name[sizeof sound->name - 1]) return false;
    if (sound->kind == EARMARK_TAUGHT_KIND_BUILT_IN)
        return sound->label < EARMARK_LABELS && sound->label != EARMARK_UNKNOWN_LABEL;
    return sound->kind == EARMARK_TAUGHT_KIND_NEW || sound->kind == EARMARK_TAUGHT_KIND_UNKNOWN;
}

static uint32_t most_examples(uint8_t sound_kind) {
    return sound_kind == EARMARK_TAUGHT_KIND_UNKNOWN ? EARMARK_EXAMPLES : EARMARK_MOST_EXAMPLES;
}

static earmark_status check(const earmark_sounds *known, uint32_t bytes) {
    const earmark_taught_head *head = &known->memory.head;
    if (bytes < offsetof(earmark_memory, examples)) return EARMARK_STATUS_WRONG_LENGTH;
    if (!head->version || head->version > EARMARK_TAUGHT_VERSION) return EARMARK_STATUS_WRONG_VERSION;
    if (!EARMARK_EMBEDDING_SIZE || head->size != EARMARK_DIRECTION_SIZE ||
        memcmp(head->embedding_id, earmark_embedding_id, sizeof earmark_embedding_id) != 0)
        return EARMARK_STATUS_OTHER_MODEL;
    if (head->examples > EARMARK_EXAMPLES || head->corrections > EARMARK_CORRECTIONS ||
        bytes != earmark_sounds_bytes(known))
        return EARMARK_STATUS_WRONG_LENGTH;
    for (uint32_t i = 0; i < head->examples; i++) {
        const earmark_example *example = &known->memory.examples[i];
        if (example->slot >= EARMARK_TAUGHT_SOUNDS || !example->weight) return EARMARK_STATUS_OUT_OF_RANGE;
    }
    for (uint32_t i = head->examples; i < count_rows(known); i++) {
        const uint32_t target = earmark_target(&known->memory.examples[i]);
        if (target < EARMARK_TAUGHT_SOUNDS && kind(known, (int)target) == EARMARK_TAUGHT_KIND_FREE)
            return EARMARK_STATUS_OUT_OF_RANGE;
    }
    for (int slot = 0; slot < EARMARK_TAUGHT_SOUNDS; slot++) {
        const uint32_t count = count_examples(known, slot);
        if (!count && kind(known, slot) == EARMARK_TAUGHT_KIND_FREE) continue;
        if (count > most_examples(kind(known, slot))) return EARMARK_STATUS_LEARNER_FULL;
        if (!count || !earmark_sounds_accepts(&known->memory.sounds[slot]))
            return EARMARK_STATUS_OUT_OF_RANGE;
    }
    return EARMARK_STATUS_OK;
}

/* A model with the same embedding may have other labels. A sound is built in if one of them has its name. */
static void match_label(earmark_taught_sound *sound) {
    if (sound->kind != EARMARK_TAUGHT_KIND_NEW && sound->kind != EARMARK_TAUGHT_KIND_BUILT_IN) return;
    const bool is_right = sound->kind == EARMARK_TAUGHT_KIND_BUILT_IN && sound->label < EARMARK_LABELS &&
                          memcmp(sound->name, earmark_label_names[sound->label], sizeof sound->name) == 0;
    if (is_right) return;
    sound->kind = EARMARK_TAUGHT_KIND_NEW;
    for (int label = 0; label < EARMARK_LABELS; label++) {
        if (memcmp(sound->name, earmark_label_names[label], sizeof sound->name) != 0) continue;
        sound->kind = EARMARK_TAUGHT_KIND_BUILT_IN;
        sound->label = (uint8_t)label;
    }
}

earmark_status earmark_sounds_load(earmark_sounds *known, uint32_t bytes) {
    for (int slot = 0; EARMARK_LABELS_MAY_MOVE && slot < EARMARK_TAUGHT_SOUNDS; slot++)
        match_label(&known->memory.sounds[slot]);
    const earmark_status status = check(known, bytes);
    if (status != EARMARK_STATUS_OK) earmark_sounds_clear(known);
    known->memory.head.version = EARMARK_TAUGHT_VERSION; /* version 1 only lacks corrections */
    for (uint32_t i = 0; i < known->memory.head.examples; i++) earmark_rbf_place(known, i);
    for (int slot = 0; slot < EARMARK_TAUGHT_SOUNDS; slot++) earmark_rbf_fit(known, slot);
    earmark_rbf_contrast(known);
    return status;
}

static bool is_same(const earmark_taught_sound *a, const earmark_taught_sound *b) {
    if (a->kind != b->kind) return false;
    if (a->kind == EARMARK_TAUGHT_KIND_BUILT_IN) return a->label == b->label;
    return a->kind == EARMARK_TAUGHT_KIND_UNKNOWN || memcmp(a->name, b->name, sizeof a->name) == 0;
}

uint8_t earmark_sounds_slot(const earmark_sounds *known, const earmark_taught_sound *sound) {
    uint8_t free_slot = EARMARK_NO_SLOT;
    for (int slot = EARMARK_TAUGHT_SOUNDS - 1; slot >= 0; slot--) {
        if (is_same(&known->memory.sounds[slot], sound)) return (uint8_t)slot;
        if (kind(known, slot) == EARMARK_TAUGHT_KIND_FREE) free_slot = (uint8_t)slot;
    }
    return free_slot;
}

uint32_t earmark_sounds_room(const earmark_sounds *known, uint8_t slot) {
    if (slot >= EARMARK_TAUGHT_SOUNDS) return 0;
    int32_t reserved = 0;
    for (int other = 0; other < EARMARK_TAUGHT_SOUNDS; other++)
        if (other != slot && kind(known, other) == EARMARK_TAUGHT_KIND_FREE)
            reserved += EARMARK_FEWEST_EXAMPLES;
    const int32_t shared = EARMARK_EXAMPLES - (int32_t)known->memory.head.examples - reserved;
    const uint32_t own = most_examples(kind(known, slot)) - count_examples(known, slot);
    return shared <= 0 ? 0 : (uint32_t)shared < own ? (uint32_t)shared : own;
}

static earmark_example *find_duplicate(earmark_sounds *known, const earmark_example *example) {
    const earmark_unit_vector added = earmark_normalise(&example->centre);
    for (uint32_t i = 0; i < known->memory.head.examples; i++)
        if (known->memory.examples[i].slot == example->slot &&
            earmark_cosine(added, earmark_rbf_centre(known, i)) >= DUPLICATE &&
            earmark_tones_cosine(&example->centre, &known->memory.examples[i].centre) >= DUPLICATE)
            return &known->memory.examples[i];
    return NULL;
}

static void append(earmark_sounds *known, const earmark_example *example) {
    earmark_example *place = &known->memory.examples[known->memory.head.examples];
    memmove(place + 1, place, EARMARK_CORRECTIONS * sizeof *place);
    *place = *example;
    earmark_rbf_place(known, known->memory.head.examples++);
}

static void take_slot(earmark_sounds *known, const earmark_taught_sound *sound, uint16_t slot) {
    if (!known->memory.head.version) earmark_sounds_clear(known);
    earmark_taught_sound *kept = &known->memory.sounds[slot];
    if (kept->kind == EARMARK_TAUGHT_KIND_FREE) *kept = *sound;
    if (kept->kind == EARMARK_TAUGHT_KIND_BUILT_IN)
        memcpy(kept->name, earmark_label_names[kept->label], sizeof kept->name);
    kept->heard_as |= sound->heard_as;
}

void earmark_sounds_add(earmark_sounds *known, const earmark_taught_sound *sound,
                        const earmark_example *example) {
    take_slot(known, sound, example->slot);
    earmark_example *old = find_duplicate(known, example);
    if (!old) {
        append(known, example);
        return;
    }
    const uint32_t weight = (uint32_t)old->weight + example->weight;
    old->weight = weight < UINT16_MAX ? (uint16_t)weight : UINT16_MAX;
}

earmark_status earmark_sounds_add_one(earmark_sounds *known, const earmark_taught_sound *sound,
                                      const earmark_direction *direction) {
    if (!earmark_sounds_accepts(sound) || sound->kind == EARMARK_TAUGHT_KIND_UNKNOWN ||
        !earmark_normalise(direction).scale)
        return EARMARK_STATUS_OUT_OF_RANGE;
    const earmark_example example = {*direction, EARMARK_EXAMPLE_WEIGHT, earmark_sounds_slot(known, sound)};
    for (uint32_t i = 0; i < known->memory.head.examples; i++) {
        const earmark_example *old = &known->memory.examples[i];
        if (old->slot == example.slot && memcmp(&old->centre, direction, sizeof *direction) == 0)
            return EARMARK_STATUS_OK;
    }
    if (!earmark_sounds_room(known, (uint8_t)example.slot)) return EARMARK_STATUS_LEARNER_FULL;
    take_slot(known, sound, example.slot);
    append(known, &example);
    earmark_sounds_fit(known, (uint8_t)example.slot);
    return EARMARK_STATUS_OK;
}

void earmark_sounds_fit(earmark_sounds *known, uint8_t slot) {
    earmark_rbf_fit(known, slot);
    earmark_rbf_contrast(known);
}

earmark_status earmark_sounds_forget(earmark_sounds *known, uint32_t slot) {
    if (slot >= EARMARK_TAUGHT_SOUNDS || kind(known, (int)slot) == EARMARK_TAUGHT_KIND_FREE)
        return EARMARK_STATUS_OUT_OF_RANGE;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < known->memory.head.examples; i++) {
        if (known->memory.examples[i].slot == slot) continue;
        known->memory.examples[kept] = known->memory.examples[i];
        earmark_rbf_move(known, i, kept++);
    }
    uint32_t rows = kept;
    for (uint32_t i = known->memory.head.examples; i < count_rows(known); i++)
        if (earmark_target(&known->memory.examples[i]) != slot)
            known->memory.examples[rows++] = known->memory.examples[i];
    known->memory.head.examples = (uint16_t)kept;
    known->memory.head.corrections = (uint16_t)(rows - kept);
    memset(&known->memory.sounds[slot], 0, sizeof known->memory.sounds[slot]);
    earmark_rbf_contrast(known);
    return EARMARK_STATUS_OK;
}

uint8_t earmark_sounds_nearest(const earmark_sounds *known, earmark_unit_vector heard) {
    earmark_rbf_output outputs[EARMARK_TAUGHT_SOUNDS];
    earmark_rbf_evaluate(known, heard, outputs);
    uint8_t best = 0;
    for (int slot = 1; slot < EARMARK_TAUGHT_SOUNDS; slot++)
        if (outputs[slot].alone > outputs[best].alone) best = (uint8_t)slot;
    return outputs[best].alone >= earmark_gaussian(EARMARK_ALIKE) ? best : EARMARK_NO_SLOT;
}
