# Which builds of the loops this CPU can run, and which version of cgnb they were built for.

cdef extern from "core/cpu.h":
    int x86_level()
    bint HAS_NEON, AVX512_IS_EMULATED
    const char* BUILT_VERSION

VERSION = BUILT_VERSION.decode("ascii")


def supported() -> list:
    """The instruction sets that this CPU runs, slowest first."""
    if HAS_NEON:
        return ["baseline", "neon"]
    cdef int level = x86_level()
    return ["baseline"] + ["avx2"] * (level >= 1) + ["avx512"] * (level >= 2 or AVX512_IS_EMULATED)
