name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0, persist-credentials: false} # The upgrade test builds a release from history.
      # What root leaves in Go's cache, the runner's user could not save.
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod, cache: false}
      # The lab takes the CLI that is on PATH, and the runner's own is of any version.
      - uses: pulumi/actions@v6
        with: {pulumi-version: 3.277.0}
      # For Ansible and the S3 server.
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo -E env "PATH=$PATH" .ci/run
