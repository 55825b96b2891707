/* Teaching one sound to the listener of earmark.h: begin a lesson, feed it as usual, and learn what it
 * heard. Only the loudest stretches of each stream count, so the quiet around a sound is not learned. A
 * lesson of `unknown` makes a correction of each event that it raises. */
#ifndef EARMARK_LESSON_H
#define EARMARK_LESSON_H

#include "learner.h"

/* Drops any other lesson. The sound's name is padded with zeros. In a live lesson, where someone makes the
 * sound several times, what is repeated counts instead of a louder sound that comes once. */
earmark_status earmark_lesson_begin(const earmark_taught_sound *sound, bool is_live);

/* What has been heard so far. */
earmark_status earmark_lesson_report(earmark_progress *progress);

/* Ends the lesson and adds it to earmark_taught. If that fails, earmark_taught is as it was. */
earmark_status earmark_lesson_learn(earmark_progress *progress);

void earmark_lesson_cancel(void);

bool earmark_lesson_active(void);

/* For embeddings that come from elsewhere than the listener: a stream starts, and a step is heard.
 * `heard` is NULL in silence. */
void earmark_lesson_next_stream(void);
void earmark_lesson_hear(const earmark_unit_vector *heard, const float probabilities[EARMARK_LABELS],
                         float window_db, float step_db);

#endif
