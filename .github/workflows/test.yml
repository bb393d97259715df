---
name: Test
"on":
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "43 2 * * 0"
permissions:
  contents: read
jobs:
  test:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - name: Run the tests
        run: |
          sudo git config --system --add safe.directory "$PWD"
          sudo make test
  test-all:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        # The Makefile's PARTS.
        part: [checks, driver, provision, upgrade, partitions, doctor, runtimes, kubernetes, scenarios, vm]
    steps:
      - uses: actions/checkout@v4
      - name: Run one part of all tests
        env:
          PART: ${{ matrix.part }}
        run: |
          sudo git config --system --add safe.directory "$PWD"
          sudo make test-all PART="$PART"
  sanity:
    name: Sanity on ansible-core ${{ matrix.core }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        # Each of these has a file in tests/sanity.
        core: ["2.18", "2.19", "2.20", "2.21", "2.22"]
    steps:
      - uses: actions/checkout@v4
        with:
          path: ansible_collections/gpunode/provision
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install ansible-core
        env:
          CORE: ${{ matrix.core }}
        run: pip install "ansible-core~=$CORE.0"
      - name: Run every sanity test, on every Python that this core supports
        working-directory: ansible_collections/gpunode/provision
        run: ansible-test sanity --docker default --color
