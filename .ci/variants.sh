#!/usr/bin/env bash
# variants.sh NAME installs the sdist in an unusual way under build/variants/NAME, and tests that copy.
# shellcheck source=.ci/platforms/common.sh
source .ci/platforms/common.sh
HERE=$ROOT/build/variants/$1
KERNEL_TESTS=(tests/{terms,data,families,estimators,test_laws.py,test_online.py})

install() { # REQUIREMENT...
    rm -rf "$HERE"
    "$TOOLS/python" -m venv --without-pip "$HERE"
    build_wheel
    pip --python "$HERE/bin/python" install --no-compile --only-binary :all: "$HERE"/dist/*.whl pytest "$@"
    cp -r tests pyproject.toml "$HERE"
    cd "$HERE" # away from the checkout's cgnb/
}

suite() { bin/python -m pytest -q -rfE -m "not large and not subprocess" "$@"; }

sanitized() {
    local isa isas flags="-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
    grep -q avx512f /proc/cpuinfo || export CGNB_ISAS=avx2,neon # this build is slow, so only what can run
    CC=gcc CFLAGS="$flags -fno-wrapv" LDFLAGS=$flags install numpy scipy pandas pyarrow polars duckdb
    # Python itself leaks at exit, and its own allocator would hide overruns of small objects.
    export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc
    LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so.6)"
    export LD_PRELOAD
    isas=$(bin/python -c 'import cgnb; print(*cgnb.runtime_info()["isas"])')
    for isa in $isas; do
        grep -q __asan_report lib/python*/site-packages/cgnb/_runtime/loops_"$isa".* || fail "$isa is not instrumented."
        CGNB_ISA=$isa suite --capture=sys "${KERNEL_TESTS[@]}" tests/runtime/test_{threads,locks}.py
    done
}

avx512() {
    CFLAGS="-I$OUT/simde/include -Werror=implicit-function-declaration" CGNB_SIMDE=1 CGNB_ISAS=avx512 \
        install numpy scipy pandas
    CGNB_ISA=avx512 suite "${KERNEL_TESTS[@]}"
}

"$1"
echo "test-$1 passed in $SECONDS s."
