/* Identity, resets, counters, the watchdog, the LED and the button. */
#include "hal_board.h"

#include <string.h>

#define NAME "cubemx"
#define FAULT_MARK 0xFA017ED0u
enum { STACKED_PC = 6 };

/* From CubeMX's start-up code and linker script. */
extern const uint8_t g_pfnVectors[], _sidata[], _sdata[], _edata[], _estack[];

/* Start-up leaves this section alone, so these outlast a reset. */
__attribute__((section(".noinit"))) static volatile uint32_t fault_mark, fault_address;
static protocol_reset_cause reset_cause;

__attribute__((used)) static void reset_after_fault(const uint32_t *frame) {
    const bool in_ram =
        (uintptr_t)frame >= SRAM1_BASE && (uintptr_t)(frame + STACKED_PC) < (uintptr_t)_estack;
    fault_address = in_ram ? frame[STACKED_PC] : 0;
    fault_mark = FAULT_MARK;
    NVIC_SystemReset();
}

/* Bit 2 of the return code says which stack holds the frame: an RTOS uses both. */
__attribute__((naked)) void HardFault_Handler(void) {
    __asm volatile("tst lr, #4\n"
                   "ite eq\n"
                   "mrseq r0, msp\n"
                   "mrsne r0, psp\n"
                   "b reset_after_fault");
}

void MemManage_Handler(void) __attribute__((alias("HardFault_Handler")));
void BusFault_Handler(void) __attribute__((alias("HardFault_Handler")));
void UsageFault_Handler(void) __attribute__((alias("HardFault_Handler")));

static protocol_reset_cause read_reset_flags(void) {
    if (__HAL_RCC_GET_FLAG(RCC_FLAG_IWDGRST)) return PROTOCOL_RESET_CAUSE_WATCHDOG;
    if (__HAL_RCC_GET_FLAG(RCC_FLAG_SFTRST))
        return fault_mark == FAULT_MARK ? PROTOCOL_RESET_CAUSE_FAULT : PROTOCOL_RESET_CAUSE_SOFTWARE;
    return __HAL_RCC_GET_FLAG(RCC_FLAG_BORRST) ? PROTOCOL_RESET_CAUSE_POWER : PROTOCOL_RESET_CAUSE_PIN;
}

void board_init(void) {
    reset_cause = read_reset_flags();
    fault_mark = 0;
    __HAL_RCC_CLEAR_RESET_FLAGS();
    __HAL_DBGMCU_FREEZE_IWDG();
    hal_uart_start();
}

void board_identify(protocol_identity *identity) {
    memcpy(identity->board, NAME, sizeof NAME);
    const uint32_t words[] = {HAL_GetUIDw0(), HAL_GetUIDw1(), HAL_GetUIDw2()};
    memcpy(identity->serial, words, sizeof words);
    identity->clock_hz = HAL_RCC_GetHCLKFreq();
    identity->reset_cause = (uint8_t)reset_cause;
    identity->fault_address = reset_cause == PROTOCOL_RESET_CAUSE_FAULT ? fault_address : 0;
}

const uint8_t *board_image(uint32_t *bytes) {
    *bytes = (uintptr_t)_sidata + ((uintptr_t)_edata - (uintptr_t)_sdata) - (uintptr_t)g_pfnVectors;
    return g_pfnVectors;
}

uint32_t board_milliseconds(void) { return HAL_GetTick(); }

/* The counter is started at every call, since a debugger may stop it as it leaves. */
uint32_t board_cycles(void) {
    SET_BIT(CoreDebug->DEMCR, CoreDebug_DEMCR_TRCENA_Msk);
    SET_BIT(DWT->CTRL, DWT_CTRL_CYCCNTENA_Msk);
    return DWT->CYCCNT;
}

void board_set_led(bool lit) {
    HAL_GPIO_WritePin(LED_GPIO_Port, LED_Pin, lit ? GPIO_PIN_RESET : GPIO_PIN_SET);
}

bool board_button(void) { return HAL_GPIO_ReadPin(JOY_SELECT_GPIO_Port, JOY_SELECT_Pin) == GPIO_PIN_SET; }

void board_feed_watchdog(void) { HAL_IWDG_Refresh(&hiwdg); }

/* The HAL's tick ends it within a millisecond, which suits a loop that is shared with other code. */
void board_sleep(uint32_t most_ms) {
    if (most_ms) __WFI();
}
