#!/usr/bin/env bash
# install.sh NAME fills build/platforms/NAME. For a platform, NAME/bin/python then has cgnb, NumPy and pytest.
# Platforms with another compiler or Python get SciPy too, for the tests of the sparse kernels.
# shellcheck source=.ci/platforms/common.sh
source .ci/platforms/common.sh
HERE=$OUT/$1

new_venv() { # PYTHON REQUIREMENT...
    "$1" -m venv --without-pip "$HERE"
    pip --python "$HERE/bin/python" install --no-compile --only-binary :all: pytest "${@:2}"
}

install_for() { # PLATFORM_TAG FOLDER REQUIREMENT...
    pip install --no-compile --only-binary :all: --platform "$1" --target "${@:2}"
}

launcher() { # COMMAND...
    mkdir -p "$HERE/bin"
    printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "$@")" >"$HERE/bin/python"
    chmod +x "$HERE/bin/python"
}

unpack_wheel() { "$TOOLS/python" -m zipfile -e "$HERE"/dist/*.whl "$1"; }

# The host's Python runs setup.py, with the compiler and headers of the target.
cross_build() { # PLATFORM COMPILER PYTHON_HEADERS SITE_PACKAGES SUFFIX
    CFLAGS="-DNDEBUG -I$3 -I$4/numpy/_core/include ${CFLAGS:-}" SETUPTOOLS_EXT_SUFFIX=$5 \
        _PYTHON_HOST_PLATFORM=$1 CC=$2 LDSHARED="$2 -shared" build_wheel
}

# Every build starts from the sdist, and so shows that it is complete. The suite is what cibuildwheel's tests get.
# It lacks the package, so they can only find an installed one.
install_sdist() {
    rm -rf cgnb.egg-info # its list of files would hide a gap in MANIFEST.in
    mkdir "$HERE"/{source,suite}
    "$TOOLS/python" -m build --quiet --sdist --no-isolation --outdir "$HERE" .
    tar -xf "$HERE"/*.tar.gz -C "$HERE/source" --strip-components 1
    cd "$HERE/source"
    sed -nE 's/^test-sources = \[(.*)\]/\1/p' pyproject.toml | tr -d , | xargs cp -r -t ../suite
    "$TOOLS/python" setup.py --quiet --version >/dev/null # runs Cython
}

install_linux() {
    CGNB_OPENMP=1 build_wheel
    new_venv "$TOOLS/python" "$HERE"/dist/*.whl
}

install_portable() {
    PATH=$TOOLS:$PATH auditwheel repair -w "$HERE/dist" "$OUT"/linux/dist/*.whl
    new_venv "$TOOLS/python" "$HERE"/dist/*.whl scikit-learn
}

install_old_cpu() {
    apt_install qemu-user
    HERE=$HERE/env new_venv "$TOOLS/python" "$OUT"/portable/dist/*.whl
    launcher qemu-x86_64 -cpu Nehalem -E OPENBLAS_CORETYPE=Nehalem "$HERE/env/bin/python"
}

# The versions are those of the table in docs/install.md.
install_oldest() {
    local pins
    mapfile -t pins < <(sed -nE 's/^\| .([a-z-]+). \| ([0-9.]+) \|.*/\1==\2/p' docs/install.md)
    ((${#pins[@]} >= 5)) || fail "docs/install.md no longer has its table of the oldest versions."
    new_venv "$TOOLS/python" "$OUT"/portable/dist/*.whl "${pins[@]}"
}

install_spark() { new_venv "$TOOLS/python" "$OUT"/portable/dist/*.whl pyarrow pandas; }

# As a user installs it: pip runs Cython and setuptools on that Python.
install_conda_python() {
    conda_install "$HERE/python" "$@"
    CGNB_OPENMP=1 pip --python "$HERE/python/bin/python" wheel --no-deps --no-cache-dir -w "$HERE/dist" "$OUT"/sdist/*.tar.gz
    new_venv "$HERE/python/bin/python" "$HERE"/dist/*.whl scipy pandas
}
install_python312() { install_conda_python python=3.12; }
install_python313() { install_conda_python python=3.13 python-gil; }
install_python314() { install_conda_python python=3.14 python-gil; }
install_python315() { install_conda_python 'python=3.15=*_cp315'; }
install_free_threaded() { install_conda_python python=3.14 python-freethreading; }

install_clang() {
    apt_install clang
    CC=clang CGNB_OPENMP=0 build_wheel
    new_venv "$TOOLS/python" "$HERE"/dist/*.whl scipy
}

# setup.py takes its macOS branch, and clang makes Linux binaries of it.
install_macos() {
    _PYTHON_HOST_PLATFORM=macosx-11.0-x86_64 CC=clang build_wheel
    new_venv "$TOOLS/python" numpy
    unpack_wheel "$HERE"/lib/python*/site-packages
}

# Real macOS binaries, for the oldest macOS that cibuildwheel builds for.
install_mach_o() { # CPU ZIG_CPU CONDA_PLATFORM MACOS_VERSION
    local version zig="$OUT/zig/ziglang/zig cc -target $2-macos.$4"
    version=$(host_version)
    apt_install llvm
    conda_install "$HERE/python" --platform "$3" "python=$version"
    install_for "macosx_14_0_$1" "$HERE/numpy" numpy
    ZIG_GLOBAL_CACHE_DIR=$OUT/zig/cache ZIG_LOCAL_CACHE_DIR=$OUT/zig/cache LDFLAGS="-undefined dynamic_lookup" \
        CFLAGS="-Werror=unguarded-availability" \
        cross_build "macosx-$4-$1" "$zig" "$HERE/python/include/python$version" "$HERE/numpy" .so
    unpack_wheel "$HERE/site-packages"
}
install_mach_o_x86_64() { install_mach_o x86_64 x86_64 osx-64 10.9; }
install_mach_o_arm64() { install_mach_o arm64 aarch64 osx-arm64 11.0; }

# No function may take more than half of a thread's stack, which is 128 KiB here.
install_musl() {
    local version toolchain=$OUT/musl-toolchain site=$HERE/site-packages
    version=$(host_version)
    # Newer wheels have packed relocations, which Debian 12's musl 1.2.3 cannot load.
    install_for musllinux_1_1_x86_64 "$site" numpy scipy pandas pytest
    CGNB_OPENMP=1 CFLAGS=-Werror=stack-usage=65536 \
        cross_build linux-x86_64 "$toolchain/bin/cc" "$toolchain/include/python$version" "$site" .so
    unpack_wheel "$site"
    launcher env PYTHONPATH="$site" "$toolchain/bin/python3"
}

install_aarch64() { # PLATFORM COMPILER
    local version site
    version=$(host_version) site=$HERE/python/lib/python$version/site-packages
    apt_install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    conda_install "$HERE/python" --platform linux-aarch64 "python=$version"
    install_for manylinux_2_28_aarch64 "$site" --platform manylinux2014_aarch64 --upgrade numpy scipy pytest
    cross_build "$1" "$2" "$HERE/python/include/python$version" "$site" .so
    unpack_wheel "$site"
    launcher qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu "$HERE/python/bin/python"
}
install_arm() { CGNB_OPENMP=1 install_aarch64 linux-aarch64 aarch64-linux-gnu-gcc; }
install_macos_arm() {
    apt_install clang
    install_aarch64 macosx-11.0-arm64 "clang --target=aarch64-linux-gnu"
}

install_windows() {
    local version site=$HERE/python/Lib/site-packages gcc=x86_64-w64-mingw32-gcc-win32 dlls
    version=$(host_version)
    apt_install wine wine64 gcc-mingw-w64-x86-64
    conda_install "$HERE/python" --platform win-64 "python=$version"
    rm -rf "$HERE/python/lib" # pip lands here, and Wine would take it for Lib
    install_for win_amd64 "$site" --upgrade numpy scipy pandas pytest colorama tzdata
    printf '[build_ext]\nlibraries = python%s\nlibrary_dirs = %s\n' "${version/./}" "$HERE/python/libs" >"$HERE/link.cfg"
    DIST_EXTRA_CONFIG=$HERE/link.cfg CGNB_OPENMP=1 \
        cross_build win-amd64 "$gcc -DMS_WIN64" "$HERE/python/include" "$site" .pyd
    dlls=$(dirname "$($gcc -print-file-name=libgomp-1.dll)"):$(dirname "$($gcc -print-file-name=libwinpthread-1.dll)")
    "$TOOLS/delvewheel" repair --add-path "$dlls" --no-mangle-all -w "$HERE/repaired" "$HERE"/dist/*.whl
    install_for win_amd64 "$site" --no-deps "$HERE"/repaired/*.whl
    launcher env WINEPREFIX="$HERE/wine" WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b" wine "$HERE/python/python.exe"
}

rm -rf "$HERE"
mkdir -p "$HERE"
"install_${1//-/_}"
