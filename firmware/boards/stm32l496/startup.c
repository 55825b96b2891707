/* The vector table, and what runs before main. */
#include <string.h>

#include "drivers.h"
#include "registers.h"

enum { INTERRUPTS = 91 };

int main(void);

typedef void (*handler)(void);

/* No interrupt is ever taken (see sleep.c). If one were, its empty vector would raise a hard fault. */
__attribute__((used, section(".vectors"))) static const struct {
    uint32_t *stack;
    handler start, nmi, faults[4], unused[9], interrupts[INTERRUPTS];
} vectors = {
    .stack = stack_end,
    .start = start_handler,
    .nmi = nmi_handler,
    .faults = {fault_handler, fault_handler, fault_handler, fault_handler},
};

void start_handler(void) {
    SCB_CPACR |= SCB_CPACR_FPU;
    SCB_VTOR = (uintptr_t)&vectors;
    __asm volatile("dsb\nisb" ::: "memory");
    memcpy(data_start, data_source, (uintptr_t)data_end - (uintptr_t)data_start);
    memset(bss_start, 0, (uintptr_t)bss_end - (uintptr_t)bss_start);
    main();
}
