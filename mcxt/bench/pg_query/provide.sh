# shellcheck shell=bash
# Fetches libpg_query's source, for the benchmark and tests to source.

# shellcheck source=ci/provide.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../../ci/provide.sh"

# Unpacks libpg_query 17 in $MCXT_CACHE/libpg-query-source, unless that exists. That version is in
# Debian trixie, so this asks the archives that apt uses for trixie in place of their own release.
provide_libpg_query() (
    local archives
    # A suite with a dash in its name holds only updates.
    archives=$(source_archives | awk '$4 !~ /-/ { $4 = "trixie"; print }' | sort -u)
    # shellcheck disable=SC2317 # provide_source calls it.
    source_archives() { echo "$archives"; }
    provide_source libpg-query || { say "the source must be Debian trixie's" && false; }
)
