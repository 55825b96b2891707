/* The latest events that the board's own microphone heard, in RAM. They are numbered from 0. */
#ifndef EVENT_LOG_H
#define EVENT_LOG_H

#include "detector.h"
#include "program.h"

void event_log_init(void);

/* Logs the events that start in an answer, and completes those that end. */
void event_log_add(const earmark_answer *answer);

/* Marks the events of taught sounds that are gone, whose slots another sound may take. */
void event_log_mark_forgotten(void);

/* How many have started since the reset. */
uint32_t event_log_count(void);

/* Serves READ_EVENTS. */
protocol_status event_log_read(const program_request *request, program_reply *reply);

#endif
