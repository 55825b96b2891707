/* Clocks, the cycle counter, the watchdog, the LED and the button. */
#include <string.h>

#include "drivers.h"
#include "wiring.h"

enum {
    FLASH_WAIT_STATES = 4,
    /* 16 MHz / 2 * 20 / 2. The microphone's PLL shares the first divider, and needs 8 MHz from it. */
    PLL_M = 2,
    PLL_N = 20,
    PLL_R = 2,
    /* 32 kHz / 128 / 2500: ten seconds, or 9.4 from the fastest oscillator in the data sheet. */
    WATCHDOG_DIVIDE_BY_128 = 5,
    WATCHDOG_RELOAD = 2500,
};

/* Neither board comes with a fast crystal fitted, so the PLL runs from the internal oscillator. */
static void start_clock(void) {
    FLASH->ACR = FLASH_WAIT_STATES | FLASH_ACR_PRFTEN | FLASH_ACR_ICEN | FLASH_ACR_DCEN;
    while ((FLASH->ACR & FLASH_ACR_LATENCY) != FLASH_WAIT_STATES) continue;
    RCC->CR |= RCC_CR_HSION;
    while (!(RCC->CR & RCC_CR_HSIRDY)) continue;
    RCC->PLLCFGR = RCC_PLLCFGR_PLLSRC_HSI | (PLL_M - 1) << RCC_PLLCFGR_PLLM_Pos |
                   PLL_N << RCC_PLLCFGR_PLLN_Pos | (PLL_R / 2 - 1) << RCC_PLLCFGR_PLLR_Pos |
                   RCC_PLLCFGR_PLLREN;
    RCC->CR |= RCC_CR_PLLON;
    while (!(RCC->CR & RCC_CR_PLLRDY)) continue;
    RCC->CFGR = RCC_CFGR_SW_PLL;
    while ((RCC->CFGR & RCC_CFGR_SWS) != RCC_CFGR_SWS_PLL) continue;
}

static void start_cycle_counter(void) {
    DEMCR |= DEMCR_TRCENA;
    DWT_CTRL |= DWT_CTRL_CYCCNTENA_Msk;
}

static void start_watchdog(void) {
    DBGMCU_APB1FZR1 |= DBGMCU_APB1FZR1_DBG_IWDG_STOP; /* or a breakpoint would reset the board */
    IWDG->KR = IWDG_KEY_ENABLE;
    IWDG->KR = IWDG_KEY_WRITE_ACCESS_ENABLE;
    IWDG->PR = WATCHDOG_DIVIDE_BY_128;
    IWDG->RLR = WATCHDOG_RELOAD;
    while (IWDG->SR) continue;
    board_feed_watchdog();
}

void board_init(void) {
    reset_note_cause();
    start_watchdog();
    start_clock();
    timer_start();
    start_cycle_counter();
    enable_clock(&RCC->AHB1ENR, RCC_AHB1ENR_CRCEN); /* ST's network runtime will not start without it */
    gpio_make_output(wiring.led, !wiring.led_active_high);
    gpio_make_input(wiring.button);
    uart_start();
}

void board_identify(protocol_identity *identity) {
    const uint32_t serial[] = {UID[0], UID[1], UID[2]};
    memcpy(identity->board, wiring.name, sizeof identity->board);
    memcpy(identity->serial, serial, sizeof identity->serial);
    identity->clock_hz = CLOCK_HZ;
    reset_identify(identity);
    start_cycle_counter(); /* the debugger that flashed the board may have stopped it as it left */
}

const uint8_t *board_image(uint32_t *bytes) {
    *bytes = (uintptr_t)image_end - (uintptr_t)image_start;
    return (const uint8_t *)image_start;
}

uint32_t board_cycles(void) { return DWT_CYCCNT; }

void board_set_led(bool lit) { gpio_write(wiring.led, lit == wiring.led_active_high); }

bool board_button(void) { return gpio_read(wiring.button); }

void board_feed_watchdog(void) { IWDG->KR = IWDG_KEY_RELOAD; }
