/* Values that outlast resets and power cuts, under keys from 1 to PROTOCOL_STORE_KEYS.
 * Whenever power is cut, a key holds its old value or its new one, and no other key changes. */
#ifndef STORE_H
#define STORE_H

#include <stdint.h>

#include "protocol.h"

/* Finds what flash holds. `keep_up`, unless NULL, is called at least every 30 ms while writing. */
void store_init(void (*keep_up)(void));

/* The length of a key's value: 0 if it has none. */
uint32_t store_size(uint32_t key);

/* Copies part of a value. */
protocol_status store_read(uint32_t key, uint32_t offset, void *into, uint32_t bytes);

/* Replaces a value. An empty one deletes the key. */
protocol_status store_put(uint32_t key, const void *value, uint32_t bytes);

/* The same in parts, from offset 0 and in order. The value changes when its last byte is written.
 * A part at offset 0 abandons any write that is unfinished. */
protocol_status store_put_part(protocol_store_part part, const void *data, uint32_t bytes);

/* The next writes must be of these keys, a bit for each. All change as the last is written, or none does. */
protocol_status store_join(uint32_t keys);

/* Drops any write that is unfinished, and any that are joined to it. */
void store_abandon(void);

/* Goes up by one each time that a key's value is replaced, so that a reader knows to read it again. */
uint32_t store_changes(uint32_t key);

#endif
