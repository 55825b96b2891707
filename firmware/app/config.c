#include "config.h"

#include "framing.h"
#include "learner.h"
#include "store.h"

static earmark_settings settings;
static uint32_t changes_seen;

static bool has_id(uint32_t track, uint32_t id) {
    if (track < EARMARK_LABELS) return id == earmark_label_ids[track];
    const char *name = earmark_learner_name(track);
    uint32_t bytes = 0;
    while (name && name[bytes]) bytes++;
    return name && id == framing_crc(0, (const uint8_t *)name, bytes);
}

static void apply(protocol_label_config entry, uint32_t version) {
    for (uint32_t label = 0; label < EARMARK_TRACKS; label++) {
        if (!has_id(label, entry.label_id)) continue;
        if (entry.threshold > 0) settings.thresholds[label] = entry.threshold;
        if (entry.muting != PROTOCOL_MUTING_DEFAULT)
            settings.muted[label] = version == 1 || entry.muting != PROTOCOL_MUTING_UNMUTED;
    }
}

void config_init(void) {
    const uint32_t key = PROTOCOL_STORE_KEY_CONFIG;
    uint32_t version;
    settings = earmark_default_settings;
    changes_seen = store_changes(key);
    if (store_read(key, 0, &version, sizeof version) != PROTOCOL_STATUS_OK || version < 1 ||
        version > PROTOCOL_CONFIG_VERSION)
        return;
    protocol_label_config entry;
    for (uint32_t at = sizeof(protocol_config);
         store_read(key, at, &entry, sizeof entry) == PROTOCOL_STATUS_OK; at += sizeof entry)
        apply(entry, version);
}

bool config_refresh(void) {
    if (changes_seen == store_changes(PROTOCOL_STORE_KEY_CONFIG)) return false;
    config_init();
    return true;
}

const earmark_settings *config_settings(void) { return &settings; }
