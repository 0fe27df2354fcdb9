/* SSE2, which every x86-64 CPU has. Multiply and add round separately. */
#include <emmintrin.h>
#include <stddef.h>

#define LANES 2
typedef __m128d vec;
typedef __m128 fvec;
typedef __m128d mask;
typedef __m128 fmask;

#define v_load _mm_loadu_pd
#define v_store _mm_storeu_pd
#define v_set _mm_set1_pd
#define v_add _mm_add_pd
#define v_sub _mm_sub_pd
#define v_mul _mm_mul_pd
#define v_div _mm_div_pd
#define v_max _mm_max_pd
#define v_fma(a, b, c) _mm_add_pd(_mm_mul_pd(a, b), c)
#define v_lt _mm_cmplt_pd
#define v_eq _mm_cmpeq_pd
#define v_keep _mm_and_pd
#define v_bits _mm_movemask_pd
#define v_to_exponent(a) _mm_castsi128_pd(_mm_slli_epi64(_mm_castpd_si128(a), 52))
#define v_exponent(a) _mm_castsi128_pd(_mm_or_si128(_mm_srli_epi64(_mm_castpd_si128(a), 52), _mm_set1_epi64x(TWO_TO_52)))

static inline vec v_select(mask m, vec a, vec b) { return _mm_or_pd(_mm_and_pd(m, a), _mm_andnot_pd(m, b)); }

static inline void v_transpose(const double *const *from, ptrdiff_t at, double *to, ptrdiff_t to_pitch) {
    vec a = v_load(from[0] + at), b = v_load(from[1] + at);
    v_store(to, _mm_unpacklo_pd(a, b));
    v_store(to + to_pitch, _mm_unpackhi_pd(a, b));
}

#define f_load _mm_loadu_ps
#define f_store _mm_storeu_ps
#define f_set _mm_set1_ps
#define f_add _mm_add_ps
#define f_min _mm_min_ps
#define f_max _mm_max_ps
#define f_fma(a, b, c) _mm_add_ps(_mm_mul_ps(a, b), c)
#define f_lt _mm_cmplt_ps
#define f_eq _mm_cmpeq_ps
#define f_keep _mm_and_ps
#define f_bits _mm_movemask_ps
#define f_narrow(a, b) _mm_movelh_ps(_mm_cvtpd_ps(a), _mm_cvtpd_ps(b))

static inline fvec f_select(fmask m, fvec a, fvec b) { return _mm_or_ps(_mm_and_ps(m, a), _mm_andnot_ps(m, b)); }
