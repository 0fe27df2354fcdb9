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

/* Only AVX-512 can look up a table in its registers. */
#ifdef v_pick
#define CAN_PICK 1
#else
#define CAN_PICK 0
#define v_pick(table, index) (index)
#endif

#endif
