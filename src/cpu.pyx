"""The one module that is safe to load on any CPU: it says which kernel builds are."""

cdef extern from "cpu.h":
    int x86_level()
    bint HAS_NEON


def supported() -> list:
    """The instruction sets that this CPU runs, slowest first."""
    if HAS_NEON:
        return ["baseline", "neon"]
    return ["baseline", "avx2", "avx512"][:x86_level() + 1]
