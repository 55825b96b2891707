/* What the bundle ships for the learner to measure against: real examples of its labels, and everyday
 * sounds. A bundle may have none. They are generated, and stay in flash. */
#ifndef EARMARK_REFERENCES_H
#define EARMARK_REFERENCES_H

#include "direction.h"

enum { EARMARK_EVERYDAY = EARMARK_LABELS }; /* the group that follows those of the labels */

/* Group g runs from earmark_reference_starts[g] to earmark_reference_starts[g + 1]. */
extern const earmark_quantised earmark_references[];
extern const uint16_t earmark_reference_starts[EARMARK_EVERYDAY + 2];

/* As a taught sound holds its name. */
extern const uint8_t earmark_label_names[EARMARK_LABELS][sizeof((earmark_taught_sound *)0)->name];

#endif
