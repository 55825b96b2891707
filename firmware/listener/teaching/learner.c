#include "learner.h"

#include <stddef.h>
#include <string.h>

#include "layers.h"

#define DUPLICATE 0.95f /* an example at this cosine from another only adds to its weight */

earmark_memory earmark_taught;

static uint8_t kind(int slot) { return earmark_taught.sounds[slot].kind; }

uint32_t earmark_learner_bytes(void) {
    return offsetof(earmark_memory, examples) + earmark_taught.head.examples * sizeof(earmark_example);
}

void earmark_learner_clear(void) {
    memset(&earmark_taught, 0, offsetof(earmark_memory, examples));
    earmark_taught.head.version = EARMARK_TAUGHT_VERSION;
    earmark_taught.head.size = EARMARK_DIRECTION_SIZE;
    memcpy(earmark_taught.head.embedding_id, earmark_embedding_id, sizeof earmark_embedding_id);
}

static uint32_t count_examples(int slot) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < earmark_taught.head.examples; i++)
        count += earmark_taught.examples[i].slot == slot;
    return count;
}

bool earmark_learner_accepts(const earmark_taught_sound *sound) {
    if (!sound->name[0] || sound->name[sizeof sound->name - 1]) return false;
    if (sound->kind == EARMARK_TAUGHT_KIND_BUILT_IN)
        return sound->label < EARMARK_LABELS && sound->label != EARMARK_UNKNOWN_LABEL;
    return sound->kind == EARMARK_TAUGHT_KIND_NEW || sound->kind == EARMARK_TAUGHT_KIND_UNKNOWN;
}

static uint32_t most_examples(uint8_t sound_kind) {
    return sound_kind == EARMARK_TAUGHT_KIND_UNKNOWN ? EARMARK_EXAMPLES : EARMARK_MOST_EXAMPLES;
}

static earmark_status check(uint32_t bytes) {
    const earmark_taught_head *head = &earmark_taught.head;
    if (bytes < offsetof(earmark_memory, examples)) return EARMARK_STATUS_WRONG_LENGTH;
    if (head->version != EARMARK_TAUGHT_VERSION) return EARMARK_STATUS_WRONG_VERSION;
    if (!EARMARK_EMBEDDING_SIZE || head->size != EARMARK_DIRECTION_SIZE ||
        memcmp(head->embedding_id, earmark_embedding_id, sizeof earmark_embedding_id) != 0)
        return EARMARK_STATUS_OTHER_MODEL;
    if (head->examples > EARMARK_EXAMPLES || bytes != earmark_learner_bytes())
        return EARMARK_STATUS_WRONG_LENGTH;
    for (uint32_t i = 0; i < head->examples; i++) {
        const earmark_example *example = &earmark_taught.examples[i];
        if (example->slot >= EARMARK_TAUGHT_SOUNDS || !example->weight) return EARMARK_STATUS_OUT_OF_RANGE;
    }
    for (int slot = 0; slot < EARMARK_TAUGHT_SOUNDS; slot++) {
        const uint32_t count = count_examples(slot);
        if (!count && kind(slot) == EARMARK_TAUGHT_KIND_FREE) continue;
        if (count > most_examples(kind(slot))) return EARMARK_STATUS_LEARNER_FULL;
        if (!count || !earmark_learner_accepts(&earmark_taught.sounds[slot]))
            return EARMARK_STATUS_OUT_OF_RANGE;
    }
    return EARMARK_STATUS_OK;
}

earmark_status earmark_learner_load(uint32_t bytes) {
    const earmark_status status = check(bytes);
    if (status != EARMARK_STATUS_OK) earmark_learner_clear();
    for (uint32_t i = 0; i < earmark_taught.head.examples; i++) earmark_layers_place(i);
    for (int slot = 0; slot < EARMARK_TAUGHT_SOUNDS; slot++) earmark_layers_fit(slot);
    earmark_layers_contrast();
    return status;
}

static bool is_same(const earmark_taught_sound *a, const earmark_taught_sound *b) {
    if (a->kind != b->kind) return false;
    if (a->kind == EARMARK_TAUGHT_KIND_BUILT_IN) return a->label == b->label;
    return a->kind == EARMARK_TAUGHT_KIND_UNKNOWN || memcmp(a->name, b->name, sizeof a->name) == 0;
}

uint8_t earmark_learner_slot(const earmark_taught_sound *sound) {
    uint8_t free_slot = EARMARK_NO_SLOT;
    for (int slot = EARMARK_TAUGHT_SOUNDS - 1; slot >= 0; slot--) {
        if (is_same(&earmark_taught.sounds[slot], sound)) return (uint8_t)slot;
        if (kind(slot) == EARMARK_TAUGHT_KIND_FREE) free_slot = (uint8_t)slot;
    }
    return free_slot;
}

uint32_t earmark_learner_room(uint8_t slot) {
    if (slot >= EARMARK_TAUGHT_SOUNDS) return 0;
    int32_t promised = EARMARK_PROMISED_SOUNDS;
    for (int other = 0; other < EARMARK_TAUGHT_SOUNDS; other++)
        promised -= other == slot || kind(other) != EARMARK_TAUGHT_KIND_FREE;
    const int32_t reserved = promised > 0 ? promised * EARMARK_FEWEST_EXAMPLES : 0;
    const int32_t shared = EARMARK_EXAMPLES - (int32_t)earmark_taught.head.examples - reserved;
    const uint32_t own = most_examples(kind(slot)) - count_examples(slot);
    return shared <= 0 ? 0 : (uint32_t)shared < own ? (uint32_t)shared : own;
}

void earmark_learner_add(const earmark_taught_sound *sound, const earmark_example *example) {
    if (!earmark_taught.head.version) earmark_learner_clear();
    earmark_taught_sound *kept = &earmark_taught.sounds[example->slot];
    if (kept->kind == EARMARK_TAUGHT_KIND_FREE) *kept = *sound;
    kept->heard_as |= sound->heard_as;
    const earmark_unit_vector added = earmark_normalise(&example->centre);
    for (uint32_t i = 0; i < earmark_taught.head.examples; i++) {
        earmark_example *old = &earmark_taught.examples[i];
        if (old->slot != example->slot || earmark_cosine(added, earmark_layers_centre(i)) < DUPLICATE)
            continue;
        const uint32_t weight = (uint32_t)old->weight + example->weight;
        old->weight = weight < UINT16_MAX ? (uint16_t)weight : UINT16_MAX;
        return;
    }
    earmark_taught.examples[earmark_taught.head.examples] = *example;
    earmark_layers_place(earmark_taught.head.examples++);
}

void earmark_learner_fit(uint8_t slot) {
    earmark_layers_fit(slot);
    earmark_layers_contrast();
}

earmark_status earmark_learner_forget(uint32_t slot) {
    if (slot >= EARMARK_TAUGHT_SOUNDS || kind((int)slot) == EARMARK_TAUGHT_KIND_FREE)
        return EARMARK_STATUS_OUT_OF_RANGE;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < earmark_taught.head.examples; i++) {
        if (earmark_taught.examples[i].slot == slot) continue;
        earmark_taught.examples[kept] = earmark_taught.examples[i];
        earmark_layers_move(i, kept++);
    }
    earmark_taught.head.examples = kept;
    memset(&earmark_taught.sounds[slot], 0, sizeof earmark_taught.sounds[slot]);
    earmark_layers_contrast();
    return EARMARK_STATUS_OK;
}

uint8_t earmark_learner_nearest(earmark_unit_vector heard) {
    earmark_output outputs[EARMARK_TAUGHT_SOUNDS];
    earmark_layers_evaluate(heard, outputs);
    uint8_t best = 0;
    for (int slot = 1; slot < EARMARK_TAUGHT_SOUNDS; slot++)
        if (outputs[slot].alone > outputs[best].alone) best = (uint8_t)slot;
    return outputs[best].alone >= earmark_gaussian(EARMARK_ALIKE) ? best : EARMARK_NO_SLOT;
}
