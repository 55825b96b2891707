/* Between float32 and integers. `lowest` is -128 for int8 and 0 for uint8. */
#include "common.h"

typedef struct {
    int32_t count, zero, lowest;
    float scale;
} quantize_layer;

typedef quantize_layer dequantize_layer, quantize_s16_layer, dequantize_s16_layer;

/* Doubling is exact, so the halves that it truncates to round away from zero without error. */
static inline int32_t nearest_step(float steps) {
    const int32_t halves =
        steps > -65536.0F ? (steps < 65536.0F ? (int32_t)(2.0F * steps) : 131072) : -131072;
    return halves - halves / 2;
}

static inline void quantize(const quantize_layer *layer, const float *input, uint8_t *output) {
    const quantize_layer how = *layer;
    for (int32_t i = 0; i < how.count; i++) {
        output[i] =
            (uint8_t)clamp(nearest_step(input[i] / how.scale) + how.zero, how.lowest, how.lowest + 255);
    }
}

static inline void dequantize(const dequantize_layer *layer, const uint8_t *input, float *output) {
    const dequantize_layer how = *layer;
    for (int32_t i = 0; i < how.count; i++) {
        output[i] = how.scale * (float)((uint8_t)(input[i] - how.lowest) + how.lowest - how.zero);
    }
}

static inline void quantize_s16(const quantize_s16_layer *layer, const float *input, int16_t *output) {
    const quantize_layer how = *layer;
    for (int32_t i = 0; i < how.count; i++) {
        output[i] = (int16_t)clamp(nearest_step(input[i] / how.scale) + how.zero, INT16_MIN, INT16_MAX);
    }
}

static inline void dequantize_s16(const dequantize_s16_layer *layer, const int16_t *input, float *output) {
    const quantize_layer how = *layer;
    for (int32_t i = 0; i < how.count; i++) output[i] = how.scale * (float)(input[i] - how.zero);
}
