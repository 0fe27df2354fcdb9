#!/usr/bin/env bash
# tools.sh NAME fills build/platforms/NAME with something that does not depend on cgnb's source.
# shellcheck source=.ci/platforms/common.sh
source .ci/platforms/common.sh
HERE=$OUT/$1

get_tools() {
    apt_install gcc libc6-dev ccache
    [[ $(command -v "${PYTHON:-python3}") != /usr/bin/* ]] || apt_install python3-venv python3-dev
    "${PYTHON:-python3}" -m venv "$HERE"
    pip install --upgrade pip build twine cibuildwheel auditwheel patchelf delvewheel setuptools cython numpy
}

get_linters() { conda_install "$HERE" actionlint shellcheck; }

# The oldest that distributions still ship, so that an intrinsic which it lacks is noticed on any host.
get_simde() { conda_install "$HERE" --no-deps simde=0.7.2; }

get_zig() { pip install --target "$HERE" ziglang; }

# Ubuntu 24.04 and python.org's CPython 3.11 have 3.45.1, and its later ones 3.49 and 3.50. manylinux follows the newest.
get_sqlites() {
    local version
    for version in 3.45.1 3.49.1 3.50.4; do conda_install "$HERE/$version" "libsqlite=$version"; done
    conda_install "$HERE/newest" libsqlite
}

get_pyspark() {
    command -v java >/dev/null || apt_install default-jre-headless
    pip install --no-compile --target "$HERE" pyspark
}

rm -rf "$HERE"
mkdir -p "$HERE"
"get_$1"
