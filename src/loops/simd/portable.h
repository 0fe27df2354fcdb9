/* Plain C, one double wide: the baseline of every CPU that is not x86-64. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define LANES 1
typedef double vec;
typedef struct { float a, b; } fvec;
typedef int mask;
typedef int fmask;

#define v_load(p) (*(p))
#define v_store(p, a) (*(p) = (a))
#define v_set(a) ((double)(a))
#define v_add(a, b) ((a) + (b))
#define v_sub(a, b) ((a) - (b))
#define v_mul(a, b) ((a) * (b))
#define v_div(a, b) ((a) / (b))
#define v_fma(a, b, c) ((a) * (b) + (c))
#define v_lt(a, b) ((a) < (b))
#define v_eq(a, b) ((a) == (b))
#define v_keep(m, a) ((m) ? (a) : 0.0)
#define v_select(m, a, b) ((m) ? (a) : (b))
#define v_bits(m) (m)
#define v_transpose(from, at, to, to_pitch) (*(to) = (from)[0][at])

static inline vec v_max(vec a, vec b) { return a > b ? a : b; }

static inline vec v_to_exponent(vec a) {
    uint64_t bits;
    memcpy(&bits, &a, 8);
    bits <<= 52;
    memcpy(&a, &bits, 8);
    return a;
}

static inline vec v_exponent(vec a) {
    uint64_t bits;
    memcpy(&bits, &a, 8);
    bits = bits >> 52 | TWO_TO_52;
    memcpy(&a, &bits, 8);
    return a;
}

static inline fvec f_pair(float a, float b) { fvec r = {a, b}; return r; }
static inline fvec f_load(const float *p) { return f_pair(p[0], p[1]); }
static inline void f_store(float *p, fvec x) { p[0] = x.a; p[1] = x.b; }
static inline fvec f_set(float a) { return f_pair(a, a); }
static inline fvec f_add(fvec x, fvec y) { return f_pair(x.a + y.a, x.b + y.b); }
static inline fvec f_fma(fvec x, fvec y, fvec z) { return f_pair(x.a * y.a + z.a, x.b * y.b + z.b); }
static inline fmask f_lt(fvec x, fvec y) { return (x.a < y.a) | (x.b < y.b) << 1; }
static inline fmask f_eq(fvec x, fvec y) { return (x.a == y.a) | (x.b == y.b) << 1; }
static inline fvec f_select(fmask m, fvec x, fvec y) { return f_pair(m & 1 ? x.a : y.a, m & 2 ? x.b : y.b); }
static inline fvec f_min(fvec x, fvec y) { return f_select(f_lt(x, y), x, y); }
static inline fvec f_max(fvec x, fvec y) { return f_select(f_lt(y, x), x, y); }
#define f_keep(m, x) f_select(m, x, f_set(0))
#define f_bits(m) (m)
#define f_narrow(a, b) f_pair((float)(a), (float)(b))
