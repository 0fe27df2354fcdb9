"""The one module that is safe to load on any CPU: it says which kernel builds are."""

cdef extern from "core/cpu.h":
    int x86_level()
    bint HAS_NEON, AVX512_IS_EMULATED


def supported() -> list:
    """The instruction sets that this CPU runs, slowest first."""
    if HAS_NEON:
        return ["baseline", "neon"]
    cdef int level = x86_level()
    return ["baseline"] + ["avx2"] * (level >= 1) + ["avx512"] * (level >= 2 or AVX512_IS_EMULATED)
