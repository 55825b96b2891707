/* A product that knows nothing of Earmark but earmark.h. The test fills `pcm` and reads `sounds`. */
#include "earmark.h"

int16_t pcm[6 * 48000];
uint32_t sample_rate_hz, samples, block;

struct {
    uint32_t id, ended, start_ms, end_ms;
    float confidence, peak_db;
    char label[64];
} sounds[64];
uint32_t heard;

static void on_sound(const earmark_sound *sound, void *context) {
    const uint32_t i = (*(uint32_t *)context)++;
    sounds[i].id = sound->id;
    sounds[i].ended = sound->ended;
    sounds[i].start_ms = (uint32_t)sound->start_ms;
    sounds[i].end_ms = (uint32_t)sound->end_ms;
    sounds[i].confidence = sound->confidence;
    sounds[i].peak_db = sound->peak_db;
    for (int at = 0; (sounds[i].label[at] = sound->label[at]); at++) continue;
}

int main(void) {
    heard = 0;
    earmark_status status = earmark_init(sample_rate_hz, on_sound, &heard);
    for (uint32_t at = 0; at < samples && !status; at += block)
        status = earmark_feed(pcm + at, samples - at < block ? samples - at : block);
    return (int)(status ? status : earmark_finish());
}
