/* Earmark as a library: sound in, events out. It uses no heap and touches no peripheral.
 *
 *     static void on_sound(const earmark_sound *sound, void *context) {
 *         if (!sound->ended) printf("%s\n", sound->label);
 *     }
 *
 *     earmark_init(16000, on_sound, NULL);
 *     for (;;) earmark_feed(block, read_microphone(block));
 *
 * These calls share one listener. Make them from one thread, and not from its own callback. */
#ifndef EARMARK_H
#define EARMARK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#ifndef _Static_assert
#define _Static_assert static_assert
#endif
extern "C" {
#endif

#include "earmark_model.h"

/* Each sound is reported twice: as soon as it is recognised, and when it has ended. */
typedef struct {
    uint64_t start_ms; /* of audio fed since the stream began */
    uint64_t end_ms;   /* so far, until it has ended */
    const char *label; /* UTF-8, and valid for ever, or until a taught sound is forgotten */
    uint32_t id;       /* the same in both reports */
    float confidence;  /* the highest so far, from 0 to 1 */
    float peak_db;     /* the loudest frame so far, in dBFS */
    uint16_t label_index;
    bool ended;
} earmark_sound;

/* Called from inside earmark_feed and earmark_finish. `sound` lasts until it returns. */
typedef void (*earmark_callback)(const earmark_sound *sound, void *context);

/* Called at every step, before that step's sounds are reported. `end_ms` is of the audio that it heard. */
typedef void (*earmark_step_callback)(const float probabilities[EARMARK_TRACKS], uint64_t end_ms,
                                      void *context);

extern const char *const earmark_labels[EARMARK_LABELS];

/* Starts a stream, and drops any earlier one. The rate is EARMARK_SAMPLE_RATE_HZ or three times that;
 * any other, or no callback, gives EARMARK_STATUS_OUT_OF_RANGE. `context` goes to the callback. */
earmark_status earmark_init(uint32_t sample_rate_hz, earmark_callback callback, void *context);

/* The same, with a changed copy of earmark_default_settings. `muted`, or a threshold above 1, mutes
 * a label. */
earmark_status earmark_init_with(const earmark_settings *settings, uint32_t sample_rate_hz,
                                 earmark_callback callback, void *context);

/* Takes any number of mono samples; the events do not depend on how they are cut into blocks. Now and
 * then a call runs the network, which takes milliseconds, so keep it out of the audio interrupt. */
earmark_status earmark_feed(const int16_t *pcm, size_t count);

/* Ends the stream: a sound at its very end is still heard, and every sound is reported as ended.
 * earmark_feed then gives EARMARK_STATUS_NOT_STARTED until the next earmark_init. */
earmark_status earmark_finish(void);

/* Those of the stream's latest step, not smoothed, or NULL before its first. There are EARMARK_TRACKS: one
 * for each of earmark_labels, then one for each slot of a taught sound. All are 0 in silence. */
const float *earmark_probabilities(void);

/* For a product that wants them at every step, with the context of earmark_init. NULL stops the calls. */
void earmark_on_step(earmark_step_callback callback);

/* The label of any of the EARMARK_TRACKS, which is "" for an empty slot. */
const char *earmark_label(uint32_t index);

#ifdef __cplusplus
}
#endif

#endif
