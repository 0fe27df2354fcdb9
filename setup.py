"""Builds the CPU detector, and the kernels once for each instruction set of the target.

CGNB_OPENMP=0   builds without OpenMP; threads then come from a standard pool
CGNB_OPENMP=1   stops with an error if OpenMP does not work
CGNB_ISAS=a,b   builds only those instruction sets beside the baseline
CGNB_SIMDE=1    builds "avx512" through SIMDe, so that any x86-64 CPU can test it
"""

import os
import re
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from contextlib import suppress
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
# The kernels count on being inlined with constant arguments, which GCC's default limits refuse. clang ignores these.
UNIX_FLAGS += ["--param=max-inline-insns-single=600", "--param=large-stack-frame=65536"]
MSVC_FLAGS = ["/O2", "/fp:precise"]  # simd.h turns contraction off
UNIX_ISA_FLAGS = {"avx2": ["-mavx2", "-mfma"], "avx512": ["-mavx512f", "-mavx512dq", "-mavx2", "-mfma"]}
MSVC_ISA_FLAGS = {"avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]}
SIMDE = os.environ.get("CGNB_SIMDE") == "1"
TARGET = sysconfig.get_platform()  # follows _PYTHON_HOST_PLATFORM in a cross build
MACOS = TARGET.startswith("macosx")
UNIVERSAL = TARGET.endswith("universal2")  # python.org's macOS Python compiles every file for both CPUs

NO_COMPILER = """cgnb cannot be built from source: no working C compiler was found.
Install a cgnb wheel, which needs no compiler, or install a compiler and try again:
  Debian, Ubuntu   apt install gcc
  Fedora           dnf install gcc
  Alpine           apk add gcc musl-dev
  macOS            xcode-select --install
  Windows          Visual Studio Build Tools, with "Desktop development with C++"
If CC, CFLAGS or LDFLAGS is set, check that too. The attempt ended with: {error}"""
NO_HEADERS = """cgnb cannot be built from source: the C compiler works, but cannot compile Python.h.
Install Python's headers (python3-dev on Debian, Ubuntu and Alpine, python3-devel on Fedora) and try again."""
NO_OPENMP = """cgnb: the C compiler could not build a test program with {flag}, so {outcome}.
For OpenMP, install the compiler's runtime (libomp-dev for clang on Debian and Ubuntu) or set CC=gcc, and
install cgnb again. CGNB_OPENMP=0 chooses the thread pool without this message."""


def instruction_sets() -> list[str]:
    if sys.maxsize < 2**32:
        vector = []
    elif UNIVERSAL:
        vector = ["avx2", "neon"]
    elif TARGET.endswith(("aarch64", "arm64")):
        vector = ["neon"]
    elif TARGET.endswith(("x86_64", "amd64")):
        # macOS turns AVX-512 on only at first use, so XGETBV cannot vouch for it.
        vector = ["avx2"] if MACOS else ["avx2", "avx512"]
    else:
        vector = []
    wanted = os.environ.get("CGNB_ISAS", ",".join(vector)).split(",")
    return ["baseline", *(isa for isa in vector if isa in wanted)]


def module(name: str, source: Path, *macros: tuple[str, str]) -> Extension:
    return Extension(
        f"cgnb._runtime.{name}",
        [source.as_posix()],
        include_dirs=["src", numpy.get_include()],
        define_macros=[*macros, *[("CGNB_SIMDE", "1")] * SIMDE],
        depends=[path.as_posix() for path in Path("src").rglob("*.h")],
    )


def kernels(isa: str) -> Extension:
    """An extension's name comes from its source's, so each build gets a two-line source."""
    source = Path("build", "isas", f"_kernels_{isa}.pyx")  # not build/src, where Cython puts copies of the headers
    version = re.findall(r'^__version__ = (".+")$', Path("cgnb/__init__.py").read_text(), re.MULTILINE)[0]
    text = f'include "kernels.pyx"\nVERSION = {version}\n'
    if not source.exists() or source.read_text() != text:
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text(text)
    macros = (f"CGNB_{isa.upper()}", "1"), ("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")
    return module(source.stem, source, *macros)


def isa_flags(isa: str, msvc: bool) -> list[str]:
    if SIMDE and isa == "avx512":
        return []
    flags = (MSVC_ISA_FLAGS if msvc else UNIX_ISA_FLAGS).get(isa, [])
    return [word for flag in flags for word in ("-Xarch_x86_64", flag)] if UNIVERSAL else flags


def tell(message: str) -> None:
    """pip hides the output of a build that succeeds, so the message also goes straight to the terminal."""
    print(message, file=sys.stderr)
    if not sys.stderr.isatty():
        with suppress(OSError), open("CON" if os.name == "nt" else "/dev/tty", "w") as terminal:
            print(f"\n{message}", file=terminal)


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def run(self) -> None:
        # A wheel packs all of build_lib, where an earlier `pip install .` may have left modules from another
        # compiler, other switches or an instruction set that is now left out.
        if "bdist_wheel" in self.distribution.commands:
            for stale in Path(self.build_lib, "cgnb").rglob(self.get_ext_filename("*")):
                stale.unlink()
        super().run()

    def build_extensions(self) -> None:
        msvc = self.compiler.compiler_type == "msvc"
        if error := self.probe("stdlib.h", "rand()"):
            raise PlatformError(NO_COMPILER.format(error=error))
        if self.probe("Python.h", "0", link=False):
            raise PlatformError(NO_HEADERS)
        compile_openmp, link_openmp = self.openmp_flags(msvc)
        for extension in self.extensions:
            extension.extra_compile_args = list(MSVC_FLAGS if msvc else UNIX_FLAGS)
            if extension.name != "cgnb._runtime._cpu":
                extension.extra_compile_args += compile_openmp + isa_flags(extension.name.rpartition("_")[2], msvc)
                extension.extra_link_args = link_openmp
        super().build_extensions()

    def openmp_flags(self, msvc: bool) -> tuple[list[str], list[str]]:
        """For the compiler, and for the linker."""
        # Two copies of libomp in one macOS process can crash it.
        wanted = os.environ.get("CGNB_OPENMP") or ("0" if MACOS else "if it works")
        if wanted == "0":
            return [], []
        # MSVC's is OpenMP 2.0, which is enough for a signed loop index, `guided` and `num_threads`.
        flags = (["/openmp"], []) if msvc else (["-fopenmp"], ["-fopenmp"])
        if not self.probe("omp.h", "omp_get_max_threads()", *flags):
            return flags
        if wanted == "1":
            raise PlatformError(NO_OPENMP.format(flag=flags[0][0], outcome="CGNB_OPENMP=1 cannot be honoured"))
        tell(NO_OPENMP.format(flag=flags[0][0], outcome="cgnb will use a thread pool, still on every core"))
        return [], []

    def probe(
        self, header: str, value: str, flags: Sequence[str] = (), link_flags: Sequence[str] = (), link: bool = True
    ) -> str:
        """Build a one-line library as an extension would be built. Returns what went wrong, or ""."""
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(f"#include <{header}>\nint probe(void) {{ return {value}; }}\n")
            try:
                objects = self.compiler.compile([str(source)], output_dir=folder, extra_postargs=list(flags))
                if link:
                    self.compiler.link_shared_object(objects, "probe.so", folder, extra_postargs=list(link_flags))
            except (CCompilerError, ExecError, PlatformError, OSError) as error:
                return str(error) or type(error).__name__
        return ""


if __name__ == "__main__":
    extensions = [module("_cpu", Path("src/cpu.pyx")), *map(kernels, instruction_sets())]
    setup(
        ext_modules=cythonize(extensions, build_dir="build", include_path=["src"], compiler_directives=DIRECTIVES),
        cmdclass={"build_ext": BuildKernels},
    )
