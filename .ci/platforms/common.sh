# shellcheck shell=bash disable=SC2034
# What the scripts under .ci share. All start in the root of the checkout.
set -euo pipefail
shopt -s failglob inherit_errexit
unset PYTHONPATH CGNB_ISA CGNB_ISAS CGNB_OPENMP CGNB_SIMDE

ROOT=$PWD
SCRIPTS=$ROOT/.ci/platforms
OUT=$ROOT/build/platforms
TOOLS=$OUT/tools/bin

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
