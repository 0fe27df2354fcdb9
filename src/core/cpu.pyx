# This module reports which builds of the loops this CPU can run, and which version of cgnb was compiled.

cdef extern from "core/cpu.h":
    int x86_level()
    bint HAS_NEON, AVX512_IS_EMULATED
    const char* BUILT_VERSION

VERSION = BUILT_VERSION.decode("ascii")


def supported() -> list:
    """Return the instruction sets that this CPU runs, slowest first."""
    if HAS_NEON:
        return ["baseline", "neon"]
    cdef int level = x86_level()
    names = ["baseline"]
    if level >= 1:
        names.append("avx2")
    if level >= 2 or AVX512_IS_EMULATED:
        names.append("avx512")
    return names
