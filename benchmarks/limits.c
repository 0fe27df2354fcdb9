/* The machine's two limits, compiled for this very CPU by limits.py. */
#include <stddef.h>

#if defined(__AVX512F__)
#define BYTES 64
#elif defined(__AVX__)
#define BYTES 32
#else
#define BYTES 16
#endif
#define LANES (BYTES / 8)
#define CHAINS 12 /* independent, so that no multiply-add waits for another */
typedef double vec __attribute__((vector_size(BYTES), aligned(8)));

/* Sum n doubles, as that many interleaved streams. */
double read_all(const double *x, ptrdiff_t n, int streams, int ahead) {
    vec sums[4] = {{0}};
    ptrdiff_t each = n / streams;
    for (ptrdiff_t i = 0; i + 32 <= each; i += 32)
        for (int s = 0; s < streams; s++)
            for (int v = 0; v < 32 / LANES; v++) {
                const double *at = x + s * each + i + v * LANES;
                if (ahead && v * LANES % 8 == 0) __builtin_prefetch(at + ahead);
                sums[v % 4] += *(const vec *)at;
            }
    return (sums[0] + sums[1] + sums[2] + sums[3])[0];
}

/* Returns the number of multiply-adds done. */
double multiply_add(ptrdiff_t rounds, double a, double *sink) {
    vec sums[CHAINS], scale = (vec){0} + a;
    for (int c = 0; c < CHAINS; c++) sums[c] = scale * (double)c;
    for (ptrdiff_t i = 0; i < rounds; i++)
        for (int c = 0; c < CHAINS; c++) sums[c] = sums[c] * scale + scale;
    for (int c = 0; c < CHAINS; c++)
        for (int lane = 0; lane < LANES; lane++) *sink += sums[c][lane];
    return (double)rounds * CHAINS * LANES;
}
