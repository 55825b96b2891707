/* Arithmetic that the kernels share. Shifting a negative number right is taken to keep its sign. */
#include <stdint.h>

/* A real factor: mantissa * 2^(exponent - 31). */
typedef struct {
    int32_t mantissa, exponent;
} multiplier;

/* How the sums of a layer with weights become its int8 outputs, with a factor for each channel. */
typedef struct {
    const int32_t *mantissa; /* with `exponent`, for a convolution, which rounds twice */
    const int8_t *exponent;
    const double *factor; /* for a fully connected layer, which rounds once */
    int32_t zero, low, high;
} rescaling;

/* A window's path along one axis. `before` is the padding ahead of the first input. */
typedef struct {
    int32_t inputs, outputs, size, stride, dilation, before;
} sliding_axis;

typedef struct {
    sliding_axis rows, columns;
    int32_t in_channels, out_channels;
} sliding_window;

static inline int32_t clamp(int32_t value, int32_t low, int32_t high) {
    return value < low ? low : value > high ? high : value;
}

static inline float clamp_float(float value, float low, float high) {
    return value < low ? low : value > high ? high : value;
}

/* a * b / 2^31, with halves rounded up. */
static inline int32_t high_product(int32_t a, int32_t b) {
#if defined(__ARM_ARCH_ISA_THUMB) && __ARM_ARCH_ISA_THUMB == 1
    /* A Cortex-M0 has no long multiplication, and its library's takes twice as long as this. */
    const int32_t a_high = a >> 16, b_high = b >> 16, a_low = a & 0xFFFF, b_low = b & 0xFFFF;
    const int32_t first = a_high * b_low + (int32_t)((uint32_t)a_low * (uint32_t)b_low >> 16);
    const int32_t second = a_low * b_high + (first & 0xFFFF);
    const int32_t top = a_high * b_high + (first >> 16) + (second >> 16);
    return (int32_t)(2 * (uint32_t)top + ((((uint32_t)second & 0xFFFF) + (1 << 14)) >> 15));
#else
    return (int32_t)(((int64_t)a * b + (1 << 30)) >> 31);
#endif
}

/* value / 2^bits, with halves rounded away from zero. */
static inline int32_t shift_right(int32_t value, int32_t bits) {
    const int32_t mask = (int32_t)((1U << bits) - 1);
    return (value >> bits) + ((value & mask) > (mask >> 1) + (value < 0));
}

static inline int32_t scale_rounding_twice(int32_t value, multiplier factor) {
    const int32_t left = factor.exponent > 0 ? factor.exponent : 0;
    const int32_t raised = (int32_t)((uint32_t)value << left);
    return shift_right(high_product(raised, factor.mantissa), left - factor.exponent);
}

/* Doubling is exact, so the halves that it truncates to round away from zero without error. */
static inline int32_t scale_rounding_once(int32_t value, double factor) {
    const double steps = value * factor;
    const int32_t halves = steps > -512 ? (steps < 512 ? (int32_t)(2 * steps) : 1024) : -1024;
    return halves - halves / 2;
}

/* The same without doubles, which most chips must emulate, unless the product lies too near a half. The
 * factor's top 31 bits give it in units of 2^-bits, less than two from the truth. */
static inline int32_t scale_rounding_once_quickly(int32_t value, const double *factor) {
    const union {
        double real;
        uint64_t bits;
    } parts = {*factor};
    const int32_t bits = 1022 - (int32_t)(parts.bits >> 52);
    if (bits < 1 || bits > 30) return scale_rounding_once(value, *factor);
    const int32_t units = high_product(value, (int32_t)(parts.bits >> 22 & 0x3FFFFFFF) | 1 << 30);
    const int32_t above_half = (units & ((1 << bits) - 1)) - (1 << (bits - 1));
    if (above_half > -2 && above_half < 2) return scale_rounding_once(value, *factor);
    return (units >> bits) + (above_half > 0);
}

static inline int8_t to_output(const rescaling *how, int32_t steps) {
    return (int8_t)(clamp(steps, how->low - how->zero, how->high - how->zero) + how->zero);
}

static inline int8_t rescale(const rescaling *how, int32_t channel, int32_t sum) {
    const int32_t steps =
        how->factor ? scale_rounding_once_quickly(sum, &how->factor[channel])
                    : scale_rounding_twice(sum, (multiplier){how->mantissa[channel], how->exponent[channel]});
    return to_output(how, steps);
}

/* The input under a tap of the window, or -1 in the padding. */
static inline int32_t under_tap(const sliding_axis *axis, int32_t output, int32_t tap) {
    const int32_t input = output * axis->stride + tap * axis->dilation - axis->before;
    return input < 0 || input >= axis->inputs ? -1 : input;
}

/* e^x to about one part in 10^7: 2^n times a series in what is left. */
static inline float exponential(float x) {
    if (!(x > -87.0F)) return x < 0.0F ? 0.0F : x; /* a NaN stays one */
    if (x > 88.0F) x = 88.0F;
    const int32_t n = (int32_t)(x * 1.44269504F + (x < 0.0F ? -0.5F : 0.5F));
    const float r = x - (float)n * 0.693359375F + (float)n * 2.12194440e-4F; /* ln 2, in two parts */
    const float tail = 1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720)));
    const union {
        int32_t bits;
        float value;
    } power = {(n + 127) << 23};
    return power.value * (1.0F + r * (1.0F + r * (0.5F + r * tail)));
}
