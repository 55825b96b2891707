/* The STM32L496's registers that this firmware uses, under the names of its reference manual, RM0351. */
#ifndef REGISTERS_H
#define REGISTERS_H

#include <stdint.h>

typedef volatile uint32_t reg;

typedef struct {
    reg CR, ICSCR, CFGR, PLLCFGR, PLLSAI1CFGR, PLLSAI2CFGR, gap1[12];
    reg AHB1ENR, AHB2ENR, AHB3ENR, gap2, APB1ENR1, APB1ENR2, APB2ENR, gap3[9];
    reg CCIPR, gap4, BDCR, CSR;
} rcc_registers;
#define RCC ((rcc_registers *)0x40021000u)
#define RCC_CR_HSION (1u << 8)
#define RCC_CR_HSIRDY (1u << 10)
#define RCC_CR_PLLON (1u << 24)
#define RCC_CR_PLLRDY (1u << 25)
#define RCC_CR_PLLSAI2ON (1u << 28)
#define RCC_CR_PLLSAI2RDY (1u << 29)
#define RCC_CFGR_SW_PLL 3u
#define RCC_CFGR_SWS (3u << 2)
#define RCC_CFGR_SWS_PLL (3u << 2)
#define RCC_PLLCFGR_PLLSRC_HSI 2u
#define RCC_PLLCFGR_PLLM_Pos 4
#define RCC_PLLCFGR_PLLN_Pos 8
#define RCC_PLLCFGR_PLLREN (1u << 24)
#define RCC_PLLCFGR_PLLR_Pos 25
#define RCC_PLLSAI2CFGR_PLLSAI2N_Pos 8
#define RCC_PLLSAI2CFGR_PLLSAI2PEN (1u << 16)
#define RCC_PLLSAI2CFGR_PLLSAI2PDIV_Pos 27
#define RCC_AHB1ENR_DMA1EN (1u << 0)
#define RCC_AHB1ENR_DMA2EN (1u << 1)
#define RCC_AHB1ENR_CRCEN (1u << 12)
#define RCC_APB1ENR1_TIM2EN (1u << 0)
#define RCC_APB1ENR1_USART2EN (1u << 17)
#define RCC_APB1ENR1_PWREN (1u << 28)
#define RCC_APB1ENR2_LPUART1EN (1u << 0)
#define RCC_APB2ENR_SAI1EN (1u << 21)
#define RCC_APB2ENR_DFSDM1EN (1u << 24)
#define RCC_CCIPR_SAI1SEL_0 (1u << 22)
#define RCC_CSR_RMVF (1u << 23)
#define RCC_CSR_BORRSTF (1u << 27)
#define RCC_CSR_SFTRSTF (1u << 28)
#define RCC_CSR_IWDGRSTF (1u << 29)

typedef struct {
    reg CR1, CR2;
} pwr_registers;
#define PWR ((pwr_registers *)0x40007000u)
#define PWR_CR2_IOSV (1u << 9)

typedef struct {
    reg ACR, PDKEYR, KEYR, OPTKEYR, SR, CR, ECCR;
} flash_registers;
#define FLASH ((flash_registers *)0x40022000u)
#define FLASH_ACR_LATENCY 7u
#define FLASH_ACR_PRFTEN (1u << 8)
#define FLASH_ACR_ICEN (1u << 9)
#define FLASH_ACR_DCEN (1u << 10)
#define FLASH_ACR_DCRST (1u << 12)
#define FLASH_KEY1 0x45670123u
#define FLASH_KEY2 0xCDEF89ABu
#define FLASH_SR_ERRORS 0xC3FAu
#define FLASH_SR_BSY (1u << 16)
#define FLASH_CR_PG (1u << 0)
#define FLASH_CR_PER (1u << 1)
#define FLASH_CR_PNB_Pos 3
#define FLASH_CR_BKER (1u << 11)
#define FLASH_CR_STRT (1u << 16)
#define FLASH_CR_LOCK (1u << 31)
#define FLASH_ECCR_ECCD (1u << 31)
#define FLASH_BANK2_ADDRESS 0x08080000u

typedef struct {
    reg MODER, OTYPER, OSPEEDR, PUPDR, IDR, ODR, BSRR, LCKR, AFR[2];
} gpio_registers;
#define GPIO(letter) ((gpio_registers *)(0x48000000u + 0x400u * (uint32_t)((letter) - 'A')))

typedef struct {
    reg CR1, CR2, CR3, BRR, GTPR, RTOR, RQR, ISR, ICR, RDR, TDR;
} usart_registers;
#define USART2 ((usart_registers *)0x40004400u)
#define LPUART1 ((usart_registers *)0x40008000u)
#define USART_CR1_UE (1u << 0)
#define USART_CR1_RE (1u << 2)
#define USART_CR1_TE (1u << 3)
#define USART_CR1_CMIE (1u << 14)
#define USART_CR3_DMAR (1u << 6)
#define USART_CR3_DMAT (1u << 7)
#define USART_CR3_OVRDIS (1u << 12)
#define USART_ISR_TC (1u << 6)
#define USART_ICR_TCCF (1u << 6)
#define USART_ICR_CMCF (1u << 17)

typedef struct {
    reg CCR, CNDTR, CPAR, CMAR, gap;
} dma_channel_registers;
typedef struct {
    reg ISR, IFCR;
    dma_channel_registers channels[7]; /* channel 1 first */
    reg gap[5], CSELR;
} dma_registers;
#define DMA1 ((dma_registers *)0x40020000u)
#define DMA2 ((dma_registers *)0x40020400u)
#define DMA_IFCR_CGIF4 (1u << 12)
#define DMA_CCR_EN (1u << 0)
#define DMA_CCR_TCIE (1u << 1)
#define DMA_CCR_HTIE (1u << 2)
#define DMA_CCR_DIR (1u << 4)
#define DMA_CCR_CIRC (1u << 5)
#define DMA_CCR_MINC (1u << 7)
#define DMA_CCR_PSIZE_1 (1u << 9)
#define DMA_CCR_MSIZE_1 (1u << 11)

typedef struct {
    reg CHCFGR1, CHCFGR2;
} dfsdm_channel_registers;
typedef struct {
    reg FLTCR1, FLTCR2, FLTISR, FLTICR, FLTJCHGR, FLTFCR, FLTJDATAR, FLTRDATAR;
} dfsdm_filter_registers;
#define DFSDM1_Channel0 ((dfsdm_channel_registers *)0x40016000u)
#define DFSDM1_Channel3 ((dfsdm_channel_registers *)0x40016060u)
#define DFSDM1_Filter0 ((dfsdm_filter_registers *)0x40016100u)
#define DFSDM_CHCFGR1_SPICKSEL_0 (1u << 2)
#define DFSDM_CHCFGR1_CHEN (1u << 7)
#define DFSDM_CHCFGR1_CKOUTDIV_Pos 16
#define DFSDM_CHCFGR1_CKOUTSRC (1u << 30)
#define DFSDM_CHCFGR1_DFSDMEN (1u << 31)
#define DFSDM_FLTCR1_DFEN (1u << 0)
#define DFSDM_FLTCR1_RSWSTART (1u << 17)
#define DFSDM_FLTCR1_RCONT (1u << 18)
#define DFSDM_FLTCR1_RDMAEN (1u << 21)
#define DFSDM_FLTCR1_RCH_Pos 24
#define DFSDM_FLTCR1_FAST (1u << 29)
#define DFSDM_FLTFCR_FOSR_Pos 16
#define DFSDM_FLTFCR_FORD_Pos 29

typedef struct {
    reg CR1, CR2, SMCR, DIER, SR, EGR, CCMR1, CCMR2, CCER, CNT, PSC, ARR, RCR, CCR1;
} timer_registers;
#define TIM2 ((timer_registers *)0x40000000u)
#define TIM_CR1_CEN (1u << 0)
#define TIM_DIER_CC1IE (1u << 1)
#define TIM_EGR_UG (1u << 0)

typedef struct {
    reg KR, PR, RLR, SR;
} iwdg_registers;
#define IWDG ((iwdg_registers *)0x40003000u)
#define IWDG_KEY_RELOAD 0xAAAAu
#define IWDG_KEY_ENABLE 0xCCCCu
#define IWDG_KEY_WRITE_ACCESS_ENABLE 0x5555u

#define DBGMCU_APB1FZR1 (*(reg *)0xE0042008u)
#define DBGMCU_APB1FZR1_DBG_IWDG_STOP (1u << 12)
#define UID ((const reg *)0x1FFF7590u)

enum { DMA1_Channel4_IRQn = 14, TIM2_IRQn = 28, USART2_IRQn = 38, LPUART1_IRQn = 70 };

/* The Cortex-M4's own. */
#define NVIC_ISER ((reg *)0xE000E100u)
#define NVIC_ICER ((reg *)0xE000E180u)
#define NVIC_ICPR ((reg *)0xE000E280u)
#define SCB_VTOR (*(reg *)0xE000ED08u)
#define SCB_AIRCR (*(reg *)0xE000ED0Cu)
#define SCB_AIRCR_SYSTEM_RESET 0x05FA0004u
#define SCB_CPACR (*(reg *)0xE000ED88u)
#define SCB_CPACR_FPU (15u << 20)
#define DEMCR (*(reg *)0xE000EDFCu)
#define DEMCR_TRCENA (1u << 24)
#define DWT_CTRL (*(reg *)0xE0001000u)
#define DWT_CTRL_CYCCNTENA_Msk (1u << 0)
#define DWT_CYCCNT (*(reg *)0xE0001004u)

/* Orders memory accesses against each other, for the compiler and for the bus. */
static inline void memory_barrier(void) { __asm volatile("dsb" ::: "memory"); }

/* A peripheral wakes two cycles after its clock is enabled, and reading the register back takes that long. */
static inline void enable_clock(reg *enable, uint32_t bits) {
    *enable |= bits;
    (void)*enable;
}

#endif
