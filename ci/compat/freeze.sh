#!/usr/bin/env bash
# Usage: ci/compat/freeze.sh PREFIX
# Records the release that //:install put in PREFIX, in the folder ci/compat/MAJOR.MINOR.
set -euo pipefail
export LC_ALL=C

if (($# != 1)) || [[ ! -e $1/lib/pkgconfig/mcxt.pc ]]; then
    echo "usage: $0 PREFIX, after ci/bazelw run //:install -- PREFIX" >&2
    exit 2
fi
prefix=$(realpath "$1")
cd "$(dirname "${BASH_SOURCE[0]}")"
release=$(sed -nE 's/^Version: ([0-9]+\.[0-9]+).*/\1/p' "$prefix/lib/pkgconfig/mcxt.pc")
if [[ -e $release/SHA256SUMS ]]; then
    echo "$release is frozen already" >&2
    exit 1
fi

segment=mcxt-freeze-$$
writer=$(mktemp)
trap 'rm -f "$writer" "/dev/shm/$segment"' EXIT
cc "-I$prefix/include" 0.1/write_segment.c "$prefix/lib/libmcxt.a" -pthread -o "$writer"
"$writer" "$segment"

mkdir -p "$release"
cd "$release"
cp -R "$prefix/include" .
echo 'DisableFormat: true' >include/.clang-format
od -Ax -tx1 -v "/dev/shm/$segment" | grep -vE '^\w+( 00){16}$' >segment.txt
basename -a "$prefix"/lib/lib*.so.* | grep -E '\.so\.[0-9]+$' >libraries.txt
readelf --dyn-syms --wide "$prefix/lib/libmcxt.so" |
    awk '$8 ~ /^mcxt_/ && $7 != "UND" { print $8, $4 }' | sort >exports.txt
sha256sum include/mcxt/* exports.txt libraries.txt segment.txt >SHA256SUMS
echo "Froze $release in $PWD"
