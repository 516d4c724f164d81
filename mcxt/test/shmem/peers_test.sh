#!/usr/bin/env bash
# Usage: peers_test.sh PEER...   Runs the peers at once on one segment. The first must be native.
set -euo pipefail

segment=mcxt_peers_$$_$RANDOM$RANDOM
trap 'rm -f "/dev/shm/$segment"' EXIT

children=()
for peer in "$@"; do
    launcher=()
    [[ $peer != *aarch64* ]] || launcher=(qemu-aarch64)
    "${launcher[@]}" "$peer" "$segment" add &
    children+=($!)
done
for child in "${children[@]}"; do
    wait "$child"
done

diff <(echo "1 initializations, $(($# * 2000)) claims") <("$1" "$segment" report)
