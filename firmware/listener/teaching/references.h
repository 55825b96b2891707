/* The real examples of its labels that a bundle ships, if any. They are generated, and stay in flash. */
#ifndef EARMARK_REFERENCES_H
#define EARMARK_REFERENCES_H

#include "direction.h"

/* A label's run from earmark_reference_starts[label] to earmark_reference_starts[label + 1]. */
extern const earmark_reference earmark_references[];
extern const uint16_t earmark_reference_starts[EARMARK_LABELS + 1];

/* As a taught sound holds its name. */
extern const uint8_t earmark_label_names[EARMARK_LABELS][sizeof((earmark_taught_sound *)0)->name];

#endif
