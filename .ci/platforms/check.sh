#!/usr/bin/env bash
# check.sh NAME runs one check on what install.sh has prepared. `make check-NAME` does both.
# shellcheck source=.ci/platforms/common.sh
source .ci/platforms/common.sh

on() { # PLATFORM ARGUMENT...: that platform's Python, away from the checkout's cgnb/
    # Wine's Python cannot start on a file or a closed stream, so all three are pipes.
    (cd "$OUT/sdist/suite" && true | "$OUT/$1/bin/python" "${@:2}" 2>&1 | cat)
}
expect() { on "$1" "$SCRIPTS/expect.py" "${@:2}"; }
suite() { on "$1" -m pytest -q -rfE -m "not large" "${@:2}"; }
short_suite() { suite "$1" -m "not large and not subprocess" "${@:2}"; }

# Writes a `cc` whose flags come last, and so win over its caller's. Prints its path.
compiler_with() { # COMPILER FLAG...
    mkdir -p "$OUT/compilers/$1$2"
    printf '#!/bin/sh\nexec %s "$@" %s\n' "$1" "${*:2}" >"$OUT/compilers/$1$2/cc"
    chmod +x "$OUT/compilers/$1$2/cc"
    echo "$OUT/compilers/$1$2/cc"
}

check_workflows() {
    PATH=$OUT/linters/bin:$PATH
    actionlint .github/workflows/*.yml
    shellcheck -x .ci/run .ci/*.sh "$SCRIPTS"/*.sh
}

check_matrix() {
    local expected=(cp{311,312,313,314,314t,315,315t}-{{many,musl}linux_{x86_64,aarch64},macosx_{arm64,x86_64},win_amd64})
    sed -nE 's/.*platform: (\w+), arch: (\w+).*/--platform \1 --archs \2/p' .github/workflows/release.yml |
        xargs -L 1 "$TOOLS/cibuildwheel" --print-build-identifiers | sort |
        diff <(printf '%s\n' "${expected[@]}" | sort) - ||
        fail "the release workflow's wheels (>) are not the expected ones (<)."
    echo "The release workflow builds the ${#expected[@]} expected wheels."
}

check_sdist() {
    "$TOOLS/twine" check --strict "$OUT"/sdist/*.tar.gz "$OUT"/linux/dist/*.whl
    expect linux --threading openmp
    suite linux
}

build_says() { # STATUS MESSAGE VARIABLE=VALUE...
    local status=0 log=$OUT/messages/build.log
    # `script` gives pip a terminal, as a user would.
    (cd "$OUT/messages/source" && env CGNB_ISAS=baseline "${@:3}" PATH="$TOOLS:$PATH" \
        script -qec "pip wheel --no-deps --no-build-isolation -w .. ." /dev/null </dev/null >"$log") || status=$?
    ((status == $1)) || fail "a build with ${*:3} ended with status $status: see $log."
    grep -F "$2" "$log" || fail "a build with ${*:3} did not say '$2': see $log."
}

check_build_messages() {
    local HERE=$OUT/messages suffix
    rm -rf "$HERE"
    mkdir -p "$HERE"/no-{openmp,headers}
    copy_source
    echo '#error not installed' | tee "$HERE/no-openmp/omp.h" >"$HERE/no-headers/Python.h"
    build_says 1 "no working C compiler" CC=no-such-compiler
    build_says 1 "cannot compile Python.h" CFLAGS="-I$HERE/no-headers"
    build_says 1 "CGNB_OPENMP=1 cannot be honoured" CFLAGS="-I$HERE/no-openmp" CGNB_OPENMP=1
    # A module that an earlier build left behind must not reach the wheel.
    suffix=$("$TOOLS/python" -c 'import sysconfig; print(sysconfig.get_config_var("EXT_SUFFIX"))')
    (cd "$HERE"/source/build/lib.*/cgnb && touch "_stale$suffix")
    build_says 0 "cgnb will use a thread pool" CFLAGS="-I$HERE/no-openmp"
    "$TOOLS/python" -m zipfile -e "$HERE"/*.whl "$HERE/site-packages"
    [[ ! -e $HERE/site-packages/cgnb/_stale$suffix ]] || fail "a stale module reached the wheel."
    PYTHONPATH=$HERE/site-packages expect tools --threading pool --built baseline
}

check_wheel() {
    local size
    size=$(stat -c %s "$OUT"/portable/dist/*manylinux*.whl)
    echo "The repaired wheel has $size bytes."
    ((size < 3000000)) || fail "the wheel is over 3 MB."
    expect portable --threading openmp
    on portable "$SCRIPTS/two_openmps.py" cgnb sklearn
    on portable "$SCRIPTS/two_openmps.py" sklearn cgnb
    suite portable tests/estimators/test_sklearn.py tests/runtime/test_threads.py
}

check_old_cpu() {
    local cpu
    expect old-cpu --isas baseline
    short_suite old-cpu tests/terms/test_kernels.py
    # AVX without AVX2; AVX2 without FMA; AVX2 whose registers the system does not save; AVX2 without AVX-512.
    for cpu in SandyBridge=baseline Haswell,-fma=baseline Haswell,-xsave=baseline Haswell=baseline,avx2; do
        qemu-x86_64 -cpu "${cpu%=*},check=off" -E OPENBLAS_CORETYPE=Nehalem \
            "$OUT/old-cpu/env/bin/python" "$SCRIPTS/expect.py" --isas "${cpu#*=}"
    done
}

check_oldest() {
    expect oldest --numpy "$(sed -nE 's/^dependencies = .*numpy>=([0-9.]+).*/\1/p' pyproject.toml)"
    short_suite oldest
}

check_clang() {
    expect clang --threading pool --built avx2,avx512,baseline
    suite clang
}

check_macos() { expect macos --threading pool --built avx2,baseline; }

# The linker leaves a symbol that macOS lacks to be looked up at import, so each of those must be Python's.
mach_o_is_sound() { # CPU MODULE_OF_ITS_INSTRUCTION_SET
    local here=$OUT/mach-o-$1 module modules
    mapfile -t modules < <(find "$here/site-packages" -name '*.so')
    [[ ${modules[*]} == *"$2.so"* && ${modules[*]} != *avx512* ]] || fail "the modules for $1 are: ${modules[*]}"
    llvm-nm --extern-only --defined-only --just-symbol-name "$here"/python/lib/libpython3*.dylib >"$here/python.symbols"
    for module in "${modules[@]}"; do
        llvm-objdump --macho --private-header "$module" | grep -iE "^MH_MAGIC_64 +$1 " >/dev/null || fail "$module is not for $1."
        llvm-nm --extern-only --defined-only "$module" | grep " _PyInit_$(basename "$module" .so)$" >/dev/null ||
            fail "$module cannot be imported."
        if llvm-objdump --macho --dylibs-used "$module" | grep compatibility | grep -vE "/usr/lib/libSystem|/${module##*/} "; then
            fail "$module needs the library above."
        fi
        if llvm-nm -m --undefined-only "$module" | awk '!/from libSystem/ { print $3 }' | grep -vxFf "$here/python.symbols"; then
            fail "$module needs the symbols above, which neither macOS nor Python has."
        fi
    done
    echo "${#modules[@]} modules for $1 need only libSystem and Python."
}

check_mach_o() {
    mach_o_is_sound x86_64 avx2
    mach_o_is_sound arm64 neon
}

check_musl() {
    expect musl --threading openmp --built avx2,avx512,baseline
    OPENBLAS_NUM_THREADS=1 on musl "$SCRIPTS/small_stacks.py" # NumPy's threaded LAPACK overflows such stacks by itself
    PATH=$OUT/musl-toolchain/bin:$PATH suite musl # its `cc` compiles the exports to C
}

check_sqlite() {
    local folder version
    for folder in "$OUT"/sqlites/*; do
        version=$(sed -nE 's/^#define SQLITE_VERSION +"(.*)"/\1/p' "$folder/include/sqlite3.h")
        LD_PRELOAD=$folder/lib/libsqlite3.so expect portable --sqlite "$version"
        LD_PRELOAD=$folder/lib/libsqlite3.so suite portable tests/export -k sqlite
    done
}

# GCC fuses in its own dialect of C and clang in any, wherever the CPU can: so both do by default on Arm.
check_fused() {
    local cc
    for cc in "$(compiler_with gcc -mfma -O2 -std=gnu99)" "$(compiler_with clang -mfma -O2)"; do
        echo 'double f(double a, double b, double c) { return a * b + c; }' | "$cc" -S -x c -o - - | grep vfmadd >/dev/null ||
            fail "$cc does not fuse."
        PATH=${cc%/*}:$PATH suite portable tests/export -m subprocess
    done
}

check_spark() {
    export PYTHONPATH=$OUT/pyspark PYSPARK_PYTHON=$OUT/spark/bin/python SPARK_LOCAL_IP=127.0.0.1
    export JAVA_TOOL_OPTIONS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC" # for a short life
    on spark -c "import pyspark.sql" # or the tests would be skipped
    suite spark tests/test_spark.py "tests/test_examples.py::test_an_example[spark]"
}

check_macos_arm() {
    expect macos-arm --threading pool --isas baseline,neon
    short_suite macos-arm tests/terms tests/runtime/test_threads.py
}

check_arm() {
    expect arm --threading openmp --isas baseline,neon
    short_suite arm
    CGNB_ISA=baseline short_suite arm tests/terms
}

check_windows() {
    expect windows --threading openmp --built avx2,avx512,baseline
    suite windows
}

check_python() { # MINOR_VERSION
    expect "python3$1" --python "3.$1" --gil on
    suite "python3$1"
}
check_python312() { check_python 12; }
check_python313() { check_python 13; }
check_python314() { check_python 14; }
check_python315() { check_python 15; }

check_free_threaded() {
    expect free-threaded --python 3.14 --gil off
    suite free-threaded
    on free-threaded "$ROOT/benchmarks/free_threading.py" --threads 2 --at-least 1.3
}

check_model_files() {
    local platform platforms=(linux old-cpu oldest macos musl arm windows free-threaded)
    rm -rf "$OUT/models"
    for platform in "${platforms[@]}"; do
        on "$platform" "$SCRIPTS/model_files.py" write "$OUT/models/$platform"
    done
    for platform in "${platforms[@]}"; do
        echo "On $platform:"
        on "$platform" "$SCRIPTS/model_files.py" read "${platforms[@]/#/$OUT/models/}"
    done
}

"check_${1//-/_}"
echo "check-$1 passed in $SECONDS s."
