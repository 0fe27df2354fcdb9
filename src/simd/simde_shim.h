/* AVX-512 emulated by SIMDe, with what its release 0.7.4 lacks. Only test builds include this. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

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
