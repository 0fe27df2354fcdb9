/* This header finds which vector builds the CPU and its operating system can run. */
#if defined(__x86_64__) || defined(_M_X64)

#ifdef _MSC_VER
#include <immintrin.h>
#include <intrin.h>
static void ask_cpuid(int leaf, unsigned r[4]) { __cpuidex((int *)r, leaf, 0); }
static unsigned saved_registers(void) { return (unsigned)_xgetbv(0); }
#else
#include <cpuid.h>
static void ask_cpuid(int leaf, unsigned r[4]) { __cpuid_count(leaf, 0, r[0], r[1], r[2], r[3]); }
static unsigned saved_registers(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#endif

static int has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* Return 0 for the baseline, 1 for AVX2 with FMA, or 2 for AVX-512. MSVC's /arch switches may also emit BMI and
 * the CD, BW and VL subsets, so those are asked for too. The bits are those of Intel's manual for CPUID and XCR0. */
static int x86_level(void) {
    unsigned r[4];
    ask_cpuid(0, r);
    if (r[0] < 7) return 0;
    ask_cpuid(1, r);
    if (!has_all(r[2], 1u << 12 | 1u << 27 | 1u << 28)) return 0; /* FMA, OSXSAVE, AVX */
    unsigned saved = saved_registers();
    ask_cpuid(7, r);
    if (!has_all(saved, 0x06) || !has_all(r[1], 1u << 3 | 1u << 5 | 1u << 8)) return 0; /* BMI1, AVX2, BMI2 */
    unsigned avx512 = 1u << 16 | 1u << 17 | 1u << 28 | 1u << 30 | 1u << 31; /* F, DQ, CD, BW, VL */
    return has_all(saved, 0xe6) && has_all(r[1], avx512) ? 2 : 1;
}

#else
static int x86_level(void) { return 0; }
#endif

#if defined(__aarch64__) || defined(_M_ARM64)
#define HAS_NEON 1
#else
#define HAS_NEON 0
#endif

/* In a test build the "avx512" loops go through SIMDe, and need only SSE2. */
#ifdef CGNB_SIMDE
#define AVX512_IS_EMULATED 1
#else
#define AVX512_IS_EMULATED 0
#endif

#define QUOTED(text) #text
#define TEXT_OF(macro) QUOTED(macro)
#define BUILT_VERSION TEXT_OF(CGNB_VERSION)
