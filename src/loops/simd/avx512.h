/* AVX-512 F and DQ. With CGNB_SIMDE the same text runs on any CPU, for the tests. */
#include <stddef.h>
#ifdef CGNB_SIMDE
#include "simde_shim.h"
#else
#include <immintrin.h>
#endif

#define LANES 8
typedef __m512d vec;
typedef __m512 fvec;
typedef __mmask8 mask;
typedef __mmask16 fmask;

#define v_load _mm512_loadu_pd
#define v_store _mm512_storeu_pd
#define v_set _mm512_set1_pd
#define v_add _mm512_add_pd
#define v_sub _mm512_sub_pd
#define v_mul _mm512_mul_pd
#define v_div _mm512_div_pd
#define v_max _mm512_max_pd
#define v_fma _mm512_fmadd_pd
#define v_lt(a, b) _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ)
#define v_eq(a, b) _mm512_cmp_pd_mask(a, b, _CMP_EQ_OQ)
#define v_keep _mm512_maskz_mov_pd
#define v_select(m, a, b) _mm512_mask_blend_pd(m, b, a)
#define v_bits(m) ((int)(m))
#define v_to_exponent(a) _mm512_castsi512_pd(_mm512_slli_epi64(_mm512_castpd_si512(a), 52))
#define v_exponent(a) _mm512_castsi512_pd(_mm512_or_si512(_mm512_srli_epi64(_mm512_castpd_si512(a), 52), _mm512_set1_epi64(TWO_TO_52)))
#define v_pick(table, index) _mm512_permutex2var_pd(v_load(table), _mm512_castpd_si512(index), v_load((table) + 8))

/* Loading halves does the widest step of a transpose in the load unit. */
static inline vec halves(const double *low, const double *high) {
    return _mm512_insertf64x4(_mm512_castpd256_pd512(_mm256_loadu_pd(low)), _mm256_loadu_pd(high), 1);
}

static inline void v_transpose(const double *const *from, ptrdiff_t at, double *to, ptrdiff_t to_pitch) {
    const __m512i first = _mm512_set_epi64(13, 12, 5, 4, 9, 8, 1, 0);
    const __m512i second = _mm512_set_epi64(15, 14, 7, 6, 11, 10, 3, 2);
    for (int j = 0; j < 8; j += 4) {
        vec r[4];
        for (int i = 0; i < 4; i++) r[i] = halves(from[i] + at + j, from[i + 4] + at + j);
        vec even01 = _mm512_unpacklo_pd(r[0], r[1]), odd01 = _mm512_unpackhi_pd(r[0], r[1]);
        vec even23 = _mm512_unpacklo_pd(r[2], r[3]), odd23 = _mm512_unpackhi_pd(r[2], r[3]);
        v_store(to + j * to_pitch, _mm512_permutex2var_pd(even01, first, even23));
        v_store(to + (j + 1) * to_pitch, _mm512_permutex2var_pd(odd01, first, odd23));
        v_store(to + (j + 2) * to_pitch, _mm512_permutex2var_pd(even01, second, even23));
        v_store(to + (j + 3) * to_pitch, _mm512_permutex2var_pd(odd01, second, odd23));
    }
}

#define f_load _mm512_loadu_ps
#define f_store _mm512_storeu_ps
#define f_set _mm512_set1_ps
#define f_add _mm512_add_ps
#define f_min _mm512_min_ps
#define f_max _mm512_max_ps
#define f_fma _mm512_fmadd_ps
#define f_lt(a, b) _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ)
#define f_eq(a, b) _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ)
#define f_keep _mm512_maskz_mov_ps
#define f_select(m, a, b) _mm512_mask_blend_ps(m, b, a)
#define f_bits(m) ((int)(m))
#define f_narrow(a, b) _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(a)), _mm512_cvtpd_ps(b), 1)
