name: checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    container: debian:bookworm # .ci/run installs Debian's Chromium and Slurm, as root
    timeout-minutes: 40
    steps:
      - run: apt-get update
      - run: apt-get install -y --no-install-recommends bzip2 ca-certificates curl git make procps python3-venv
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: git config --global --add safe.directory "$PWD"
      - run: bash .ci/run

  # This job has not been seen to pass: nothing has been run on macOS.
  macos:
    runs-on: macos-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: make test
      - run: .venv/bin/rclib run demo -p demo_passages 60 -p epochs 1 -p seeds 1
