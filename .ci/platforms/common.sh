# shellcheck shell=bash disable=SC2034
# What the scripts under .ci share. All start in the root of the checkout.
set -euo pipefail
shopt -s failglob inherit_errexit
unset PYTHONPATH CGNB_ISA CGNB_ISAS CGNB_OPENMP CGNB_SIMDE

ROOT=$PWD
SCRIPTS=$ROOT/.ci/platforms
OUT=$ROOT/build/platforms
TOOLS=$OUT/tools/bin
# Most builds differ in a few modules only, so ccache compiles the others once.
export PATH=/usr/lib/ccache:$PATH CCACHE_DIR=${CCACHE_DIR:-$OUT/ccache} CCACHE_NOHASHDIR=1

fail() {
    echo "error: $*" >&2
    exit 1
}

apt_install() {
    local package sudo=()
    ((EUID == 0)) || sudo=(sudo)
    for package; do
        if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
            "${sudo[@]}" apt-get update -qq
            "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 \
                install -qq -y --no-install-recommends "$@" >/dev/null
            return
        fi
    done
}

conda_install() { # FOLDER PACKAGE...
    command -v micromamba >/dev/null || fail "this check installs from conda-forge, and needs micromamba on PATH."
    micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

pip() { "$TOOLS/python" -m pip --quiet "$@"; }
host_version() { "$TOOLS/python" -c 'import sysconfig; print(sysconfig.get_python_version())'; }

# The sdist's source, in which Cython has already run, so that a build only compiles.
copy_source() { cp -a "$OUT/sdist/source" "$HERE"; }

build_wheel() { # into $HERE/dist
    copy_source
    pip wheel --no-deps --no-build-isolation -w "$HERE/dist" "$HERE/source"
}
