/* What each event sounded like, without the room behind it: its embedding. */
#ifndef EARMARK_IMPRESSIONS_H
#define EARMARK_IMPRESSIONS_H

#include "detector.h"
#include "direction.h"

/* The mean of the steps in which a track was above its release level, each weighed by its probability. */
typedef struct {
    earmark_quantised mean;
    float length; /* of their sum; 0 while the track is quiet */
    float share;  /* the highest that it came to of its threshold */
    bool raised;  /* an event */
} earmark_impression;

typedef struct {
    float room[EARMARK_DIRECTION_SIZE]; /* a fading sum of what was heard while nothing stood out */
    float room_db;                      /* 0 until something has been heard */
    earmark_impression tracks[EARMARK_TRACKS];
    uint32_t ended; /* events, in all streams */
    struct {
        uint32_t id, start_frame;
        earmark_direction direction;
    } kept[EARMARK_KEPT_EMBEDDINGS];
} earmark_impressions;

void earmark_impressions_next_stream(earmark_impressions *state);

/* Takes the room out of a step that rises above it, and follows the room. `level_db` is the embedding's. */
void earmark_impressions_foreground(earmark_impressions *state, earmark_unit_vector heard, float level_db,
                                    earmark_quantised *foreground);

/* Call it for each track after the detector's step. `foreground` is NULL in silence. True if the track's
 * sound is over, in which case its impression is whole until earmark_impressions_forget. */
bool earmark_impressions_follow(earmark_impressions *state, const earmark_detector *detector, int track,
                                const earmark_quantised *foreground, float probability);

/* Keeps it among those of the latest events, if it raised one. */
void earmark_impressions_forget(earmark_impressions *state, const earmark_detector *detector, int track);

/* That of an event which is active or among the latest, or else NULL. */
const earmark_direction *earmark_impressions_find(const earmark_impressions *state,
                                                  const earmark_detector *detector, uint32_t id,
                                                  uint32_t start_frame);

#endif
