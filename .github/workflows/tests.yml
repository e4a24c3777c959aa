# The quick tests, and those of what differs between systems. This has been checked with actionlint, and has never run.
# The whole suite, with its servers, browsers and recordings, is .ci/run.
name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 40
    env:
      CI: "" # or a test that needs a program that is not here would fail, and not skip
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: python -m pip install --editable ".[test-anywhere]"
      - run: lumberyard demo
      - run: python -m pytest --anywhere tests/test_systems.py tests/store tests/write/test_crashes.py
      - run: python -m pytest --anywhere --quick
