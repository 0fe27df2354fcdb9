/* AVX-512 emulated by SIMDe, with what its release 0.7.2 lacks. Only test builds include this. */
#define SIMDE_ENABLE_NATIVE_ALIASES
/* One header at a time, because not every package of 0.7.2 has the avx512.h that includes them all. */
#include <simde/x86/avx512/add.h>
#include <simde/x86/avx512/blend.h>
#include <simde/x86/avx512/cast.h>
#include <simde/x86/avx512/cmp.h>
#include <simde/x86/avx512/div.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/insert.h>
#include <simde/x86/avx512/loadu.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/mov.h>
#include <simde/x86/avx512/mul.h>
#include <simde/x86/avx512/or.h>
#include <simde/x86/avx512/permutex2var.h>
#include <simde/x86/avx512/set.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/slli.h>
#include <simde/x86/avx512/srli.h>
#include <simde/x86/avx512/storeu.h>
#include <simde/x86/avx512/sub.h>
#include <simde/x86/avx512/unpackhi.h>

#define __mmask8 simde__mmask8
#define __mmask16 simde__mmask16

static inline simde__m256 shim_cvtpd_ps(simde__m512d a) {
    double wide[8];
    float narrow[8];
    simde_mm512_storeu_pd(wide, a);
    for (int i = 0; i < 8; i++) narrow[i] = (float)wide[i];
    return simde_mm256_loadu_ps(narrow);
}
#undef _mm512_cvtpd_ps
#define _mm512_cvtpd_ps shim_cvtpd_ps

static inline simde__m512 shim_insertf32x8(simde__m512 a, simde__m256 b, int half) {
    float lanes[16];
    simde_mm512_storeu_ps(lanes, a);
    simde_mm256_storeu_ps(lanes + 8 * half, b);
    return simde_mm512_loadu_ps(lanes);
}
#undef _mm512_insertf32x8
#define _mm512_insertf32x8 shim_insertf32x8

static inline simde__m512d shim_unpacklo_pd(simde__m512d a, simde__m512d b) {
    return simde_mm512_permutex2var_pd(a, simde_mm512_set_epi64(14, 6, 12, 4, 10, 2, 8, 0), b);
}
#undef _mm512_unpacklo_pd
#define _mm512_unpacklo_pd shim_unpacklo_pd
