#include "joystick.h"

#include <string.h>

#include "board.h"
#include "lesson.h"
#include "standalone.h"
#include "stream.h"
#include "teaching.h"

enum {
    LOOK_EVERY_MS = 25,
    ASK_EVERY_MS = 500,
    HOLD_MS = 1000,    /* a shorter press is taken for an accident */
    STEADY_MS = 10000, /* only a lesson this long may be of a sound that does not stand out */
    STUCK_MS = 60000,
    BEAT_MS = 125,
    BEATS = 16,
};

/* What the LED shows, a bit for each beat, lowest first. */
enum {
    LISTENING = 0x0F0F,
    ENOUGH = 0xFFFF,
    LEARNED = 0x0FF0,
    TOO_ALIKE = 0x3330,
    FAILED = 0x5555,
};

static enum { IDLE, PRESSED, TEACHING, TELLING } state;
static uint32_t since_ms, looked_ms, asked_ms;
static uint16_t pattern;
static bool was_pressed;

static void enter(int next, uint16_t shown) {
    state = next;
    pattern = shown;
    since_ms = asked_ms = board_milliseconds();
    stream_lend_led(state == TEACHING || state == TELLING);
}

void joystick_reset(void) {
    if (!EARMARK_EMBEDDING_SIZE || state == IDLE) return;
    if (state == TEACHING) earmark_lesson_cancel();
    board_set_led(false);
    enter(IDLE, 0);
}

/* The first of sound_1, sound_2... that is not taken. */
static earmark_taught_sound next_sound(void) {
    for (int number = 1;; number++) {
        earmark_taught_sound sound = {.name = "sound_", .kind = EARMARK_TAUGHT_KIND_NEW};
        char *digits = sound.name + sizeof "sound_" - 1;
        if (number >= 10) *digits++ = (char)('0' + number / 10);
        *digits = (char)('0' + number % 10);
        const uint8_t slot = earmark_learner_slot(&sound);
        if (slot == EARMARK_NO_SLOT || earmark_taught.sounds[slot].kind == EARMARK_TAUGHT_KIND_FREE)
            return sound;
    }
}

static void begin(void) {
    /* Starting afresh leaves the joystick's own click out of the window. */
    standalone_set_mode(PROTOCOL_MICROPHONE_ALONE);
    const earmark_taught_sound sound = next_sound();
    if (teaching_begin(&sound, true) == PROTOCOL_STATUS_OK)
        enter(TEACHING, LISTENING);
    else
        enter(TELLING, FAILED);
}

static bool has_a_sound(earmark_progress *progress, uint32_t elapsed_ms) {
    return earmark_lesson_report(progress) == PROTOCOL_STATUS_OK &&
           (progress->stands_out || elapsed_ms >= STEADY_MS);
}

static void end(uint32_t elapsed_ms) {
    earmark_progress progress;
    const bool learned = elapsed_ms < STUCK_MS && has_a_sound(&progress, elapsed_ms) &&
                         teaching_learn(&progress) == PROTOCOL_STATUS_OK;
    earmark_lesson_cancel();
    const bool alike =
        learned && (progress.like_slot != EARMARK_NO_SLOT || progress.heard_as != EARMARK_UNKNOWN_LABEL);
    enter(TELLING, alike ? TOO_ALIKE : learned ? LEARNED : FAILED);
}

/* A press must last a second, so the wakes that sound causes are enough to notice its start. */
uint32_t joystick_idle_ms(void) {
    return EARMARK_EMBEDDING_SIZE && state != IDLE ? program_left_ms(looked_ms, LOOK_EVERY_MS)
                                                   : PROGRAM_NO_DEADLINE;
}

void joystick_poll(void) {
    if (!EARMARK_EMBEDDING_SIZE) return;
    if (standalone_mode() != PROTOCOL_MICROPHONE_ALONE) {
        joystick_reset();
        return;
    }
    const uint32_t now_ms = board_milliseconds(), elapsed_ms = now_ms - since_ms;
    if (now_ms - looked_ms < LOOK_EVERY_MS) return;
    looked_ms = now_ms;
    const bool pressed = board_button(), held = pressed || was_pressed; /* it takes two looks to let go */
    was_pressed = pressed;
    if (state == TEACHING || state == TELLING) {
        const bool over = state == TELLING && elapsed_ms >= BEATS * BEAT_MS;
        board_set_led(!over && pattern >> (elapsed_ms / BEAT_MS % BEATS) & 1);
        if (over && !held) joystick_reset();
    }

    earmark_progress progress;
    if (state == IDLE && held) {
        enter(PRESSED, 0);
    } else if (state == PRESSED && !held) {
        enter(IDLE, 0);
    } else if (state == PRESSED && elapsed_ms >= HOLD_MS) {
        begin();
    } else if (state == TEACHING && (!held || elapsed_ms >= STUCK_MS)) {
        end(elapsed_ms);
    } else if (state == TEACHING && now_ms - asked_ms >= ASK_EVERY_MS) {
        asked_ms = now_ms;
        pattern = has_a_sound(&progress, elapsed_ms) && progress.enough ? ENOUGH : LISTENING;
    }
}
