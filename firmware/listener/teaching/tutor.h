/* Picks the examples of one sound out of what the listener hears during a lesson.
 *
 * An example is the mean embedding of a stretch of windows, at most one window long, in which the level
 * holds steady. Only the loudest stretches of each stream count, so the quiet around a sound is not
 * learned. A lesson of `unknown` gathers corrections instead. */
#ifndef EARMARK_TUTOR_H
#define EARMARK_TUTOR_H

#include "corrections.h"

typedef struct {
    earmark_quantised centre;
    float weight; /* in steps while its stream lasts, and then its share of the stream's weight */
    float peak_db;
    uint64_t alarms; /* a bit for each label that it would raise, or nearly */
    uint8_t heard_as;
    bool is_burst; /* it rose or fell well clear of the background, and half filled the embedding */
    bool aside;    /* it is no example now, but becomes one if its sound turns out to be the one meant */
    bool settled;  /* its stream has ended */
} earmark_candidate;

typedef struct {
    bool active, live;
    earmark_taught_sound taught;
    uint32_t count;                /* of candidates */
    float loudest_db, quietest_db; /* in this stream */
    float earlier_db[2];           /* the two steps before this one, since an onset can straddle two */
    struct {
        float sum[EARMARK_DIRECTION_SIZE], votes[EARMARK_LABELS], peak_db, floor_db;
        uint32_t steps;
        uint64_t alarms;
    } stretch;
    earmark_candidate candidates[EARMARK_LESSON_EXAMPLES + 1];
    earmark_complaints complaints;
} earmark_tutor;

static inline bool earmark_tutor_corrects(const earmark_tutor *tutor) {
    return tutor->active && tutor->taught.kind == EARMARK_TAUGHT_KIND_UNKNOWN;
}

/* lesson.h says what each of these does. */
earmark_status earmark_tutor_begin(earmark_tutor *tutor, const earmark_sounds *known,
                                   const earmark_taught_sound *sound, bool is_live);
earmark_status earmark_tutor_report(const earmark_tutor *tutor, const earmark_sounds *known,
                                    earmark_progress *progress);
earmark_status earmark_tutor_learn(earmark_tutor *tutor, earmark_sounds *known, earmark_progress *progress);

/* The listener calls these: as a stream starts, and at each step of a lesson. `heard` is NULL in silence. */
void earmark_tutor_next_stream(earmark_tutor *tutor);
void earmark_tutor_hear(earmark_tutor *tutor, const earmark_unit_vector *heard,
                        const float probabilities[EARMARK_LABELS], float window_db, float step_db);

#endif
