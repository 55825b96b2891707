#include "lesson.h"

static earmark_tutor *const tutor = &earmark_main_learner.tutor;
static earmark_sounds *const known = &earmark_main_learner.known;

earmark_status earmark_lesson_begin(const earmark_taught_sound *sound, bool is_live) {
    return EARMARK_EMBEDDING_SIZE ? earmark_tutor_begin(tutor, known, sound, is_live)
                                  : EARMARK_STATUS_NO_EMBEDDING;
}

earmark_status earmark_lesson_report(earmark_progress *progress) {
    return earmark_tutor_report(tutor, known, progress);
}

earmark_status earmark_lesson_learn(earmark_progress *progress) {
    if (EARMARK_EMBEDDING_SIZE) earmark_pipeline_settle(&earmark_main_learner);
    return earmark_tutor_learn(tutor, known, progress);
}

void earmark_lesson_cancel(void) {
    if (EARMARK_EMBEDDING_SIZE) tutor->active = false;
}

bool earmark_lesson_active(void) { return EARMARK_EMBEDDING_SIZE && tutor->active; }

void earmark_lesson_next_stream(void) { earmark_tutor_next_stream(tutor); }

void earmark_lesson_hear(const earmark_unit_vector *heard, const float probabilities[EARMARK_LABELS],
                         float window_db, float step_db) {
    earmark_tutor_hear(tutor, heard, probabilities, window_db, step_db);
}
