/* The Discovery's left MEMS microphone, through DFSDM channel 3, filter 0 and DMA1 channel 4. */
#include "drivers.h"
#include "wiring.h"

enum {
    /* 8 MHz * 43 / 7 / 24 is the microphone's 2.048 MHz clock, and that / 128 is 15,997 samples a second. */
    PLL_N = 43,
    PLL_P = 7,
    CLOCK_DIVIDER = 24,
    OVERSAMPLING = 128,
    SINC_ORDER = 3, /* so that full scale is 128^3 = 2^21 */
    CHANNEL = 3,
    DMA_CHANNEL = 4, /* request 0, which CSELR holds from reset */
    ALTERNATE_FUNCTION = 6,
};

static const gpio_pin power = {'H', 1}, clock = {'C', 2}, data = {'C', 7};
static dma_channel_registers *const dma = &DMA1->channels[DMA_CHANNEL - 1];
static uint32_t ring_words;

bool board_has_microphone(void) { return wiring.has_microphone; }

static void start_audio_clock(void) {
    if (RCC->CR & RCC_CR_PLLSAI2RDY) return;
    RCC->PLLSAI2CFGR = PLL_N << RCC_PLLSAI2CFGR_PLLSAI2N_Pos | PLL_P << RCC_PLLSAI2CFGR_PLLSAI2PDIV_Pos |
                       RCC_PLLSAI2CFGR_PLLSAI2PEN;
    RCC->CR |= RCC_CR_PLLSAI2ON;
    while (!(RCC->CR & RCC_CR_PLLSAI2RDY)) continue;
    RCC->CCIPR |= RCC_CCIPR_SAI1SEL_0; /* the DFSDM's audio clock is SAI1's */
    enable_clock(&RCC->APB2ENR, RCC_APB2ENR_SAI1EN | RCC_APB2ENR_DFSDM1EN);
}

void board_microphone_start(int32_t *ring, uint32_t words) {
    start_audio_clock();
    gpio_make_output(power, true);
    gpio_make_alternate(clock, ALTERNATE_FUNCTION, false);
    gpio_make_alternate(data, ALTERNATE_FUNCTION, false);

    enable_clock(&RCC->AHB1ENR, RCC_AHB1ENR_DMA1EN);
    ring_words = words;
    dma->CPAR = (uintptr_t)&DFSDM1_Filter0->FLTRDATAR;
    dma->CMAR = (uintptr_t)ring;
    dma->CNDTR = words;
    dma->CCR = DMA_CCR_MSIZE_1 | DMA_CCR_PSIZE_1 | DMA_CCR_MINC | DMA_CCR_CIRC | DMA_CCR_HTIE | DMA_CCR_TCIE |
               DMA_CCR_EN;

    /* Each block's settings can be written only while it is off, so its enable bit comes last. */
    DFSDM1_Channel0->CHCFGR1 = DFSDM_CHCFGR1_CKOUTSRC | (CLOCK_DIVIDER - 1) << DFSDM_CHCFGR1_CKOUTDIV_Pos;
    DFSDM1_Channel0->CHCFGR1 |= DFSDM_CHCFGR1_DFSDMEN;
    DFSDM1_Channel3->CHCFGR1 = DFSDM_CHCFGR1_SPICKSEL_0;
    DFSDM1_Channel3->CHCFGR1 |= DFSDM_CHCFGR1_CHEN;
    DFSDM1_Filter0->FLTFCR = SINC_ORDER << DFSDM_FLTFCR_FORD_Pos | (OVERSAMPLING - 1)
                                                                       << DFSDM_FLTFCR_FOSR_Pos;
    DFSDM1_Filter0->FLTCR1 =
        DFSDM_FLTCR1_FAST | CHANNEL << DFSDM_FLTCR1_RCH_Pos | DFSDM_FLTCR1_RDMAEN | DFSDM_FLTCR1_RCONT;
    DFSDM1_Filter0->FLTCR1 |= DFSDM_FLTCR1_DFEN;
    DFSDM1_Filter0->FLTCR1 |= DFSDM_FLTCR1_RSWSTART;
}

void board_microphone_stop(void) {
    DFSDM1_Filter0->FLTCR1 &= ~DFSDM_FLTCR1_DFEN;
    DFSDM1_Channel3->CHCFGR1 &= ~DFSDM_CHCFGR1_CHEN;
    DFSDM1_Channel0->CHCFGR1 &= ~DFSDM_CHCFGR1_DFSDMEN;
    dma->CCR = 0;
    gpio_write(power, false);
}

uint32_t board_microphone_position(void) {
    const uint32_t position = (ring_words - dma->CNDTR) % ring_words;
    memory_barrier();
    return position;
}
