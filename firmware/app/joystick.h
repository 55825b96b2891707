/* Teaching with no host: a new sound is whatever the board hears while the joystick is held. */
#ifndef JOYSTICK_H
#define JOYSTICK_H

#include <stdint.h>

/* Also drops a lesson that the joystick has begun. */
void joystick_reset(void);

void joystick_poll(void);

/* How soon it must be polled again. */
uint32_t joystick_idle_ms(void);

#endif
