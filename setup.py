"""Build each Cython module of src/ once, and src/loops once for each instruction set of the target.

These environment variables change the build:

CGNB_OPENMP=0   builds without OpenMP; threads then come from a standard pool
CGNB_OPENMP=1   stops with an error if OpenMP does not work
CGNB_ISAS=a,b   builds only those instruction sets beside the baseline
CGNB_SIMDE=1    builds "avx512" through SIMDe, so that any x86-64 CPU can test it
CYTHON_CACHE_DIR=folder keeps the generated C there, for other checkouts
"""

import gc
import os
import re
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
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
    "emit_code_comments": False,
    "embedsignature": True,  # for stubtest
    "embedsignature.format": "clinic",
    "freethreading_compatible": True,
}
# Contraction is off so that only the explicit multiply-adds are fused: exact sums depend on it.
UNIX_FLAGS = ["-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
MODULE_FLAGS = ["-O2", "-ftree-vectorize"]
# The loops, and the hashing of categories, are fast only when inlined with constant arguments. The compilers' own
# limits would refuse that.
LOOP_FLAGS = ["-O3", "-DCYTHON_INLINE=inline __attribute__((always_inline))"]
MSVC_FLAGS = ["/O2", "/fp:precise"]  # simd.h turns contraction off
UNIX_ISA_FLAGS = {"avx2": ["-mavx2", "-mfma"], "avx512": ["-mavx512f", "-mavx512dq", "-mavx2", "-mfma"]}
MSVC_ISA_FLAGS = {"avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]}
PACKAGE = "cgnb._runtime"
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
    """Return the instruction sets to build the loops for, slowest first."""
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


def module(name: str, source: Path, depends: Sequence[Path], *macros: tuple[str, str]) -> Extension:
    """Return the extension that compiles `source` as a module of cgnb._runtime."""
    simde = [("CGNB_SIMDE", "1")] if SIMDE else []
    return Extension(
        f"{PACKAGE}.{name}",
        [source.as_posix()],
        include_dirs=["src", numpy.get_include()],
        define_macros=[*macros, ("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"), *simde],
        depends=[path.as_posix() for path in depends],
    )


def exported_signatures() -> str:
    """Return a declaration of each function that follows the line "# exported" in an include file of the loops."""
    declarations = []
    for path in sorted(Path("src/loops").glob("*.pxi")):
        for after_mark in path.read_text().split("\n# exported\n")[1:]:
            signature = re.match(r"(cdef [^:]+ nogil):", after_mark)
            if signature is None:
                raise SyntaxError(f'In {path}, "# exported" must stand directly above a cdef function that is nogil.')
            declarations.append(f"{signature[1]}\n")
    return "".join(declarations)


def write_if_changed(path: Path, text: str) -> None:
    """Write a file unless it already holds that text, since a newer date would rebuild all that depends on it."""
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def write_contracts() -> str:
    """Put every .pxd where Cython looks for it, under its module's full name, and return the root of that tree.

    Cython dates a module, and keys its cache, by these copies. So a changed signature rebuilds the loops' callers.
    """
    contracts = {path.name: path.read_text() for path in Path("src").glob("*/*.pxd")}
    contracts["loops.pxd"] += "\n\n" + exported_signatures()
    # Cython misses that `from cgnb._runtime cimport loops` depends on loops.pxd, but sees the package's __init__.pxd.
    contracts["__init__.pxd"] = f"# loops.pxd has the SHA-256 {sha256(contracts['loops.pxd'].encode()).hexdigest()}.\n"
    root = Path("build", "contracts")
    folder = root.joinpath(*PACKAGE.split("."))
    folder.mkdir(parents=True, exist_ok=True)
    write_if_changed(folder.parent / "__init__.pxd", "")
    for name, text in contracts.items():
        write_if_changed(folder / name, text)
    for path in folder.glob("*.pxd"):
        if path.name not in contracts:
            path.unlink()
    return str(root)


def loops_for(isa: str, generated: Path) -> Extension:
    """Return the extension that compiles the loops' generated C for one instruction set, under a name of its own."""
    source = generated.with_name(f"loops_{isa}.c")
    if not source.exists():
        source.write_text(f'#define PyInit_loops PyInit_loops_{isa}\n#include "{generated.name}"\n')
    return module(source.stem, source, [generated, *Path("src/loops").rglob("*.h")], (f"CGNB_{isa.upper()}", "1"))


def extensions() -> list[Extension]:
    """Run Cython on every module, and return the extensions to compile."""
    package = Path("cgnb/__init__.py")
    version = re.findall(r'^__version__ = "(.+)"$', package.read_text(), re.MULTILINE)[0]
    sources = {source.stem: source for source in sorted(Path("src").glob("*/*.pyx"))}
    modules = [module("cpu", sources.pop("cpu"), [package, Path("src/core/cpu.h")], ("CGNB_VERSION", version))]
    modules += [module(name, source, []) for name, source in sources.items()]
    gc.set_threshold(200_000)  # At the default, Cython spends half of its time collecting garbage.
    options = {"build_dir": "build", "nthreads": os.cpu_count(), "cache": os.environ.get("CYTHON_CACHE_DIR")}
    modules = cythonize(modules, include_path=[write_contracts()], compiler_directives=DIRECTIVES, **options)
    loops = next(each for each in modules if each.name == f"{PACKAGE}.loops")
    modules.remove(loops)
    return [loops_for(isa, Path(loops.sources[0])) for isa in instruction_sets()] + modules


def isa_flags(isa: str, msvc: bool) -> list[str]:
    """Return the compiler's flags that turn on an instruction set."""
    if SIMDE and isa == "avx512":
        return []
    flags = (MSVC_ISA_FLAGS if msvc else UNIX_ISA_FLAGS).get(isa, [])
    return [word for flag in flags for word in ("-Xarch_x86_64", flag)] if UNIVERSAL else flags


def tell(message: str) -> None:
    """Print a message, and send it to the terminal too, since pip hides the output of a build that succeeds."""
    print(message, file=sys.stderr)
    if not sys.stderr.isatty():
        with suppress(OSError), open("CON" if os.name == "nt" else "/dev/tty", "w") as terminal:
            print(f"\n{message}", file=terminal)


class BuildModules(build_ext):
    """This command checks the compiler, gives each module its flags, and builds them in parallel."""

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
            name = extension.name.rpartition(".")[2]
            is_loops = name.startswith("loops_")
            flags = (
                MSVC_FLAGS if msvc else UNIX_FLAGS + (LOOP_FLAGS if is_loops or name == "distinct" else MODULE_FLAGS)
            )
            extension.extra_compile_args = flags + (isa_flags(name.removeprefix("loops_"), msvc) if is_loops else [])
            extension.extra_link_args = [] if msvc or MACOS else ["-s"]  # strips the names of local functions
            if name == "jobs":
                extension.extra_compile_args += compile_openmp
                extension.extra_link_args += link_openmp
        super().build_extensions()

    def openmp_flags(self, msvc: bool) -> tuple[list[str], list[str]]:
        """Return OpenMP's flags for the compiler and for the linker. Both are empty for a build without it."""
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
        """Build a one-line library as an extension would be built. Return what went wrong, or an empty string."""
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
    setup(ext_modules=extensions(), cmdclass={"build_ext": BuildModules})
