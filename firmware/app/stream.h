/* The listener as both the host and the microphone drive it: timed, and with the LED showing a detection. */
#ifndef STREAM_H
#define STREAM_H

#include "listener.h"
#include "program.h"

/* Any other model's front end would only fill the flash, so the linker is left to drop it. */
#define STREAM_TAKES_PCM (EARMARK_SAMPLE_RATE_HZ == PROTOCOL_MICROPHONE_HZ)
#define STREAM_STEP_SAMPLES (EARMARK_STEP_FRAMES * EARMARK_HOP)

/* The board's one listener, which learns with earmark_main_learner. */
extern earmark_listener stream_listener;

protocol_status stream_start(const earmark_settings *settings);

/* These set `answer` if they complete a step, and leave it alone otherwise. `count` is at most
 * STREAM_STEP_SAMPLES, so that they complete no more than one. */
protocol_status stream_hear_frame(const float *values, float level_db, const earmark_answer **answer);
protocol_status stream_hear_pcm(const int16_t *pcm, uint32_t count, const earmark_answer **answer);
protocol_status stream_finish_step(const earmark_answer **answer);

/* While the LED is lent to something else, it does not show detections. */
void stream_lend_led(bool lent);

/* Makes a DECISION of the latest answer. */
void stream_write_decision(const earmark_answer *answer, program_reply *reply);

#endif
