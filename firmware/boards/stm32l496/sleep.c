/* Time and sleep. There is no tick: TIM2 counts by itself, and wakes the core only at a deadline.
 *
 * No handler runs. The interrupts that end a sleep are enabled only while PRIMASK holds them back, and their
 * flags are cleared only after it. So what happened while the core was busy ends the next sleep at once. */
#include "drivers.h"
#include "wiring.h"

/* The prescaler has 16 bits, too few to count whole milliseconds. */
enum { COUNTS_PER_MS = 2, LONGEST_SLEEP_MS = 4000 };

static uint32_t milliseconds, counted;

void timer_start(void) {
    enable_clock(&RCC->APB1ENR1, RCC_APB1ENR1_TIM2EN);
    TIM2->PSC = CLOCK_HZ / (1000 * COUNTS_PER_MS) - 1;
    TIM2->EGR = TIM_EGR_UG; /* or the prescaler would wait for the counter to wrap */
    TIM2->DIER = TIM_DIER_CC1IE;
    TIM2->CR1 = TIM_CR1_CEN;
}

uint32_t board_milliseconds(void) {
    const uint32_t elapsed = (TIM2->CNT - counted) / COUNTS_PER_MS;
    counted += elapsed * COUNTS_PER_MS;
    milliseconds += elapsed;
    return milliseconds;
}

/* Sets the bits of the interrupts that end a sleep, in one of the NVIC's rows of registers. */
static void mark_wakers(reg *row) {
    const uint32_t console = wiring.console.uart == LPUART1 ? LPUART1_IRQn : USART2_IRQn;
    row[0] = 1u << TIM2_IRQn | 1u << DMA1_Channel4_IRQn;
    row[console / 32] = 1u << console % 32;
}

void board_sleep(uint32_t most_ms) {
    if (!most_ms) return;
    __asm volatile("cpsid i" ::: "memory");
    TIM2->CCR1 = TIM2->CNT + COUNTS_PER_MS * (most_ms < LONGEST_SLEEP_MS ? most_ms : LONGEST_SLEEP_MS);
    mark_wakers(NVIC_ISER);
    __asm volatile("dsb\nwfi" ::: "memory");
    mark_wakers(NVIC_ICER);
    TIM2->SR = 0;
    wiring.console.uart->ICR = USART_ICR_CMCF;
    if (RCC->AHB1ENR & RCC_AHB1ENR_DMA1EN) DMA1->IFCR = DMA_IFCR_CGIF4;
    memory_barrier();
    mark_wakers(NVIC_ICPR);
    __asm volatile("dsb\nisb\ncpsie i" ::: "memory");
}
