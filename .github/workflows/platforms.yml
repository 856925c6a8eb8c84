name: Platforms

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  platform:
    strategy:
      fail-fast: false
      matrix:
        include:
          # x86-64 runners differ: some have AVX-512.
          - {runner: ubuntu-24.04, isa: ""}
          - {runner: ubuntu-24.04-arm, isa: neon}
          - {runner: macos-15, isa: neon}
          - {runner: windows-2022, isa: ""}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
      - name: Configure
        run: cmake -S . -B build -DLANEWISE_PLATFORM_TESTS=ON "-DLANEWISE_EXPECTED_ISA=${{ matrix.isa }}"
      - name: Build
        run: cmake --build build --config Release --parallel 4
      - name: Test
        run: ctest --test-dir build --build-config Release --verbose
