name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
      - run: make test-kit TORCH=cpu # before anything else is installed
      - run: make lint test
      # The runner has Chrome. It has no real photographs, so those checks are left out.
      - run: .venv/bin/pytest -n 2 -m "browser or install"

  # As a student installs it there: without make.
  students:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
      - run: python -m pip install -c constraints.txt -e ".[dev]"
      - run: python -m pytest -n 2 --dist worksteal
      - run: python -m pytest -m install
