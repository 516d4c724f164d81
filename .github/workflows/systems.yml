name: Systems

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  macos:
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: brew install cmocka pkgconf
      - run: ci/systems/run native

  freebsd:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: vmactions/freebsd-vm@v1
        with:
          usesh: true
          copyback: false
          prepare: pkg install -y bash cmake cmocka pkgconf python3
          run: ci/systems/run native

  windows:
    runs-on: windows-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        environment: [ucrt64, clang64]
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: msys2/setup-msys2@v2
        with:
          msystem: ${{ matrix.environment }}
          pacboy: cc:p cmake:p cmocka:p ninja:p pkgconf:p python:p
      - run: ci/systems/run native
        shell: msys2 {0}

  emulated:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: debian:12
      options: --init
    steps:
      - name: Install what the next step needs
        run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git xz-utils
      - uses: actions/checkout@v4
      - run: ci/systems/run windows big-endian large-pages
