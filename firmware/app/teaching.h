/* Keeps what was taught in the store, apart for each model, and serves the commands that change it. */
#ifndef TEACHING_H
#define TEACHING_H

#include "program.h"

/* Makes the learner hold what the store does for this model, and drops any lesson. */
void teaching_load(void);

/* Whether the learner may differ from the store, and so needs teaching_load. */
bool teaching_is_stale(void);

/* Drops a WRITE_TAUGHT that is unfinished. Nothing may use the listener in the middle of one. */
void teaching_abandon_write(void);

protocol_status teaching_begin(const earmark_taught_sound *sound, bool is_live);

/* Learns the lesson and saves it. */
protocol_status teaching_learn(earmark_progress *progress);

/* Serves the messages from TEACH to CORRECT. */
protocol_status teaching_handle(const program_request *request, program_reply *reply);

#endif
