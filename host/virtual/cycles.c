/* Unicorn hooks that add up Cortex-M4 cycles, with an STM32L4's flash accelerator. See cycles.py. */
#include <stdbool.h>
#include <stdint.h>

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED
#endif

enum { FLASH_START = 0x08000000, LINE_BYTES = 8, LINES = (1 << 20) / LINE_BYTES };
enum { FLASH_REGION_BYTES = 0x08000000 };
enum { CODE_CACHE_LINES = 128, DATA_CACHE_LINES = 32, PIPELINE_REFILL = 2, IT_BITS = 0x0600FC00 };

/* The lines in a cache form a ring, newest first, through the extra node LINES. Lines that are a MiB
 * apart are taken for one, and seldom meet. */
typedef struct {
    uint32_t newer[LINES + 1], older[LINES + 1], held;
    bool holds[LINES];
} cache;

typedef int (*register_access)(void *cpu, int id, uint32_t *value);

/* Python fills in and reads this part. */
typedef struct {
    uint64_t cycles;
    void (*price)(uint32_t address, uint32_t size);
    register_access read_register, write_register;
    int32_t status_register, execution_register, pc_register, wait_states;
    uint32_t flash_bytes;
    uint8_t *cycles_at, *size_at; /* of the instruction at each halfword; a size of 0 is not priced yet */
    uint8_t *overlaps_at;         /* 1 for a load that was priced as pipelined with the one before */
} settings;

typedef struct {
    settings shared;
    uint32_t fall_through, current_line;
    uint64_t line_arrived;
    bool accessed_flash;
    cache code, data;
} counter;

EXPORTED uint32_t counter_size(void) { return sizeof(counter); }

static void unlink_line(cache *lines, uint32_t line) {
    lines->newer[lines->older[line]] = lines->newer[line];
    lines->older[lines->newer[line]] = lines->older[line];
}

/* Makes the line the newest, and tells whether it was there already. */
static bool touch(cache *lines, uint32_t capacity, uint32_t line) {
    const bool held = lines->holds[line];
    if (lines->held == 0) lines->newer[LINES] = lines->older[LINES] = LINES;
    if (held) {
        unlink_line(lines, line);
    } else if (lines->held < capacity) {
        lines->held++;
    } else {
        lines->holds[lines->newer[LINES]] = false;
        unlink_line(lines, lines->newer[LINES]);
    }
    lines->holds[line] = true;
    lines->older[line] = lines->older[LINES];
    lines->newer[line] = LINES;
    lines->newer[lines->older[LINES]] = line;
    lines->older[LINES] = line;
    return held;
}

/* While one line runs, the prefetcher is already reading the next. */
static void enter_line(counter *state, uint32_t line) {
    if (!touch(&state->code, CODE_CACHE_LINES, line % LINES)) {
        const uint64_t now = state->shared.cycles, wait = (uint64_t)state->shared.wait_states;
        const uint64_t prefetched = state->line_arrived + wait + 1;
        const uint64_t ready =
            line == state->current_line + 1 && prefetched < now + wait ? prefetched : now + wait;
        if (ready > now) state->shared.cycles = ready;
    }
    state->current_line = line;
    state->line_arrived = state->shared.cycles;
}

EXPORTED void counter_on_block(void *cpu, uint64_t address, uint32_t size, counter *state) {
    (void)cpu;
    settings *shared = &state->shared;
    if (address != state->fall_through) shared->cycles += PIPELINE_REFILL;
    state->fall_through = (uint32_t)address + size;
    const uint32_t start = (uint32_t)address - FLASH_START;
    if (start >= shared->flash_bytes) {
        shared->cycles += size / 2;
        return;
    }
    for (uint32_t offset = start; offset < start + size && offset < shared->flash_bytes;) {
        const uint32_t halfword = offset / 2;
        if (!shared->size_at[halfword]) shared->price(FLASH_START + offset, start + size - offset);
        offset += shared->size_at[halfword] ? shared->size_at[halfword] : 2;
        const uint32_t line = (offset - 1) / LINE_BYTES;
        if (line != state->current_line) enter_line(state, line);
        shared->cycles += shared->cycles_at[halfword];
    }
}

EXPORTED void counter_on_access(void *cpu, int kind, uint64_t address, int size, int64_t value,
                                counter *state) {
    (void)kind;
    (void)value;
    settings *shared = &state->shared;
    /* To call a memory hook Unicorn saves the IT state, and never clears it when the IT block ends. */
    uint32_t status = 0;
    shared->read_register(cpu, shared->status_register, &status);
    if (status & IT_BITS) {
        status &= ~(uint32_t)IT_BITS;
        shared->write_register(cpu, shared->execution_register, &status);
    }
    /* The bus splits an unaligned access into aligned halfwords and bytes. */
    if (size <= 4 && address % (uint64_t)size) shared->cycles += size == 4 && address % 2 ? 2 : 1;
    /* Flash and RAM are on separate buses, and a load pipelines only with another on its own. */
    const uint64_t offset = address - FLASH_START;
    const bool in_flash = offset < FLASH_REGION_BYTES;
    if (in_flash != state->accessed_flash) {
        uint32_t pc = 0;
        shared->read_register(cpu, shared->pc_register, &pc);
        if (pc - FLASH_START < shared->flash_bytes)
            shared->cycles += shared->overlaps_at[(pc - FLASH_START) / 2];
        state->accessed_flash = in_flash;
    }
    if (in_flash && !touch(&state->data, DATA_CACHE_LINES, (uint32_t)offset / LINE_BYTES % LINES)) {
        shared->cycles += (uint64_t)shared->wait_states;
    }
}
