/* The console UART. DMA moves every byte, so none is lost while the network runs. */
#include "drivers.h"
#include "wiring.h"

static const console_wiring *const console = &wiring.console;
static uint8_t ring[BOARD_RECEIVE_BYTES];
static uint32_t read_index;
static bool sending;

static dma_channel_registers *channel(uint32_t number) { return &console->dma->channels[number - 1]; }

static void connect_channel(uint32_t number, reg *data) {
    console->dma->CSELR |= (uint32_t)console->dma_request << (4 * (number - 1));
    channel(number)->CPAR = (uintptr_t)data;
}

void uart_start(void) {
    enable_clock(console->clock_enable, console->clock_bit);
    enable_clock(&RCC->AHB1ENR, console->dma == DMA1 ? RCC_AHB1ENR_DMA1EN : RCC_AHB1ENR_DMA2EN);
    gpio_make_alternate(console->tx, console->alternate_function, true);
    gpio_make_alternate(console->rx, console->alternate_function, true);

    connect_channel(console->tx_channel, &console->uart->TDR);
    connect_channel(console->rx_channel, &console->uart->RDR);
    dma_channel_registers *rx = channel(console->rx_channel);
    rx->CMAR = (uintptr_t)ring;
    rx->CNDTR = sizeof ring;
    rx->CCR = DMA_CCR_MINC | DMA_CCR_CIRC | DMA_CCR_EN;

    /* An overrun would stop reception until its flag was cleared. The CRC finds a lost byte anyway. */
    console->uart->CR3 = USART_CR3_DMAR | USART_CR3_DMAT | USART_CR3_OVRDIS;
    board_set_baud(PROTOCOL_BASE_BAUD);
}

void board_set_baud(uint32_t baud) {
    /* The LPUART's divider has eight fraction bits, and 256 * CLOCK_HZ does not fit in a word. */
    const uint32_t scale = console->uart == LPUART1 ? 256 : 1;
    console->uart->CR1 = 0;
    console->uart->BRR = CLOCK_HZ / baud * scale + (CLOCK_HZ % baud * scale + baud / 2) / baud;
    /* The character to match is 0 from reset, so the end of each packet wakes the core. */
    console->uart->CR1 = USART_CR1_UE | USART_CR1_RE | USART_CR1_TE | USART_CR1_CMIE;
}

const uint8_t *board_receive(uint32_t *count) {
    const uint32_t write_index = (sizeof ring - channel(console->rx_channel)->CNDTR) % sizeof ring;
    memory_barrier();
    *count = (write_index < read_index ? sizeof ring : write_index) - read_index;
    return ring + read_index;
}

void board_consume(uint32_t count) { read_index = (read_index + count) % sizeof ring; }

void board_send(const uint8_t *bytes, uint32_t count) {
    dma_channel_registers *tx = channel(console->tx_channel);
    board_flush();
    memory_barrier();
    tx->CMAR = (uintptr_t)bytes;
    tx->CNDTR = count;
    console->uart->ICR = USART_ICR_TCCF;
    tx->CCR = DMA_CCR_MINC | DMA_CCR_DIR | DMA_CCR_EN;
    sending = true;
}

void board_flush(void) {
    dma_channel_registers *tx = channel(console->tx_channel);
    if (!sending) return;
    while (tx->CNDTR || !(console->uart->ISR & USART_ISR_TC)) continue;
    tx->CCR = 0;
    sending = false;
}
