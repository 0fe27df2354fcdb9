"""Builds the CPU detector, and the kernels once for each instruction set of the target.

CGNB_OPENMP=0   builds without OpenMP; threads then come from a standard pool
CGNB_ISAS=a,b   builds only those instruction sets beside the baseline
CGNB_SIMDE=1    builds "avx512" through SIMDe, so that any x86-64 CPU can test it
"""

import os
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

DIRECTIVES = {
    "language_level": 3,
    "cdivision": True,
    "cpow": True,
    "auto_pickle": False,
    "binding": False,
    "freethreading_compatible": True,
}
# Contraction is off so that only the explicit multiply-adds are fused: exact sums depend on it.
UNIX_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
MSVC_FLAGS = ["/O2", "/fp:precise"]
UNIX_ISA_FLAGS = {"avx2": ["-mavx2", "-mfma"], "avx512": ["-mavx512f", "-mavx512dq", "-mavx2", "-mfma"]}
MSVC_ISA_FLAGS = {"avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]}
SIMDE = os.environ.get("CGNB_SIMDE") == "1"


def instruction_sets() -> list[str]:
    platform = sysconfig.get_platform()
    if platform.endswith(("aarch64", "arm64")):
        vector = ["neon"]
    elif platform.endswith(("x86_64", "amd64")) and sys.maxsize > 2**32:
        # macOS turns AVX-512 on only at first use, so XGETBV cannot vouch for it.
        vector = ["avx2"] if platform.startswith("macosx") else ["avx2", "avx512"]
    else:
        vector = []
    wanted = os.environ.get("CGNB_ISAS", ",".join(vector)).split(",")
    return ["baseline", *(isa for isa in vector if isa in wanted)]


def kernels(isa: str) -> Extension:
    """An extension's name comes from its source's, so each build gets a one-line source."""
    source = Path("build", "src", f"_kernels_{isa}.pyx")
    if not source.exists():
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text('include "kernels.pyx"\n')
    macros = [(f"CGNB_{isa.upper()}", "1"), ("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")]
    return Extension(
        f"cgnb._kernels_{isa}",
        [source.as_posix()],
        include_dirs=["src", numpy.get_include()],
        define_macros=macros + [("CGNB_SIMDE", "1")] * SIMDE,
        depends=[path.as_posix() for path in Path("src").rglob("*.h")],
    )


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extensions(self) -> None:
        msvc = self.compiler.compiler_type == "msvc"
        if not self.can_build("int main(void) { return 0; }", []):
            raise PlatformError("cgnb needs a working C compiler to build from source.")
        openmp = self.openmp_flags(msvc)
        for extension in self.extensions:
            extension.extra_compile_args = list(MSVC_FLAGS if msvc else UNIX_FLAGS)
            if extension.name != "cgnb._cpu":
                isa = extension.name.rpartition("_")[2]
                flags = (MSVC_ISA_FLAGS if msvc else UNIX_ISA_FLAGS).get(isa, [])
                extension.extra_compile_args += openmp + ([] if SIMDE and isa == "avx512" else flags)
                extension.extra_link_args = [] if msvc else openmp
        super().build_extensions()

    def openmp_flags(self, msvc: bool) -> list[str]:
        # Two copies of libomp in one macOS process can crash it.
        if os.environ.get("CGNB_OPENMP") == "0" or sys.platform == "darwin":
            return []
        flags = ["/openmp" if msvc else "-fopenmp"]
        if self.can_build("#include <omp.h>\nint main(void) { return omp_get_max_threads(); }", flags):
            return flags
        self.warn("this compiler has no working OpenMP, so cgnb will use a thread pool instead.")
        return []

    def can_build(self, program: str, flags: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(program + "\n")
            try:
                objects = self.compiler.compile([str(source)], output_dir=folder, extra_postargs=flags)
                self.compiler.link_executable(objects, "probe", output_dir=folder, extra_postargs=flags)
            except (CCompilerError, ExecError, PlatformError, OSError):
                return False
        return True


if __name__ == "__main__":
    extensions = [Extension("cgnb._cpu", ["src/cpu.pyx"], include_dirs=["src"]), *map(kernels, instruction_sets())]
    setup(
        ext_modules=cythonize(extensions, build_dir="build", include_path=["src"], compiler_directives=DIRECTIVES),
        cmdclass={"build_ext": BuildKernels},
    )
