/* One step of an int8 LSTM, after its two dense layers. */
#include "integers.h"

/* 1 / (1 + e^-x) - 1/2 in Q1.14, for x of 0 or more. The last entry holds beyond. */
typedef struct {
    const int16_t *bases; /* one for each 128 offsets */
    const uint8_t *offsets;
    int32_t last;
} quotient_table;

typedef struct {
    int32_t units;
    quotient_table gate_table, cell_table;
    int32_t gate_mantissas[4], gate_exponents[4]; /* for the sums on the hidden state */
    int32_t cell_bits;                            /* of fraction */
    int32_t cell_gain;                            /* from the cell state to the entry for twice its value */
    int32_t low, high;                            /* of the cell state */
    multiplier factor;                            /* from Q0.30 to the hidden state */
    int32_t zero;
} lstm_cell_layer;

static inline int32_t lstm_quotient(const quotient_table *table, int32_t x) {
    const int32_t index = clamp(x < 0 ? -x : x, 0, table->last);
    return table->bases[index >> 7] + table->offsets[index];
}

/* Both give Q0.15. */
static inline int32_t lstm_logistic(const quotient_table *table, int32_t x) {
    const int32_t share = saturate(2 * lstm_quotient(table, x) + (1 << 14), 2);
    return x < 0 ? INT16_MAX - share : share;
}

static inline int32_t lstm_tanh(const quotient_table *table, int32_t twice_x) {
    const int32_t size = saturate(4 * lstm_quotient(table, twice_x), 2);
    return twice_x < 0 ? -size : size;
}

/* The sums come to Q3.12, for the gates that admit, keep, propose and show, in this order. */
static inline void lstm_cell(const lstm_cell_layer *layer, const int16_t *from_input,
                             const int32_t *from_hidden, int16_t *cell, int8_t *hidden) {
    const quotient_table *table = &layer->gate_table;
    for (int32_t unit = 0; unit < layer->units; unit++) {
        int32_t sums[4];
        for (int32_t gate = 0, at = unit; gate < 4; gate++, at += layer->units) {
            const multiplier factor = {layer->gate_mantissas[gate], layer->gate_exponents[gate]};
            sums[gate] = saturate(from_input[at] + scale_rounding_twice(from_hidden[at], factor), 2);
        }
        const int32_t kept = shift_right(lstm_logistic(table, sums[1]) * cell[unit], 15);
        const int32_t admitted = lstm_logistic(table, sums[0]) * lstm_tanh(table, 2 * sums[2]);
        cell[unit] =
            (int16_t)clamp(kept + shift_right(admitted, 30 - layer->cell_bits), layer->low, layer->high);
        const int32_t shown =
            lstm_logistic(table, sums[3]) * lstm_tanh(&layer->cell_table, cell[unit] * layer->cell_gain);
        hidden[unit] = (int8_t)saturate(scale_rounding_twice(shown, layer->factor) + layer->zero, 1);
    }
}
