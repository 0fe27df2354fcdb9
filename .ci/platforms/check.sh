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

check_workflows() {
    PATH=$OUT/linters/bin:$PATH
    actionlint .github/workflows/*.yml
    shellcheck -x .ci/run .ci/*.sh "$SCRIPTS"/*.sh
}

check_matrix() {
    local expected=(cp{311,312,313,314,314t}-{{many,musl}linux_{x86_64,aarch64},macosx_{arm64,x86_64},win_amd64})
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
    (cd "$OUT"/messages/cgnb-* && env CGNB_ISAS=baseline "${@:3}" PATH="$TOOLS:$PATH" \
        script -qec "pip wheel --no-deps --no-build-isolation -w .. ." /dev/null </dev/null >"$log") || status=$?
    ((status == $1)) || fail "a build with ${*:3} ended with status $status: see $log."
    grep -F "$2" "$log" || fail "a build with ${*:3} did not say '$2': see $log."
}

check_build_messages() {
    local here=$OUT/messages
    rm -rf "$here"
    mkdir -p "$here"/no-{openmp,headers}
    tar -xf "$OUT"/sdist/*.tar.gz -C "$here"
    echo '#error not installed' | tee "$here/no-openmp/omp.h" >"$here/no-headers/Python.h"
    build_says 1 "no working C compiler" CC=no-such-compiler
    build_says 1 "cannot compile Python.h" CFLAGS="-I$here/no-headers"
    build_says 1 "CGNB_OPENMP=1 cannot be honoured" CFLAGS="-I$here/no-openmp" CGNB_OPENMP=1
    # A module that an earlier build left behind must not reach the wheel.
    (cd "$here"/cgnb-*/build/lib.*/cgnb/_runtime &&
        touch "_kernels_avx2$("$TOOLS/python" -c 'import sysconfig; print(sysconfig.get_config_var("EXT_SUFFIX"))')")
    build_says 0 "cgnb will use a thread pool" CFLAGS="-I$here/no-openmp"
    "$TOOLS/python" -m zipfile -e "$here"/*.whl "$here/site-packages"
    PYTHONPATH=$here/site-packages expect tools --threading pool --built baseline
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
        qemu-x86_64 -cpu "${cpu%=*},check=off" "$OUT/old-cpu/env/bin/python" "$SCRIPTS/expect.py" --isas "${cpu#*=}"
    done
}

check_oldest_numpy() {
    expect oldest-numpy --numpy 1.26
    short_suite oldest-numpy
}

check_macos() {
    expect macos --threading pool --built avx2,baseline
    suite macos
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

check_pythons() {
    local minor
    for minor in 12 13; do
        expect "python3$minor" --python "3.$minor"
        suite "python3$minor"
    done
    expect newest --python 3.14 --gil on
    suite newest
    expect free-threaded --python 3.14 --gil off
    suite free-threaded
    on free-threaded "$ROOT/benchmarks/free_threading.py" --threads 2 --at-least 1.3
}

check_model_files() {
    local platform platforms=(linux old-cpu oldest-numpy macos arm windows free-threaded)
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
