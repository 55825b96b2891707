/* Listening through the board's own microphone, alone or with a host looking on. */
#ifndef STANDALONE_H
#define STANDALONE_H

#include "program.h"

void standalone_init(void);

/* OK if this board and this model can listen alone, or else why not. */
protocol_status standalone_available(void);

protocol_microphone standalone_mode(void);

/* Ends whatever the microphone was doing, events included, and starts afresh in a mode. */
protocol_status standalone_set_mode(protocol_microphone wanted);

/* Hears what the microphone has gathered. */
void standalone_keep_up(void);

/* How soon the sound of a whole step will have arrived. */
uint32_t standalone_idle_ms(void);

/* Serves POLL: the oldest decision that a watching host has not had, or a recording's next samples. */
void standalone_poll(program_reply *reply);

void standalone_report(protocol_state *state);

#endif
