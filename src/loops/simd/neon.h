/* NEON on 64-bit Arm. */
#include <arm_neon.h>
#include <stddef.h>

#define LANES 2
typedef float64x2_t vec;
typedef float32x4_t fvec;
typedef uint64x2_t mask;
typedef uint32x4_t fmask;

#define v_load(p) vld1q_f64(p)
#define v_store(p, a) vst1q_f64(p, a)
#define v_set vdupq_n_f64
#define v_add vaddq_f64
#define v_sub vsubq_f64
#define v_mul vmulq_f64
#define v_div vdivq_f64
#define v_max vmaxq_f64
#define v_fma(a, b, c) vfmaq_f64(c, a, b)
#define v_lt vcltq_f64
#define v_eq vceqq_f64
#define v_keep(m, a) vreinterpretq_f64_u64(vandq_u64(m, vreinterpretq_u64_f64(a)))
#define v_select vbslq_f64
#define v_to_exponent(a) vreinterpretq_f64_u64(vshlq_n_u64(vreinterpretq_u64_f64(a), 52))
#define v_exponent(a) vreinterpretq_f64_u64(vorrq_u64(vshrq_n_u64(vreinterpretq_u64_f64(a), 52), vdupq_n_u64(TWO_TO_52)))

static inline int v_bits(mask m) { return (int)((vgetq_lane_u64(m, 0) & 1) | (vgetq_lane_u64(m, 1) & 2)); }

static inline void v_transpose(const double *const *from, ptrdiff_t at, double *to, ptrdiff_t to_pitch) {
    vec a = v_load(from[0] + at), b = v_load(from[1] + at);
    v_store(to, vzip1q_f64(a, b));
    v_store(to + to_pitch, vzip2q_f64(a, b));
}

#define f_load(p) vld1q_f32(p)
#define f_store(p, a) vst1q_f32(p, a)
#define f_set vdupq_n_f32
#define f_add vaddq_f32
#define f_min vminq_f32
#define f_max vmaxq_f32
#define f_fma(a, b, c) vfmaq_f32(c, a, b)
#define f_lt vcltq_f32
#define f_eq vceqq_f32
#define f_keep(m, a) vreinterpretq_f32_u32(vandq_u32(m, vreinterpretq_u32_f32(a)))
#define f_select vbslq_f32
#define f_narrow(a, b) vcvt_high_f32_f64(vcvt_f32_f64(a), b)

static inline int f_bits(fmask m) {
    static const uint32_t bit[4] = {1, 2, 4, 8};
    return (int)vaddvq_u32(vandq_u32(m, vld1q_u32(bit)));
}
