/* Knows standard alarms by their rhythm, in the mel frames, with no help from the network.
 *
 *     T3, smoke:            three pulses of 0.5 s, 0.5 s apart, then 1.5 s of quiet
 *     T4, carbon monoxide:  four pulses of 0.1 s, 0.1 s apart, then 5 s of quiet
 *
 * Each time may be 10% off. The sound is a tone of 2.8 to 3.6 kHz, or a square wave of about 520 Hz.
 * A microwave can beep one cycle of either, so an alarm is known only in its second. */
#ifndef EARMARK_RHYTHM_H
#define EARMARK_RHYTHM_H

#include <stdbool.h>
#include <stdint.h>

#include "earmark_model.h"

#define EARMARK_FRAMES(ms) ((int32_t)(((ms) * (int64_t)EARMARK_SAMPLE_RATE_HZ / EARMARK_HOP + 500) / 1000))

enum { EARMARK_T3, EARMARK_T4, EARMARK_RHYTHMS };

enum {
    /* A build with no rhythm keeps the least that C allows. */
    EARMARK_RHYTHM_PITCHES = EARMARK_PITCHES ? EARMARK_PITCHES : 1,
    EARMARK_RHYTHM_FRAMES = EARMARK_PITCHES ? 6 * EARMARK_FRAMES(220) + EARMARK_FRAMES(60) : 1,
    EARMARK_RHYTHM_BLOCK_FRAMES = EARMARK_PITCHES ? EARMARK_FRAMES(100) : 1,
    EARMARK_RHYTHM_BLOCKS = EARMARK_PITCHES ? EARMARK_FRAMES(9000) / EARMARK_RHYTHM_BLOCK_FRAMES : 1,
    EARMARK_RHYTHM_BEATS = EARMARK_PITCHES ? 10 : 1,
};

typedef struct {
    bool heard;
    uint32_t start_frame, end_frame; /* of the pulses that showed it last */
    uint32_t suspected_frames; /* left, since one cycle came out of a pause. Only T4 is ever suspected */
} earmark_alarm;

/* One pulse of T3, or one burst of T4's four. */
typedef struct {
    uint32_t onset_frame;
    uint8_t level_db; /* above EARMARK_NO_SOUND_DB */
    uint8_t strength; /* how far it stands out of what is around it, in half decibels; 0 for none */
    uint8_t fit;      /* which of two overlapping readings has the truer onset */
} earmark_beat;

/* Sums since the stream began, in half decibels. They wrap, and only their differences are used. */
typedef struct {
    uint16_t level, contrast;
} earmark_sums;

typedef struct {
    uint8_t level_db, contrast_db;
} earmark_block;

/* All zeros at the start of a stream. */
typedef struct {
    uint32_t frame, newest; /* how many were heard, and the latest one's row of `history` */
    float gain;             /* that of the front end, which is undone */
    earmark_alarm alarms[EARMARK_RHYTHMS];
    uint32_t t4_pitch; /* where T4 was heard last, plus 1; 0 once its next burst is overdue */
    earmark_sums history[EARMARK_RHYTHM_FRAMES][EARMARK_RHYTHM_PITCHES];
    /* Further back, only the mean of each block of frames is kept. */
    uint32_t newest_block;
    earmark_block blocks[EARMARK_RHYTHM_BLOCKS][EARMARK_RHYTHM_PITCHES];
    earmark_beat beats[EARMARK_RHYTHMS][EARMARK_RHYTHM_PITCHES][EARMARK_RHYTHM_BEATS]; /* newest first */
} earmark_rhythm;

/* Takes one frame and its level in dBFS, and brings `alarms` up to date. */
void earmark_rhythm_hear(earmark_rhythm *rhythm, const float frame[EARMARK_BANDS], float level_db);

#endif
