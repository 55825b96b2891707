/* A hook for Unicorn that counts instructions, a block at a time. instructions.py fills in the struct. */
#include <stdint.h>

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED
#endif

typedef struct {
    uint64_t executed;
    const uint16_t *code;
    uint32_t start, nbytes, is_thumb;
} counter;

EXPORTED void count_block(void *cpu, uint64_t address, uint32_t nbytes, counter *count) {
    (void)cpu;
    const uint32_t offset = (uint32_t)address - count->start;
    if (offset >= count->nbytes) return;
    for (uint32_t at = offset / 2; at < (offset + nbytes) / 2; count->executed++) {
        const uint16_t first = count->code[at];
        const int is_long = count->is_thumb ? first >= 0xE800 : (first & 3) == 3;
        at += is_long ? 2 : 1;
    }
}
