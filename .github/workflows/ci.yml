name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 75
    container:
      image: debian:12
      # gdb and LeakSanitizer trace processes, and the sanitizers turn address randomisation off.
      options: --init --cap-add=SYS_PTRACE --security-opt seccomp=unconfined
    steps:
      - name: Install what the next two steps need
        run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Test and lint
        run: |
          git config --global --add safe.directory "$PWD"
          .ci/run
      - name: Test under libpg_query
        run: ci/bazelw test //mcxt/test/postgres:libpg_query_test
