/* For each pitch that an alarm may have, two things are followed: its level, and its contrast with the
 * bands beside it. A pulse stands out of a pause by either, since an echo keeps the contrast up and a
 * clatter the level. Beats are found with a low bar, and then judged together by their times. */
#include "rhythm.h"

#include <string.h>

#include "detector.h"
#include "earmark_frontend_settings.h"
#include "maths.h"

#if EARMARK_PITCHES

#define UNITS_PER_DB 2.0f
#define PURE_DB 18.0f /* a greater contrast says nothing more, and only follows the noise beside the tone */
#define TONAL_SHARE 0.8f  /* of a beat's strength: the contrast of what would break a pause */
#define PAUSE_DB 4.0f     /* if it came this close to the pulses' level */
#define DEPTH_WEIGHT 3.0f /* echoes fill the pauses in a burst, so a little ripple counts for much */
#define REPEAT_WEIGHT 8.0f
#define LONE_TONE_DB 3.0f    /* off the contrast of a single partial, which chance gives more easily */
#define FAINTEST_DB 3.0f     /* the least strength of a beat */
#define CLEAR_DB 12.0f       /* a beat counts for no more than this, so that one cannot carry the others */
#define STEADY_DB 2.5f       /* any more change of level within a beat is taken off its strength */
#define SAME_LEVEL_DB 4.0f   /* an alarm stays where it is, so its beats are equally loud */
#define T3_EVIDENCE_DB 28.0f /* from five or six pulses */
#define T4_EVIDENCE_DB 10.0f /* from two bursts */

enum {
    /* A beat is judged this long after its onset, when the pause behind it has been heard. */
    T3_DELAY = EARMARK_FRAMES(860),
    T4_DELAY = 5 * EARMARK_FRAMES(220),
    MARGIN = EARMARK_FRAMES(100),        /* by which an onset may be misplaced */
    T4_SUSPECTED = EARMARK_FRAMES(2200), /* for about as long as a network remembers the burst */
    SAME_BEAT = EARMARK_FRAMES(600),
    /* From onset to onset. The standards' 10% is widened by how roughly a noisy onset is found. */
    T3_PERIOD = EARMARK_FRAMES(1000),
    T3_SLACK = EARMARK_FRAMES(170),
    T3_PAUSE_SLACK = EARMARK_FRAMES(280),
    T4_SOONEST = EARMARK_FRAMES(4950),
    T4_LATEST = EARMARK_FRAMES(6550),
    T4_SAVING_LATEST = EARMARK_FRAMES(67500), /* after four minutes, the pause may grow to a minute */
};

/* From a beat's onset to its end, and from there until the next sign of the alarm is overdue. */
static const struct {
    uint32_t delay, length, patience;
} timings[EARMARK_RHYTHMS] = {
    [EARMARK_T3] = {T3_DELAY, EARMARK_FRAMES(500), EARMARK_FRAMES(5000)},
    [EARMARK_T4] = {T4_DELAY, EARMARK_FRAMES(700), EARMARK_FRAMES(7000)},
};

typedef struct {
    float level_db, contrast_db;
} tone;

/* One pitch's recent past, with times counted in frames from a supposed onset. */
typedef struct {
    const earmark_rhythm *rhythm;
    uint32_t pitch;
    int32_t onset_row;
} view;

typedef struct {
    float level_db, strength_db;
    float fit_db; /* the higher, the truer the onset */
} reading;

static earmark_sums sums_at(view seen, int32_t frame) {
    const int32_t row = seen.onset_row + frame;
    return seen.rhythm->history[row < 0 ? row + EARMARK_RHYTHM_FRAMES : row][seen.pitch];
}

static inline tone mean(view seen, int32_t from, int32_t to) {
    const earmark_sums before = sums_at(seen, from), after = sums_at(seen, to);
    const float scale = 1 / (UNITS_PER_DB * (float)(to - from));
    return (tone){scale * (float)(int16_t)(after.level - before.level),
                  scale * (float)(int16_t)(after.contrast - before.contrast)};
}

static float level_at(view seen, int32_t frame) { return mean(seen, frame, frame + 1).level_db; }

static float above(tone pulse, tone pause) {
    return earmark_max(pulse.level_db - pause.level_db, pulse.contrast_db - pause.contrast_db);
}

static void add_share(tone *sum, tone part, float share) {
    sum->level_db += share * part.level_db;
    sum->contrast_db += share * part.contrast_db;
}

static float distance(float a, float b) { return a > b ? a - b : b - a; }

/* A beat is no stronger than it is tonal, and is weaker if its level changes, as a chime's or a voice's does.
 */
static float strength_of(float above_db, float contrast_db, float change_db) {
    return earmark_min(above_db, contrast_db) - earmark_max(0, change_db - STEADY_DB);
}

static reading read_t3_pulse(view seen) {
    const tone whole = mean(seen, EARMARK_FRAMES(40), EARMARK_FRAMES(420));
    if (whole.contrast_db < FAINTEST_DB) return (reading){0};
    const tone early = mean(seen, EARMARK_FRAMES(40), EARMARK_FRAMES(220));
    const tone late = mean(seen, EARMARK_FRAMES(220), EARMARK_FRAMES(420));
    const tone before = mean(seen, -EARMARK_FRAMES(260), -EARMARK_FRAMES(40));
    const tone after = mean(seen, EARMARK_FRAMES(640), T3_DELAY);
    const float strength_db =
        strength_of(earmark_min(above(early, before), above(late, after)),
                    earmark_min(early.contrast_db, late.contrast_db), early.level_db - late.level_db);
    const float edge_db = above(mean(seen, 0, EARMARK_FRAMES(120)), mean(seen, -EARMARK_FRAMES(120), 0));
    return (reading){whole.level_db, strength_db, edge_db};
}

/* A room can bend a pulse into any shape, but it bends each of the four alike. This is the mean change of
 * level that comes again a period later, which is about 0 for noise and for a steady tone. */
static float repeated_change_db(view seen, int32_t period) {
    enum { LAG = EARMARK_FRAMES(40) };
    float sum_db = 0;
    for (int32_t at = LAG + 1; at < 3 * period; at++) {
        const float first = level_at(seen, at) - level_at(seen, at - LAG);
        const float again = level_at(seen, at + period) - level_at(seen, at + period - LAG);
        sum_db += (distance(first, -again) - distance(first, again)) / 2;
    }
    return sum_db / (float)(3 * period - LAG - 1);
}

/* Where pulses are crisp, one more before or after them may fall between the places that were looked at. */
static bool has_neighbour(view seen, int32_t period, tone pulse) {
    enum { SPAN = EARMARK_FRAMES(60) };
    for (int32_t at = 0; at + SPAN < period; at++)
        if (above(pulse, mean(seen, at - period - 1, at - period - 1 + SPAN)) < 1 ||
            above(pulse, mean(seen, 4 * period + at, 4 * period + at + SPAN)) < 1)
            return true;
    return false;
}

/* The pulses' places before the first and after the fourth must be empty, or it is some other count. */
static reading read_t4_burst_at(view seen, int32_t period) {
    const int32_t on = period / 2, smear = EARMARK_FRAMES(20);
    tone pulse = {0}, pause = {0};
    float lowest_db = UINT8_MAX, highest_db = 0;
    for (int32_t i = 0; i < 4; i++) {
        const tone each = mean(seen, i * period + smear, i * period + on);
        add_share(&pulse, each, 1 / 4.0f);
        lowest_db = earmark_min(lowest_db, each.level_db);
        highest_db = earmark_max(highest_db, each.level_db);
    }
    for (int32_t i = 0; i < 3; i++)
        add_share(&pause, mean(seen, i * period + on + smear, (i + 1) * period), 1 / 3.0f);
    float apart_db = CLEAR_DB;
    const int32_t halves[] = {-period - smear, -on - smear, 4 * period + smear, 4 * period + on};
    for (int i = 0; i < 4; i++)
        apart_db = earmark_min(apart_db, above(pulse, mean(seen, halves[i], halves[i] + on - smear)));
    const float most_db = strength_of(apart_db, pulse.contrast_db, highest_db - lowest_db);
    if (most_db < FAINTEST_DB) return (reading){0};
    if (pulse.level_db - pause.level_db > SAME_LEVEL_DB && has_neighbour(seen, period, pulse))
        return (reading){0};
    const float ripple_db =
        earmark_max(DEPTH_WEIGHT * above(pulse, pause), REPEAT_WEIGHT * repeated_change_db(seen, period));
    return (reading){pulse.level_db, earmark_min(most_db, ripple_db), pulse.level_db};
}

static reading read_t4_burst(view seen) {
    reading best = {0};
    if (mean(seen, 0, EARMARK_FRAMES(700)).contrast_db < FAINTEST_DB / 2) return best;
    for (int32_t period = EARMARK_FRAMES(180); period <= EARMARK_FRAMES(220); period++) {
        const reading next = read_t4_burst_at(seen, period);
        if (next.strength_db + next.fit_db > best.strength_db + best.fit_db) best = next;
    }
    return best;
}

static uint8_t to_byte(float value) { return (uint8_t)earmark_clamp(value, 0, UINT8_MAX); }

/* False if it is a worse reading of the newest beat. */
static bool keep_beat(earmark_beat *beats, reading found, uint32_t onset_frame) {
    const earmark_beat beat = {onset_frame, to_byte(found.level_db),
                               to_byte(UNITS_PER_DB * found.strength_db),
                               to_byte(found.strength_db + found.fit_db)};
    if (!beats->strength || onset_frame - beats->onset_frame > SAME_BEAT)
        memmove(beats + 1, beats, (EARMARK_RHYTHM_BEATS - 1) * sizeof *beats);
    else if (beat.fit <= beats->fit)
        return false;
    *beats = beat;
    return true;
}

static float evidence_db(earmark_beat beat) {
    return earmark_min((float)beat.strength / UNITS_PER_DB, CLEAR_DB);
}

static uint32_t age(const earmark_beat *beats, int index) {
    return beats->onset_frame - beats[index].onset_frame;
}

static bool is_like_newest(const earmark_beat *beats, int index) {
    return beats[index].strength && distance(beats[index].level_db, beats->level_db) <= SAME_LEVEL_DB;
}

/* Whether a pitch stayed well below the newest beat's level, between two ages before that beat's onset. */
static bool is_pause(const earmark_rhythm *rhythm, uint32_t pitch, const earmark_beat *newest,
                     uint32_t from_age, uint32_t to_age) {
    const uint32_t in_block = rhythm->frame % EARMARK_RHYTHM_BLOCK_FRAMES,
                   since = rhythm->frame - newest->onset_frame - in_block;
    const uint32_t nearest = (since + to_age) / EARMARK_RHYTHM_BLOCK_FRAMES + 1,
                   furthest = (since + from_age) / EARMARK_RHYTHM_BLOCK_FRAMES;
    const float tonal_db = TONAL_SHARE * evidence_db(*newest);
    for (uint32_t back = nearest; back < furthest && back < EARMARK_RHYTHM_BLOCKS; back++) {
        const uint32_t block = (rhythm->newest_block + EARMARK_RHYTHM_BLOCKS - back) % EARMARK_RHYTHM_BLOCKS;
        const earmark_block heard = rhythm->blocks[block][pitch];
        if ((float)heard.level_db > (float)newest->level_db - PAUSE_DB &&
            (float)heard.contrast_db >= tonal_db)
            return false;
    }
    return true;
}

/* Walks back from the newest pulse through one whole cycle before its own. One of six may be masked.
 * Returns the age of the first that was heard, or 0 if the rhythm is not there. */
static uint32_t t3_age(const earmark_rhythm *rhythm, uint32_t pitch, int pulses_in_cycle) {
    const earmark_beat *beats = rhythm->beats[EARMARK_T3][pitch];
    uint32_t found_age = 0, expected = 0, slack = 0;
    int found = 1;
    float sum_db = evidence_db(*beats);
    for (int back = 1; back < pulses_in_cycle + 3; back++) {
        const bool over_pause = back == pulses_in_cycle;
        const uint32_t later_age = expected;
        expected += over_pause ? 2 * T3_PERIOD : T3_PERIOD;
        slack += over_pause ? T3_PAUSE_SLACK : T3_SLACK;
        for (int i = 1; i < EARMARK_RHYTHM_BEATS; i++) {
            if (!is_like_newest(beats, i) || age(beats, i) - (expected - slack) > 2 * slack) continue;
            found++;
            sum_db += evidence_db(beats[i]);
            found_age = expected = age(beats, i);
            slack = 0;
            break;
        }
        if (over_pause && !is_pause(rhythm, pitch, beats, expected - T3_DELAY, later_age + MARGIN)) return 0;
    }
    const bool fits = found >= 5 && sum_db >= T3_EVIDENCE_DB &&
                      is_pause(rhythm, pitch, beats, expected + T3_PERIOD + MARGIN, expected + MARGIN);
    return fits ? found_age : 0;
}

static uint32_t t4_age(const earmark_rhythm *rhythm, uint32_t pitch) {
    const earmark_beat *beats = rhythm->beats[EARMARK_T4][pitch];
    /* Echoes of T3's pulses can ripple like faint bursts. */
    const float needed_db = rhythm->alarms[EARMARK_T3].heard ? 2 * T4_EVIDENCE_DB : T4_EVIDENCE_DB;
    for (int i = 1; i < EARMARK_RHYTHM_BEATS; i++) {
        if (!is_like_newest(beats, i) || age(beats, i) < T4_SOONEST || age(beats, i) > T4_LATEST) continue;
        if (evidence_db(*beats) + evidence_db(beats[i]) >= needed_db &&
            is_pause(rhythm, pitch, beats, age(beats, i) - T4_DELAY, MARGIN))
            return age(beats, i);
    }
    return 0;
}

static void judge(earmark_rhythm *rhythm, int kind, uint32_t pitch) {
    const earmark_beat *beats = rhythm->beats[kind][pitch];
    uint32_t first_age = kind == EARMARK_T3 ? t3_age(rhythm, pitch, 2) : t4_age(rhythm, pitch);
    if (kind == EARMARK_T3 && !first_age) first_age = t3_age(rhythm, pitch, 3);
    const bool goes_on =
        kind == EARMARK_T4 && rhythm->t4_pitch == pitch + 1 && evidence_db(*beats) >= CLEAR_DB * 0.75f;
    if (kind == EARMARK_T4 && evidence_db(*beats) >= T4_EVIDENCE_DB / 2 &&
        is_pause(rhythm, pitch, beats, T4_SOONEST / 2, MARGIN))
        rhythm->alarms[kind].suspected_frames = T4_SUSPECTED;
    if (!first_age && !goes_on) return;
    if (kind == EARMARK_T4) rhythm->t4_pitch = pitch + 1;
    rhythm->alarms[kind] = (earmark_alarm){.heard = true,
                                           .start_frame = beats->onset_frame - first_age,
                                           .end_frame = beats->onset_frame + timings[kind].length};
}

static tone partial_at(const float *frame, const earmark_pitch *pitch, int partial) {
    const float *band = &frame[pitch->band[partial]];
    const float beside = band[-pitch->reach[partial]] / 2 + band[pitch->reach[partial]] / 2;
    return (tone){earmark_clamp(*band, -200, 200), earmark_clamp(*band - beside, -PURE_DB, PURE_DB)};
}

static tone tone_at(const float *frame, const earmark_pitch *pitch) {
    tone mixed = {0, pitch->partials == 1 ? -LONE_TONE_DB : 0};
    for (int i = 0; i < pitch->partials; i++)
        add_share(&mixed, partial_at(frame, pitch, i), 1 / (float)pitch->partials);
    return mixed;
}

static void record(earmark_rhythm *rhythm, const float *frame, float level_db) {
    rhythm->gain += EARMARK_GAIN_RATE * (earmark_power_of(level_db) - rhythm->gain);
    const float offset_db = earmark_decibels(rhythm->gain + EARMARK_QUIETEST) - EARMARK_NO_SOUND_DB;
    const earmark_sums *last = rhythm->history[rhythm->newest];
    rhythm->newest = (rhythm->newest + 1) % EARMARK_RHYTHM_FRAMES;
    rhythm->frame++;
    for (int pitch = 0; pitch < EARMARK_PITCHES; pitch++) {
        const tone now = tone_at(frame, &earmark_pitches[pitch]);
        rhythm->history[rhythm->newest][pitch] = (earmark_sums){
            (uint16_t)(last[pitch].level +
                       (int32_t)(UNITS_PER_DB * earmark_clamp(now.level_db + offset_db, 0, UINT8_MAX))),
            (uint16_t)(last[pitch].contrast + (int32_t)(UNITS_PER_DB * now.contrast_db))};
    }
}

static void record_block(earmark_rhythm *rhythm) {
    rhythm->newest_block = (rhythm->newest_block + 1) % EARMARK_RHYTHM_BLOCKS;
    for (uint32_t pitch = 0; pitch < EARMARK_PITCHES; pitch++) {
        const tone block =
            mean((view){rhythm, pitch, (int32_t)rhythm->newest}, -EARMARK_RHYTHM_BLOCK_FRAMES, 0);
        rhythm->blocks[rhythm->newest_block][pitch] =
            (earmark_block){to_byte(block.level_db), to_byte(block.contrast_db)};
    }
}

void earmark_rhythm_hear(earmark_rhythm *rhythm, const float frame[EARMARK_BANDS], float level_db) {
    record(rhythm, frame, level_db);
    if (rhythm->frame % EARMARK_RHYTHM_BLOCK_FRAMES == 0) record_block(rhythm);
    for (int kind = 0; kind < EARMARK_RHYTHMS; kind++) {
        const uint32_t delay = timings[kind].delay;
        for (uint32_t pitch = 0; pitch < EARMARK_PITCHES; pitch++) {
            const view seen = {rhythm, pitch, (int32_t)rhythm->newest - (int32_t)delay};
            const reading found = kind == EARMARK_T3 ? read_t3_pulse(seen) : read_t4_burst(seen);
            if (found.strength_db >= FAINTEST_DB &&
                keep_beat(rhythm->beats[kind][pitch], found, rhythm->frame - delay))
                judge(rhythm, kind, pitch);
        }
        rhythm->alarms[kind].suspected_frames -= rhythm->alarms[kind].suspected_frames > 0;
        const uint32_t quiet_frames = rhythm->frame - rhythm->alarms[kind].end_frame;
        if (quiet_frames > timings[kind].patience) rhythm->alarms[kind].heard = false;
        if (kind == EARMARK_T4 && quiet_frames > T4_SAVING_LATEST + T4_DELAY) rhythm->t4_pitch = 0;
    }
}

#else

void earmark_rhythm_hear(earmark_rhythm *rhythm, const float frame[EARMARK_BANDS], float level_db) {
    (void)rhythm, (void)frame, (void)level_db;
}

#endif
