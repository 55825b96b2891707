/* Mel frames in, probabilities and events out. No heap, and no peripheral is touched.
 * The caller owns all the state, so each thread may have a listener of its own. */
#ifndef EARMARK_LISTENER_H
#define EARMARK_LISTENER_H

#include "detector.h"
#include "learner.h"
#include "window.h"

/* All zeros before earmark_listener_init. */
typedef struct {
    earmark_learner *learner;
    bool network_works, started;
    uint32_t padded_frames;
    earmark_step step; /* so far */
    earmark_detector detector;
    earmark_answer latest;
    earmark_rhythm rhythm;
    earmark_window window;
} earmark_listener;

/* Call once, before the others. Without a learner, which is NULL then, nothing can be taught. */
earmark_status earmark_listener_init(earmark_listener *listener, earmark_learner *learner);

/* Starts a stream at frame 0, as if a quiet room had come before it. */
earmark_status earmark_listener_start(earmark_listener *listener, const earmark_settings *settings);

/* Takes one frame of finite values and its level in dBFS. `answer` is set when the frame ends a
 * step, and to NULL otherwise; what it points to lasts until the next call. */
earmark_status earmark_listener_hear(earmark_listener *listener, const float frame[EARMARK_BANDS],
                                     float level_db, const earmark_answer **answer);

/* Pads the stream by one step, so that a sound at its very end is heard. Call it until the answer is
 * marked `last`: by then every event has ended, and so has the stream. */
earmark_status earmark_listener_finish(earmark_listener *listener, const earmark_answer **answer);

#endif
