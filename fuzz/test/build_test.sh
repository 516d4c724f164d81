#!/bin/bash
# Runs fuzz/build.sh as OSS-Fuzz would, and then each fuzzer on its seeds.
set -euo pipefail

export CC=clang CXX=clang++ SANITIZER=address LIB_FUZZING_ENGINE=-fsanitize=fuzzer
export CFLAGS="-O0 -fsanitize=address,fuzzer-no-link"
export CXXFLAGS="$CFLAGS -fuse-ld=lld -Wl,--defsym=cxxflags_were_used=1"
export OUT=$TEST_TMPDIR/out WORK=$TEST_TMPDIR/work
fuzz/build.sh

fixed_layout=()
if setarch -R true 2>/dev/null; then
    fixed_layout=(setarch -R)
fi
for name in {paths,tree,failure,misuse,threads}{,_checking}; do
    symbols=$(nm "$OUT/$name")
    grep -q cxxflags_were_used <<<"$symbols"
    python3 -m zipfile -e "$OUT/${name}_seed_corpus.zip" "$WORK/$name"
    seeds=("$WORK/$name"/*)
    ((${#seeds[@]} > 50))
    "${fixed_layout[@]}" "$OUT/$name" -dict="$OUT/$name.dict" "${seeds[@]:0:20}" 2>"$WORK/log" ||
        { cat "$WORK/log" && exit 1; }
    grep -q '^Dictionary: [1-9]' "$WORK/log"
done
