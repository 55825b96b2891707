#include "lesson.h"

#include <string.h>

#include "detector.h"

enum {
    /* A background changes more than one sound does, and its brief parts are the ones that raise alarms. */
    UNKNOWN_STEPS = (2 * EARMARK_WINDOW_STEPS + 4) / 5,
    FEWEST_STEPS = EARMARK_WINDOW_STEPS / 8 + 1, /* fewer are the edge of a louder stretch */
    STREAM_WEIGHT = 1024,                        /* shared among a stream's examples, however long it is */
};
#define LEVEL_RANGE_DB 6.0f
#define STANDS_OUT_DB 12.0f
#define NEAR_ALARM 0.2f /* a probability */
#define REPEAT 0.75f    /* the cosine between two goes at one sound */
#define UNRELATED 0.3f  /* below this cosine, a stretch is no part of the sound that was repeated */

typedef struct {
    earmark_stored_vector centre;
    float weight; /* in steps while its stream lasts, and then its share of STREAM_WEIGHT */
    float peak_db;
    uint8_t heard_as;
    bool is_burst; /* it rose or fell well clear of the background, and filled half a window */
    bool aside;    /* it is no example now, but becomes one if its sound turns out to be the one meant */
    bool settled;  /* its stream has ended */
} candidate;

static bool active, live;
static earmark_taught_sound taught;
static candidate candidates[EARMARK_LESSON_EXAMPLES + 1];
static uint32_t count;
static float loudest_db, quietest_db; /* in this stream */
static float earlier_db[2];           /* the two steps before this one, since an onset can straddle two */
static struct {
    float sum[EARMARK_DIRECTION_SIZE], votes[EARMARK_LABELS], peak_db, floor_db;
    uint32_t steps;
} stretch;

static bool is_correction(void) { return taught.kind == EARMARK_TAUGHT_KIND_UNKNOWN; }

static earmark_unit_vector vector(uint32_t i) { return earmark_stored(&candidates[i].centre); }

static void drop(uint32_t i) {
    memmove(&candidates[i], &candidates[i + 1], (--count - i) * sizeof *candidates);
}

/* What the examples of the stream in hand weigh in all. */
static float unsettled_steps(void) {
    float steps = 0;
    for (uint32_t i = 0; i < count; i++)
        if (!candidates[i].settled && !candidates[i].aside) steps += candidates[i].weight;
    return steps;
}

static float weight_of(uint32_t i) {
    return candidates[i].settled ? candidates[i].weight
                                 : candidates[i].weight * STREAM_WEIGHT / unsettled_steps();
}

static void merge_closest(void) {
    uint32_t first = 0, second = 1;
    float closest = -2;
    for (uint32_t a = 0; a < count; a++) {
        for (uint32_t b = a + 1; b < count; b++) {
            const float cosine = earmark_cosine(vector(a), vector(b));
            if (cosine <= closest) continue;
            closest = cosine;
            first = a;
            second = b;
        }
    }
    float sum[EARMARK_DIRECTION_SIZE] = {0};
    candidate *kept = &candidates[first];
    const candidate *other = &candidates[second];
    earmark_accumulate(sum, vector(first), weight_of(first));
    earmark_accumulate(sum, vector(second), weight_of(second));
    kept->weight += kept->settled ? weight_of(second) : other->weight;
    if (other->peak_db > kept->peak_db) kept->peak_db = other->peak_db;
    if (kept->heard_as == EARMARK_UNKNOWN_LABEL) kept->heard_as = other->heard_as;
    earmark_store(sum, &kept->centre);
    drop(second);
}

static uint8_t most_voted(const float *votes, int options) {
    int best = 0;
    for (int i = 1; i < options; i++)
        if (votes[i] > votes[best]) best = i;
    return (uint8_t)best;
}

static bool is_repeated(uint32_t i) {
    for (uint32_t other = 0; candidates[i].is_burst && other < count; other++)
        if (other != i && candidates[other].is_burst && !candidates[other].settled &&
            earmark_cosine(vector(i), vector(other)) >= REPEAT)
            return true;
    return false;
}

/* The stream's loudest sound that came twice, or `count` if none has. */
static uint32_t find_repeated(void) {
    uint32_t found = count;
    for (uint32_t i = 0; i < count; i++) {
        const bool is_louder = found == count || candidates[i].peak_db > candidates[found].peak_db;
        if (is_louder && !candidates[i].settled && is_repeated(i)) found = i;
    }
    return found;
}

static bool belongs_with(uint32_t i, uint32_t repeated) {
    const float above_db = candidates[i].peak_db - candidates[repeated].peak_db;
    const float needed = above_db > LEVEL_RANGE_DB ? EARMARK_ALIKE : UNRELATED;
    return above_db >= -LEVEL_RANGE_DB && earmark_cosine(vector(i), vector(repeated)) >= needed;
}

/* A recording is of its loudest sound. In a live lesson anything may go bang, so a repeated one comes first.
 */
static void choose_examples(void) {
    const uint32_t repeated = live ? find_repeated() : count;
    float peak_db = EARMARK_NO_SOUND_DB;
    for (uint32_t i = 0; i < count; i++)
        if (!candidates[i].settled && candidates[i].peak_db > peak_db) peak_db = candidates[i].peak_db;
    for (uint32_t i = 0; i < count; i++) {
        if (candidates[i].settled) continue;
        candidates[i].aside =
            repeated < count ? !belongs_with(i, repeated) : candidates[i].peak_db < peak_db - LEVEL_RANGE_DB;
    }
    for (uint32_t i = count; i-- > 0;)
        if (candidates[i].aside && !(live && candidates[i].is_burst)) drop(i);
}

/* The oldest that was set aside goes first. */
static void make_room(void) {
    for (uint32_t i = 0; i < count; i++) {
        if (!candidates[i].aside) continue;
        drop(i);
        return;
    }
    merge_closest();
}

static void note_heard_as(int label) { taught.heard_as |= (uint64_t)1 << label; }

/* A class that a background only hints at now will raise its false alarms later. */
static void note_near_alarms(void) {
    for (int label = 0; label < EARMARK_LABELS; label++)
        if (stretch.votes[label] > NEAR_ALARM * (float)stretch.steps) note_heard_as(label);
}

static void keep_stretch(void) {
    if (stretch.peak_db > loudest_db) loudest_db = stretch.peak_db;
    candidate *added = &candidates[count++];
    *added = (candidate){.weight = (float)stretch.steps,
                         .peak_db = stretch.peak_db,
                         .heard_as = most_voted(stretch.votes, EARMARK_LABELS),
                         .is_burst = stretch.peak_db >= stretch.floor_db + STANDS_OUT_DB &&
                                     2 * stretch.steps >= EARMARK_WINDOW_STEPS};
    earmark_store(stretch.sum, &added->centre);
    if (is_correction())
        note_near_alarms();
    else
        choose_examples();
    if (count > EARMARK_LESSON_EXAMPLES) make_room();
}

static void end_stretch(void) {
    if (stretch.steps >= (is_correction() ? 1 : FEWEST_STEPS)) keep_stretch();
    memset(&stretch, 0, sizeof stretch);
}

static void settle(void) {
    end_stretch();
    for (uint32_t i = count; i-- > 0;)
        if (candidates[i].aside) drop(i);
    const float steps = unsettled_steps();
    for (uint32_t i = 0; i < count; i++) {
        if (!candidates[i].settled) candidates[i].weight *= STREAM_WEIGHT / steps;
        candidates[i].settled = true;
    }
}

void earmark_lesson_next_stream(void) {
    if (!active) return;
    settle();
    loudest_db = EARMARK_NO_SOUND_DB;
    quietest_db = earlier_db[0] = earlier_db[1] = -EARMARK_NO_SOUND_DB;
}

earmark_status earmark_lesson_begin(const earmark_taught_sound *sound, bool is_live) {
    if (!EARMARK_EMBEDDING_SIZE) return EARMARK_STATUS_NO_EMBEDDING;
    if (!earmark_learner_accepts(sound)) return EARMARK_STATUS_OUT_OF_RANGE;
    if (!earmark_learner_room(earmark_learner_slot(sound))) return EARMARK_STATUS_LEARNER_FULL;
    taught = *sound;
    taught.heard_as = 0;
    count = 0;
    memset(&stretch, 0, sizeof stretch);
    active = true;
    live = is_live;
    earmark_lesson_next_stream();
    return EARMARK_STATUS_OK;
}

void earmark_lesson_cancel(void) { active = false; }

bool earmark_lesson_active(void) { return active; }

void earmark_lesson_hear(const earmark_unit_vector *heard, const float probabilities[EARMARK_LABELS],
                         float window_db, float step_db) {
    const float real_db = step_db > EARMARK_NO_SOUND_DB ? step_db : -EARMARK_NO_SOUND_DB;
    const float floor_db = earmark_lesser(real_db, earmark_lesser(earlier_db[0], earlier_db[1]));
    earlier_db[0] = earlier_db[1];
    earlier_db[1] = real_db;
    quietest_db = earmark_lesser(quietest_db, real_db);
    const float rise_db = window_db - stretch.peak_db;
    if (!heard || rise_db > LEVEL_RANGE_DB || rise_db < -LEVEL_RANGE_DB) end_stretch();
    if (!heard) return;
    /* A window keeps a sound's level until the last of it has left, when it holds little but the room. */
    if (!stretch.steps && !is_correction() && step_db < window_db - LEVEL_RANGE_DB) return;
    if (!stretch.steps || rise_db > 0) stretch.peak_db = window_db;
    if (!stretch.steps || floor_db < stretch.floor_db) stretch.floor_db = floor_db;
    earmark_accumulate(stretch.sum, *heard, 1);
    for (int label = 0; label < EARMARK_LABELS; label++) stretch.votes[label] += probabilities[label];
    if (++stretch.steps == (is_correction() ? UNKNOWN_STEPS : EARMARK_WINDOW_STEPS)) end_stretch();
}

static bool repeats_an_earlier(uint32_t i) {
    for (uint32_t earlier = 0; earlier < i; earlier++)
        if (!candidates[earlier].aside && earmark_cosine(vector(i), vector(earlier)) >= EARMARK_ALIKE)
            return true;
    return false;
}

earmark_status earmark_lesson_report(earmark_progress *progress) {
    if (!active) return EARMARK_STATUS_NOT_STARTED;
    const uint8_t slot = earmark_learner_slot(&taught);
    const bool is_first =
        slot == EARMARK_NO_SLOT || earmark_taught.sounds[slot].kind == EARMARK_TAUGHT_KIND_FREE;
    float like[EARMARK_TAUGHT_SOUNDS] = {0}, heard_as[EARMARK_LABELS] = {0}, total = 0;
    uint32_t examples = 0, familiar = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (candidates[i].aside) continue;
        examples++;
        const uint8_t nearest = earmark_learner_nearest(vector(i));
        const float weight = weight_of(i);
        familiar += nearest == slot || repeats_an_earlier(i);
        if (nearest != slot && nearest != EARMARK_NO_SLOT) like[nearest] += weight;
        heard_as[candidates[i].heard_as] += weight;
        total += weight;
    }
    const uint8_t rival = most_voted(like, EARMARK_TAUGHT_SOUNDS),
                  label = most_voted(heard_as, EARMARK_LABELS);
    *progress = (earmark_progress){
        .examples = (uint16_t)examples,
        /* More examples would add little once three in four are like those before them. */
        .enough = familiar >= (is_first ? 2u : 1u) && 4 * familiar >= 3 * (examples - is_first),
        .stands_out = loudest_db >= quietest_db + STANDS_OUT_DB,
        .like_slot = 2 * like[rival] > total ? rival : EARMARK_NO_SLOT,
        .heard_as = 2 * heard_as[label] > total ? label : EARMARK_UNKNOWN_LABEL,
    };
    return EARMARK_STATUS_OK;
}

earmark_status earmark_lesson_learn(earmark_progress *progress) {
    if (!active) return EARMARK_STATUS_NOT_STARTED;
    settle();
    earmark_lesson_report(progress);
    active = false;
    if (!count) return EARMARK_STATUS_NOTHING_HEARD;
    const uint8_t slot = earmark_learner_slot(&taught);
    const uint32_t room = earmark_learner_room(slot);
    if (room < count && room < EARMARK_FEWEST_EXAMPLES) return EARMARK_STATUS_LEARNER_FULL;
    for (uint32_t i = 0; i < count; i++) note_heard_as(candidates[i].heard_as);
    while (count > room) merge_closest();
    for (uint32_t i = 0; i < count; i++) {
        const float weight = candidates[i].weight + 1;
        const earmark_example example = {candidates[i].centre.direction,
                                         weight < UINT16_MAX ? (uint16_t)weight : UINT16_MAX, slot};
        earmark_learner_add(&taught, &example);
    }
    earmark_learner_fit(slot);
    return EARMARK_STATUS_OK;
}
