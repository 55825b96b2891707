/* Convolutions, depthwise convolutions and fully connected layers.
 * Each output is its bias, plus the sum of weight * (input - input_zero) over its window, rescaled. */
#include "common.h"

/* Inputs and weights are raised by 128, since a Cortex-M0 loads only unsigned bytes in one instruction.
 * `bias` makes up for the inputs' rise and zero point. The weights lie in tiles of TILE channels x TILE
 * inputs, along the window and then by channel. Sums may wrap on the way, but their results fit. */
enum { RAISED = 128, TILE = 4 };

typedef struct {
    sliding_window window;
    const uint8_t *weights;
    const uint32_t *bias;
    int32_t input_zero;
    rescaling rescale;
} convolution_s8_layer;

/* Weights: rows x columns x output channels. */
typedef struct {
    sliding_window window;
    const int8_t *weights;
    const int32_t *bias;
    int32_t input_zero;
    rescaling rescale;
} depthwise_s8_layer;

/* Weights: output channels x rows x columns x `depth`, the input channels that each output reads. */
typedef struct {
    sliding_window window;
    int32_t depth;
    const float *weights, *bias;
    float low, high;
} convolution_f32_layer;

/* The first input channel that an output channel reads, which is 0 unless the layer is depthwise. */
static inline int32_t first_channel(const sliding_window *window, int32_t depth, int32_t channel) {
    return depth == window->in_channels ? 0 : channel / (window->out_channels / window->in_channels);
}

/* Copies the raised inputs under one window to `patch`, and gives their sum. */
static inline uint32_t gather_window(const convolution_s8_layer *layer, const int8_t *input, int32_t row,
                                     int32_t column, uint8_t *restrict patch) {
    const sliding_axis *rows = &layer->window.rows, *columns = &layer->window.columns;
    const int32_t depth = layer->window.in_channels;
    const uint8_t padding = (uint8_t)(layer->input_zero + RAISED);
    uint32_t total = 0;
    for (int32_t i = 0; i < rows->size; i++) {
        const int32_t y = under_tap(rows, row, i);
        for (int32_t j = 0; j < columns->size; j++, patch += depth) {
            const int32_t x = under_tap(columns, column, j);
            if (y < 0 || x < 0) {
                for (int32_t k = 0; k < depth; k++) patch[k] = padding;
                total += (uint32_t)depth * padding;
                continue;
            }
            const int8_t *pixel = &input[(y * columns->inputs + x) * depth];
            for (int32_t k = 0; k < depth; k++) total += patch[k] = (uint8_t)(pixel[k] + RAISED);
        }
    }
    return total;
}

/* `multiply_tiles` adds weight * input over a patch of whole tiles to the sums of `groups` x TILE channels.
 */
#if defined(__AVX512VNNI__) && defined(__clang__)
/* One instruction takes four tiles. It wants signed weights, so they are lowered again, and leave no excess.
 */
enum { GROUPS_AT_ONCE = 4, WEIGHTS_RISE = 0 };
typedef uint32_t one_tile __attribute__((vector_size(TILE * TILE)));
typedef uint32_t four_tiles __attribute__((vector_size(4 * TILE * TILE)));
#define ADD_PRODUCTS(type, sums, inputs, weights)                                                            \
    do {                                                                                                     \
        type raised;                                                                                         \
        __builtin_memcpy(&raised, weights, sizeof raised);                                                   \
        __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(raised ^ 0x80808080U));                \
    } while (0)

static inline void multiply_tiles(const uint8_t *weights, const uint8_t *patch, int32_t length,
                                  int32_t groups, uint32_t *sums) {
    four_tiles wide[GROUPS_AT_ONCE] = {{0}};
    int32_t k = 0;
    for (; k + 4 * TILE <= length; k += 4 * TILE) {
        one_tile words;
        __builtin_memcpy(&words, &patch[k], sizeof words);
        const four_tiles inputs =
            __builtin_shufflevector(words, words, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3);
        for (int32_t group = 0; group < groups; group++) {
            ADD_PRODUCTS(four_tiles, wide[group], inputs, &weights[TILE * (group * length + k)]);
        }
    }
    for (int32_t group = 0; group < groups; group++, sums += TILE) {
        one_tile total, parts[4];
        __builtin_memcpy(&total, sums, sizeof total);
        __builtin_memcpy(parts, &wide[group], sizeof parts);
        total += parts[0] + parts[1] + parts[2] + parts[3];
        for (int32_t rest = k; rest < length; rest += TILE) {
            uint32_t word;
            __builtin_memcpy(&word, &patch[rest], sizeof word);
            const one_tile inputs = {word, word, word, word};
            ADD_PRODUCTS(one_tile, total, inputs, &weights[TILE * (group * length + rest)]);
        }
        __builtin_memcpy(sums, &total, sizeof total);
    }
}
#elif (defined(__SSE2__) || defined(__ARM_NEON)) && (defined(__clang__) || __GNUC__ >= 9)
enum { GROUPS_AT_ONCE = 4, WEIGHTS_RISE = RAISED };
typedef uint8_t tile_bytes __attribute__((vector_size(TILE * TILE)));
typedef uint32_t tile_rows __attribute__((vector_size(TILE * TILE)));
typedef uint16_t tile_values __attribute__((vector_size(2 * TILE * TILE)));
typedef int16_t tile_signed __attribute__((vector_size(2 * TILE * TILE)));
typedef uint32_t tile_pairs __attribute__((vector_size(2 * TILE * TILE)));

static inline void multiply_tiles(const uint8_t *weights, const uint8_t *patch, int32_t length,
                                  int32_t groups, uint32_t *sums) {
    tile_pairs pairs[GROUPS_AT_ONCE] = {{0}};
    for (int32_t k = 0; k < length; k += TILE) {
        uint32_t word;
        __builtin_memcpy(&word, &patch[k], sizeof word);
        const tile_values inputs =
            __builtin_convertvector((tile_bytes)(tile_rows){word, word, word, word}, tile_values);
        for (int32_t group = 0; group < groups; group++) {
            tile_bytes bytes;
            __builtin_memcpy(&bytes, &weights[TILE * (group * length + k)], sizeof bytes);
            const tile_values tile = __builtin_convertvector(bytes, tile_values);
#ifdef __AVX2__
            pairs[group] += (tile_pairs)__builtin_ia32_pmaddwd256((tile_signed)tile, (tile_signed)inputs);
#else
            const tile_pairs products = (tile_pairs)(tile * inputs);
            pairs[group] += (products & 0xFFFF) + (products >> 16);
#endif
        }
    }
    for (int32_t group = 0; group < groups; group++) {
        for (int32_t i = 0; i < TILE; i++) *sums++ += pairs[group][2 * i] + pairs[group][2 * i + 1];
    }
}
#else
enum { GROUPS_AT_ONCE = 1, WEIGHTS_RISE = RAISED };
/* Merged into its caller, it would run out of a Cortex-M0's eight registers. */
#ifdef __GNUC__
#define ALONE __attribute__((noinline, unused))
#else
#define ALONE
#endif
/* After a ReLU, most raised inputs are 0. The sums are negated, as GCC adds by way of a ninth register. */
#define ADD_PRODUCTS(k)                                                                                      \
    if ((input = patch[k])) {                                                                                \
        a -= weights[k] * input;                                                                             \
        b -= weights[TILE + (k)] * input;                                                                    \
        c -= weights[2 * TILE + (k)] * input;                                                                \
        d -= weights[3 * TILE + (k)] * input;                                                                \
    }

ALONE static void multiply_group(const uint8_t *weights, const uint8_t *patch, const uint8_t *end,
                                 uint32_t *sums) {
    uint32_t a = 0, b = 0, c = 0, d = 0, input;
    do {
        ADD_PRODUCTS(0)
        ADD_PRODUCTS(1)
        ADD_PRODUCTS(2)
        ADD_PRODUCTS(3)
        weights += TILE * TILE;
        patch += TILE;
    } while (patch != end);
    sums[0] -= a, sums[1] -= b, sums[2] -= c, sums[3] -= d;
}

static inline void multiply_tiles(const uint8_t *weights, const uint8_t *patch, int32_t length,
                                  int32_t groups, uint32_t *sums) {
    (void)groups;
    multiply_group(weights, patch, patch + length, sums);
}
#endif

static inline void rescale_all(rescaling how, const int32_t *sums, int32_t count, int8_t *restrict output) {
    if (how.factor || GROUPS_AT_ONCE == 1) {
        const int32_t cuts_at_zero = how.low >= how.zero;
        for (int32_t i = 0; i < count; i++) {
            output[i] = cuts_at_zero && sums[i] <= 0 ? (int8_t)how.low : rescale(&how, i, sums[i]);
        }
    } else { /* With nothing to choose, this becomes vector code. */
        for (int32_t i = 0; i < count; i++) {
            output[i] = to_output(
                &how, scale_rounding_twice(sums[i], (multiplier){how.mantissa[i], how.exponent[i]}));
        }
    }
}

/* `sums` has room for one position's outputs, and `patch` for a window, each rounded up to whole tiles. */
static inline void convolution_s8(const convolution_s8_layer *layer, const int8_t *input, uint32_t *sums,
                                  uint8_t *patch, int8_t *output) {
    const sliding_window *window = &layer->window;
    const int32_t channels = window->out_channels;
    const uint32_t *bias = layer->bias;
    int32_t length = window->rows.size * window->columns.size * window->in_channels;
    while (length % TILE) patch[length++] = 0;
    for (int32_t row = 0; row < window->rows.outputs; row++) {
        for (int32_t column = 0; column < window->columns.outputs; column++, output += channels) {
            const uint32_t excess = WEIGHTS_RISE * gather_window(layer, input, row, column, patch);
            for (int32_t i = 0; i < channels; i++) sums[i] = bias[i] - excess;
            int32_t done = 0;
            for (; done + GROUPS_AT_ONCE * TILE <= channels; done += GROUPS_AT_ONCE * TILE) {
                multiply_tiles(&layer->weights[done * length], patch, length, GROUPS_AT_ONCE, &sums[done]);
            }
            for (; done < channels; done += TILE) {
                multiply_tiles(&layer->weights[done * length], patch, length, 1, &sums[done]);
            }
            rescale_all(layer->rescale, (const int32_t *)sums, channels, output);
        }
    }
}

/* Adds one tap's products to the sums. Each input channel feeds `copies` neighbouring outputs. */
static inline void add_tap(const depthwise_s8_layer *layer, const int8_t *pixel, const int8_t *weights,
                           int32_t copies, int32_t *restrict sums) {
    const int32_t depth = layer->window.in_channels;
    const int16_t zero = (int16_t)layer->input_zero;
    if (copies == 1) {
        for (int32_t k = 0; k < depth; k++) sums[k] += weights[k] * (int16_t)(pixel[k] - zero);
        return;
    }
    for (int32_t k = 0; k < depth; k++) {
        for (int32_t copy = 0; copy < copies; copy++) *sums++ += *weights++ * (pixel[k] - zero);
    }
}

/* `sums` has room for one position's outputs. */
static inline void depthwise_s8(const depthwise_s8_layer *layer, const int8_t *input, int32_t *sums,
                                int8_t *output) {
    const sliding_axis rows = layer->window.rows, columns = layer->window.columns;
    const int32_t depth = layer->window.in_channels, channels = layer->window.out_channels,
                  copies = channels / depth;
    for (int32_t row = 0; row < rows.outputs; row++) {
        for (int32_t column = 0; column < columns.outputs; column++, output += channels) {
            const int8_t *weights = layer->weights;
            for (int32_t channel = 0; channel < channels; channel++) sums[channel] = layer->bias[channel];
            for (int32_t i = 0; i < rows.size; i++) {
                for (int32_t j = 0; j < columns.size; j++, weights += channels) {
                    const int32_t y = under_tap(&rows, row, i), x = under_tap(&columns, column, j);
                    if (y >= 0 && x >= 0)
                        add_tap(layer, &input[(y * columns.inputs + x) * depth], weights, copies, sums);
                }
            }
            rescale_all(layer->rescale, sums, channels, output);
        }
    }
}

static inline void convolution_f32(const convolution_f32_layer *layer, const float *input, float *output) {
    const sliding_axis rows = layer->window.rows, columns = layer->window.columns;
    const int32_t depth = layer->depth, pitch = layer->window.in_channels,
                  channels = layer->window.out_channels;
    for (int32_t row = 0; row < rows.outputs; row++) {
        for (int32_t column = 0; column < columns.outputs; column++) {
            const float *weights = layer->weights;
            for (int32_t channel = 0; channel < channels; channel++) {
                const float *first = &input[first_channel(&layer->window, depth, channel)];
                float sum = 0.0F;
                for (int32_t i = 0; i < rows.size; i++) {
                    for (int32_t j = 0; j < columns.size; j++, weights += depth) {
                        const int32_t y = under_tap(&rows, row, i), x = under_tap(&columns, column, j);
                        if (y < 0 || x < 0) continue;
                        const float *pixel = &first[(y * columns.inputs + x) * pitch];
                        for (int32_t k = 0; k < depth; k++) sum += weights[k] * pixel[k];
                    }
                }
                *output++ = clamp_float(sum + layer->bias[channel], layer->low, layer->high);
            }
        }
    }
}
