#!/usr/bin/env bash
# install.sh NAME fills build/platforms/NAME. For a platform, NAME/bin/python then has cgnb, NumPy and pytest.
# Platforms with another compiler or Python get SciPy too, for the tests of the sparse kernels.
# shellcheck source=.ci/platforms/common.sh
source .ci/platforms/common.sh
HERE=$OUT/$1

pip() { "$TOOLS/python" -m pip --quiet "$@"; }
host_version() { "$TOOLS/python" -c 'import sysconfig; print(sysconfig.get_python_version())'; }

conda_install() { # FOLDER PACKAGE...
    command -v micromamba >/dev/null || fail "this check installs from conda-forge, and needs micromamba on PATH."
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

# From the sdist, so that every build also shows that the sdist is complete.
build_wheel() { # PYTHON OPTION...
    pip --python "$1" wheel --no-deps --no-cache-dir -w "$HERE/dist" "${@:2}" "$OUT"/sdist/*.tar.gz
}

# An isolated build would fetch the target's NumPy, which the host cannot import.
build_for() { _PYTHON_HOST_PLATFORM=$1 CC=$2 LDSHARED="$2 -shared" build_wheel "$TOOLS/python" --no-build-isolation; }

new_venv() { # PYTHON REQUIREMENT...
    "$1" -m venv --without-pip "$HERE"
    pip --python "$HERE/bin/python" install --only-binary :all: pytest "${@:2}"
}

install_for() { # PLATFORM_TAG FOLDER REQUIREMENT...
    pip install --only-binary :all: --platform "$1" --target "${@:2}"
}

launcher() { # COMMAND...
    mkdir -p "$HERE/bin"
    printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "$@")" >"$HERE/bin/python"
    chmod +x "$HERE/bin/python"
}

# The host's Python runs setup.py, with the compiler and headers of the target.
cross_build() { # PLATFORM COMPILER PYTHON_HEADERS SITE_PACKAGES SUFFIX
    CFLAGS="-DNDEBUG -I$3 -I$4/numpy/_core/include" SETUPTOOLS_EXT_SUFFIX=$5 build_for "$1" "$2"
}

install_tools() {
    apt_install gcc libc6-dev
    [[ $(command -v "${PYTHON:-python3}") != /usr/bin/* ]] || apt_install python3-venv python3-dev
    "${PYTHON:-python3}" -m venv "$HERE"
    pip install --upgrade pip build twine cibuildwheel auditwheel patchelf delvewheel setuptools cython numpy
}

install_linters() { conda_install "$HERE" actionlint shellcheck; }

# The oldest that distributions still ship, so that an intrinsic which it lacks is noticed on any host.
install_simde() { conda_install "$HERE" --no-deps simde=0.7.2; }

# The suite is the sdist without the package, so the tests can only find an installed one.
install_sdist() {
    rm -rf cgnb.egg-info # its list of files would hide a gap in MANIFEST.in
    "$TOOLS/python" -m build --quiet --sdist --outdir "$HERE" .
    mkdir "$HERE/suite"
    tar -xf "$HERE"/*.tar.gz -C "$HERE/suite" --strip-components 1
    rm -r "$HERE"/suite/{cgnb,cgnb.egg-info}
}

install_linux() {
    CGNB_OPENMP=1 build_wheel "$TOOLS/python"
    new_venv "$TOOLS/python" "$HERE"/dist/*.whl
}

install_portable() {
    PATH=$TOOLS:$PATH auditwheel repair -w "$HERE/dist" "$OUT"/linux/dist/*.whl
    new_venv "$TOOLS/python" "$HERE"/dist/*.whl scikit-learn
}

install_old_cpu() {
    apt_install qemu-user
    HERE=$HERE/env new_venv "$TOOLS/python" "$OUT"/portable/dist/*.whl
    launcher qemu-x86_64 -cpu Nehalem "$HERE/env/bin/python"
}

install_oldest_numpy() { new_venv "$TOOLS/python" "$OUT"/portable/dist/*.whl 'numpy==1.26.0'; }

install_conda_python() {
    conda_install "$HERE/python" "$@"
    CGNB_OPENMP=1 build_wheel "$HERE/python/bin/python"
    new_venv "$HERE/python/bin/python" "$HERE"/dist/*.whl scipy pandas
}
install_python312() { install_conda_python python=3.12; }
install_python313() { install_conda_python python=3.13 python-gil; }
install_newest() { install_conda_python python=3.14 python-gil; }
install_free_threaded() { install_conda_python python=3.14 python-freethreading; }

# setup.py takes its macOS branch, and clang makes Linux binaries of it.
install_macos() {
    apt_install clang
    build_for macosx-11.0-x86_64 clang
    new_venv "$TOOLS/python" numpy scipy
    "$TOOLS/python" -m zipfile -e "$HERE"/dist/*.whl "$HERE"/lib/python*/site-packages
}

install_aarch64() { # PLATFORM COMPILER
    local version site
    version=$(host_version) site=$HERE/python/lib/python$version/site-packages
    apt_install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    conda_install "$HERE/python" --platform linux-aarch64 "python=$version"
    install_for manylinux_2_28_aarch64 "$site" --platform manylinux2014_aarch64 --upgrade numpy scipy pytest
    cross_build "$1" "$2" "$HERE/python/include/python$version" "$site" .so
    "$TOOLS/python" -m zipfile -e "$HERE"/dist/*.whl "$site"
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
