#include "impressions.h"

#include <stddef.h>
#include <string.h>

#include "maths.h"

#define ROOM_RATE (0.5f / EARMARK_WINDOW_STEPS) /* a time constant of two windows */
#define RISEN_DB 8.0f
#define ROOM_SHARE                                                                                           \
    0.9f /* that is taken out. All of it would leave nothing of the room itself, grown louder */

void earmark_impressions_next_stream(earmark_impressions *state) {
    memset(state, 0, offsetof(earmark_impressions, ended));
}

void earmark_impressions_foreground(earmark_impressions *state, earmark_unit_vector heard, float level_db,
                                    earmark_quantised *foreground) {
    const float height_db = earmark_clamp(level_db, EARMARK_NO_SOUND_DB, 0) - EARMARK_NO_SOUND_DB;
    if (state->room_db <= 0) state->room_db = height_db;
    const float risen = earmark_clamp((height_db - state->room_db) / RISEN_DB, 0, 1);
    float sum[EARMARK_DIRECTION_SIZE] = {0};
    earmark_quantise(state->room, foreground);
    const earmark_unit_vector room = earmark_unit_of(foreground);
    earmark_accumulate(sum, heard, 1);
    earmark_accumulate(sum, room, -ROOM_SHARE * risen * earmark_max(0, earmark_cosine(heard, room)));
    earmark_quantise(sum, foreground);
    memcpy(foreground->direction.values + EARMARK_PADDED_SIZE, heard.direction->values + EARMARK_PADDED_SIZE,
           EARMARK_TONES_SIZE);

    const float rate = ROOM_RATE * (1 - risen);
    for (int i = 0; i < EARMARK_DIRECTION_SIZE; i++) state->room[i] *= 1 - rate;
    earmark_accumulate(state->room, heard, rate);
    state->room_db += earmark_max(rate, ROOM_RATE / 4) * (height_db - state->room_db);
}

static void add(earmark_impression *impression, earmark_unit_vector step, float weight) {
    float sum[EARMARK_DIRECTION_SIZE] = {0};
    const earmark_quantised before = impression->mean;
    earmark_accumulate(sum, earmark_unit_of(&before), impression->length);
    earmark_accumulate(sum, step, weight);
    earmark_quantise(sum, &impression->mean);
    const earmark_unit_vector mean = earmark_unit_of(&impression->mean);
    impression->length = impression->length * earmark_cosine(mean, earmark_unit_of(&before)) +
                         weight * earmark_cosine(mean, step);
}

bool earmark_impressions_follow(earmark_impressions *state, const earmark_detector *detector, int track,
                                const earmark_quantised *foreground, float probability) {
    const earmark_settings *settings = &detector->settings;
    const earmark_track *followed = &detector->tracks[track];
    earmark_impression *impression = &state->tracks[track];
    const float release = settings->tuning.release * settings->thresholds[track];
    const bool is_sounding = foreground && probability >= release && !settings->muted[track] &&
                             (track >= EARMARK_LABELS || track != EARMARK_UNKNOWN_LABEL);
    if (is_sounding) add(impression, earmark_unit_of(foreground), probability);
    if (impression->length <= 0) return false;
    impression->share = earmark_max(impression->share, followed->smoothed / settings->thresholds[track]);
    if (followed->active) impression->raised = true;
    return !followed->active && !followed->waited && (impression->raised || !is_sounding);
}

void earmark_impressions_forget(earmark_impressions *state, const earmark_detector *detector, int track) {
    if (state->tracks[track].raised) {
        const uint32_t place = state->ended++ % EARMARK_KEPT_EMBEDDINGS;
        state->kept[place].id = detector->tracks[track].event.id;
        state->kept[place].start_frame = detector->tracks[track].event.start_frame;
        state->kept[place].direction = state->tracks[track].mean.direction;
    }
    state->tracks[track] = (earmark_impression){0};
}

const earmark_direction *earmark_impressions_find(const earmark_impressions *state,
                                                  const earmark_detector *detector, uint32_t id,
                                                  uint32_t start_frame) {
    for (int track = 0; track < EARMARK_TRACKS; track++) {
        const earmark_event *event = &detector->tracks[track].event;
        if (state->tracks[track].raised && event->id == id && event->start_frame == start_frame)
            return &state->tracks[track].mean.direction;
    }
    for (uint32_t age = 1; age <= EARMARK_KEPT_EMBEDDINGS && age <= state->ended; age++) {
        const uint32_t place = (state->ended - age) % EARMARK_KEPT_EMBEDDINGS;
        if (state->kept[place].id == id && state->kept[place].start_frame == start_frame)
            return &state->kept[place].direction;
    }
    return NULL;
}
