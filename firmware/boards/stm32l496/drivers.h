/* What the STM32L496's drivers offer each other, beyond board.h. */
#ifndef DRIVERS_H
#define DRIVERS_H

#include "board.h"

#define CLOCK_HZ 80000000u

void timer_start(void);
void uart_start(void);

/* Notes why the chip reset, and clears the flags for the next time. */
void reset_note_cause(void);
void reset_identify(protocol_identity *identity);

/* The vector table's handlers. */
void start_handler(void);
void nmi_handler(void);
void fault_handler(void);

/* Addresses from the linker script. */
extern uint32_t image_start[], image_end[], store_start[], stack_start[], stack_end[];
extern uint32_t data_source[], data_start[], data_end[], bss_start[], bss_end[];

#endif
