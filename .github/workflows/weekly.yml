# Students get the versions in constraints.txt. Each week, this tries the two ends of what
# pyproject.toml allows, so that we hear of a break before anyone moves to it.
# It also runs the checks that are too slow for every push.
name: weekly

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  checks:
    strategy:
      fail-fast: false
      matrix:
        target: ["test VERSIONS=newest TORCH=cpu", "floors", "mutations TORCH=cpu", "packaging TORCH=cpu"]
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: make ${{ matrix.target }}
