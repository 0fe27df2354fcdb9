#!/usr/bin/env bash
# Builds CPython, the libraries that the tests need and GCC's OpenMP runtime against musl, from Debian's source packages.
# shellcheck source=.ci/platforms/common.sh
source .ci/platforms/common.sh
HERE=$OUT/musl-toolchain
SOURCES=$HERE/sources

# With lists of its own, so that the system's apt needs no deb-src line.
download() { # SOURCE_PACKAGE...
    local options=(-qq -o "Dir::Etc::SourceList=$SOURCES/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$SOURCES/lists" -o "Dir::Cache=$SOURCES" -o "APT::Sandbox::User=$(id -un)")
    mkdir -p "$SOURCES/lists/partial"
    # shellcheck disable=SC2016
    apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Label: Debian' 'Identifier: Packages' |
        sort -u >"$SOURCES/sources.list"
    apt-get "${options[@]}" update
    (cd "$SOURCES" && apt-get "${options[@]}" source --download-only "$@")
}

unpack() { # NAME ARCHIVE MEMBER...
    mkdir "$SOURCES/$1"
    tar -C "$SOURCES/$1" --strip-components 1 --wildcards -xf "${@:2}"
}

build() { # FOLDER CONFIGURE_OPTION...
    mkdir "$SOURCES/$1/objects"
    (cd "$SOURCES/$1/objects" && ../configure --prefix="$HERE" "${@:2}" && make --jobs "$(nproc)" && make install) \
        >>"$HERE/build.log" 2>&1 || fail "$1 did not build against musl: see $HERE/build.log."
}

# musl-gcc sees neither Linux's own headers nor this folder, and would tell CPython that it is for glibc.
write_compiler() {
    mkdir -p "$HERE"/{bin,include,lib}
    ln -s /usr/include/{linux,asm-generic,x86_64-linux-gnu/asm} "$HERE/include"
    cat >"$HERE/bin/cc" <<SCRIPT
#!/bin/sh
case \$1 in *-print-multiarch) exec echo x86_64-linux-musl ;; esac
exec musl-gcc "\$@" -isystem "$HERE/include" -L"$HERE/lib" -Wl,-rpath,"$HERE/lib"
SCRIPT
    chmod +x "$HERE/bin/cc"
}

apt_install musl-tools dpkg-dev tcl xz-utils bzip2 pkg-config
rm -rf "$HERE"
python=python$(host_version) gcc=gcc-$(gcc -dumpversion) musl=--build=x86_64-linux-musl
download zlib libffi sqlite3 "$gcc" "$python"
write_compiler
for name in zlib libffi sqlite3 "$python"; do unpack "$name" "$SOURCES/$name"_*.orig.tar.*[z2]; done
unpack gcc-archive "$SOURCES/$gcc"_*.orig.tar.gz
unpack gcc "$SOURCES"/gcc-archive/gcc-*.tar.xz --no-wildcards-match-slash '*/'{libgomp,include,gcc/BASE-VER,'config*','*sh',missing,depcomp}

export CC=$HERE/bin/cc CFLAGS=-O1 PKG_CONFIG_LIBDIR=$HERE/lib/pkgconfig
build zlib
build libffi "$musl" --disable-docs --disable-multi-os-directory
CFLAGS=-O0 build sqlite3 "$musl" --disable-static --disable-tcl --disable-readline
# musl cannot load a library with libgomp's usual kind of thread-local storage at run time.
sed -i 's/-ftls-model=initial-exec//; s/-DUSING_INITIAL_EXEC_TLS//' "$SOURCES/gcc/libgomp/configure.tgt"
FC=no build gcc/libgomp "$musl" --disable-static --disable-multilib --disable-symvers --disable-werror
OPT=-DNDEBUG build "$python" "$musl" --without-ensurepip --disable-test-modules --without-static-libpython
rm -rf "$SOURCES"
