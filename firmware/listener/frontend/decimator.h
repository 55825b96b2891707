/* Divides a sample rate by three. From 48 kHz it is flat to 7.6 kHz, delays that band by under a
 * millisecond, and takes 78 dB off everything that would fold into it. */
#ifndef EARMARK_DECIMATOR_H
#define EARMARK_DECIMATOR_H

#include <stdint.h>

#define EARMARK_DECIMATION 3

/* A chain of four all-pass sections: the latest input, and each section's latest output. */
typedef struct {
    float input, outputs[4];
} earmark_all_pass;

/* All zeros at the start of a stream. */
typedef struct {
    earmark_all_pass branches[EARMARK_DECIMATION];
    int16_t pending[EARMARK_DECIMATION];
    uint32_t pending_count;
} earmark_decimator;

/* How many more samples make this many outputs, which is at least one. */
static inline uint32_t earmark_decimator_needs(const earmark_decimator *decimator, uint32_t outputs) {
    return EARMARK_DECIMATION * outputs - decimator->pending_count;
}

/* Takes all the samples, and returns how many outputs they completed. */
uint32_t earmark_decimate(earmark_decimator *decimator, const int16_t *pcm, uint32_t count, int16_t *outputs);

#endif
