/* The board's end of the link: sessions, sequence numbers, repeated replies and the baud rate. */
#ifndef LINK_H
#define LINK_H

#include "program.h"

/* Starts the board and the program. */
void link_init(const program *served);

/* Answers every request that has arrived, then sleeps until there is more to do. Call it for ever. */
void link_poll(void);

#endif
