/* AVX2 with FMA. */
#include <immintrin.h>
#include <stddef.h>

#define LANES 4
typedef __m256d vec;
typedef __m256 fvec;
typedef __m256d mask;
typedef __m256 fmask;

#define v_load _mm256_loadu_pd
#define v_store _mm256_storeu_pd
#define v_set _mm256_set1_pd
#define v_add _mm256_add_pd
#define v_sub _mm256_sub_pd
#define v_mul _mm256_mul_pd
#define v_div _mm256_div_pd
#define v_max _mm256_max_pd
#define v_fma _mm256_fmadd_pd
#define v_lt(a, b) _mm256_cmp_pd(a, b, _CMP_LT_OQ)
#define v_eq(a, b) _mm256_cmp_pd(a, b, _CMP_EQ_OQ)
#define v_keep _mm256_and_pd
#define v_select(m, a, b) _mm256_blendv_pd(b, a, m)
#define v_bits _mm256_movemask_pd
#define v_to_exponent(a) _mm256_castsi256_pd(_mm256_slli_epi64(_mm256_castpd_si256(a), 52))
#define v_exponent(a) _mm256_castsi256_pd(_mm256_or_si256(_mm256_srli_epi64(_mm256_castpd_si256(a), 52), _mm256_set1_epi64x(TWO_TO_52)))

/* Loading halves does the cross-lane step of a transpose in the load unit. */
static inline vec halves(const double *low, const double *high) {
    return _mm256_insertf128_pd(_mm256_castpd128_pd256(_mm_loadu_pd(low)), _mm_loadu_pd(high), 1);
}

static inline void v_transpose(const double *const *from, ptrdiff_t at, double *to, ptrdiff_t to_pitch) {
    for (int j = 0; j < 4; j += 2) {
        vec even = halves(from[0] + at + j, from[2] + at + j);
        vec odd = halves(from[1] + at + j, from[3] + at + j);
        v_store(to + j * to_pitch, _mm256_unpacklo_pd(even, odd));
        v_store(to + (j + 1) * to_pitch, _mm256_unpackhi_pd(even, odd));
    }
}

#define f_load _mm256_loadu_ps
#define f_store _mm256_storeu_ps
#define f_set _mm256_set1_ps
#define f_add _mm256_add_ps
#define f_min _mm256_min_ps
#define f_max _mm256_max_ps
#define f_fma _mm256_fmadd_ps
#define f_lt(a, b) _mm256_cmp_ps(a, b, _CMP_LT_OQ)
#define f_eq(a, b) _mm256_cmp_ps(a, b, _CMP_EQ_OQ)
#define f_keep _mm256_and_ps
#define f_select(m, a, b) _mm256_blendv_ps(b, a, m)
#define f_bits _mm256_movemask_ps
#define f_narrow(a, b) _mm256_insertf128_ps(_mm256_castps128_ps256(_mm256_cvtpd_ps(a)), _mm256_cvtpd_ps(b), 1)
