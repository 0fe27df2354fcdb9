/* Picks the vector header of this build. Every header defines the same names; vectors.pxi lists them.
 *
 * vec holds LANES doubles and fvec twice as many floats. Loads and stores need no alignment.
 * A comparison with NaN is false. What min and max give for NaN is left open.
 */
#ifndef CGNB_SIMD_H
#define CGNB_SIMD_H

/* Before Visual Studio 2022, /fp:precise may fuse a multiply and an add. */
#if defined(_MSC_VER) && !defined(__clang__)
#pragma fp_contract(off)
#endif

#define TWO_TO_52 0x4330000000000000LL /* the bits of that double */

/* A universal macOS build compiles each module for both CPUs. The half that is never loaded gets the baseline. */
#if defined(CGNB_AVX512)
#include "avx512.h"
#elif defined(CGNB_AVX2) && !defined(__aarch64__)
#include "avx2.h"
#elif defined(CGNB_NEON) && !defined(__x86_64__)
#include "neon.h"
#elif defined(__SSE2__) || defined(_M_X64)
#include "sse2.h"
#else
#include "portable.h"
#endif

/* Whether two runs of 32 bytes are the same wherever a third has its bits set. */
#include <stdint.h>
#include <string.h>
static inline int same_32_bytes(const void *a, const void *b, const void *mask) {
#if defined(__AVX2__) && (defined(CGNB_AVX2) || defined(CGNB_AVX512)) && !defined(CGNB_SIMDE)
    __m256i different = _mm256_xor_si256(_mm256_loadu_si256(a), _mm256_loadu_si256(b));
    return _mm256_testz_si256(different, _mm256_loadu_si256(mask));
#else
    uint64_t x[4], y[4], kept[4], different = 0;
    memcpy(x, a, 32), memcpy(y, b, 32), memcpy(kept, mask, 32);
    for (int w = 0; w < 4; w++) different |= (x[w] ^ y[w]) & kept[w];
    return !different;
#endif
}

/* A prefetch never faults. Its address is an integer, so that it may lie past an array's end.
 * It asks for the L2 cache, which can wait for more lines at once than L1 can. */
#if defined(__GNUC__) || defined(__clang__)
#define prefetch(address) __builtin_prefetch((const void *)(address), 0, 2)
#elif defined(_M_X64)
#define prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T1)
#else
#define prefetch(address) ((void)(address))
#endif

#endif
