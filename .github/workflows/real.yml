# The lab with what cannot be installed from a package registry: Pulumi's plugins, and K3s.
name: Real plugins and K3s

on:
  workflow_dispatch:
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

jobs:
  lab:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: plugins
            tests: ./plugins ./compattest ./clitest ./e2e
          # docs/lab.md says why not the other tests. TestRollingAgents asks for the second version.
          - name: plugins and K3s
            k3s: v1.34.3+k3s1 v1.34.5+k3s1
            tests: -parallel 1 ./e2e -run ^Test(Lifecycle|SharedTemplate|GrowingAndShrinking|RollingAgents|Interruptions)$
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0, persist-credentials: false} # The upgrade test builds a release from history.
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod, cache: false}
      - uses: pulumi/actions@v6
        with: {pulumi-version: 3.277.0}
      - uses: mamba-org/setup-micromamba@v2

      # The versions are those of lab/plugins.go.
      - name: Download the plugins
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          pulumi plugin install resource command 1.2.1
          pulumi plugin install resource random 4.21.4
          pulumi plugin install resource proxmoxve 6.18.1 --server github://api.github.com/muhlba91/pulumi-proxmoxve
          mkdir "$RUNNER_TEMP/plugins"
          cp "$(command -v pulumi-language-go)" "$RUNNER_TEMP/plugins"
          for name in command random proxmoxve; do
            cp ~/.pulumi/plugins/resource-$name-v*/pulumi-resource-$name "$RUNNER_TEMP/plugins"
          done
          echo "LAB_PLUGINS=$RUNNER_TEMP/plugins" >>"$GITHUB_ENV"

      - name: Download K3s
        if: matrix.k3s
        env:
          GH_TOKEN: ${{ github.token }}
          VERSIONS: ${{ matrix.k3s }}
        run: |
          for version in $VERSIONS; do
            gh release download "$version" --repo k3s-io/k3s --dir "$RUNNER_TEMP/k3s/$version" \
              --pattern k3s --pattern k3s-airgap-images-amd64.tar.zst --pattern '*sha256sum*'
          done
          echo "LAB_K3S=$RUNNER_TEMP/k3s" >>"$GITHUB_ENV"

      - name: Load the modules that guests cannot
        run: sudo modprobe --all overlay br_netfilter nf_conntrack vxlan

      - name: Test
        env:
          TESTS: ${{ matrix.tests }}
        run: |
          read -ra tests <<<"$TESTS"
          sudo -E env "PATH=$PATH" go test -C lab -v -p 1 -timeout 170m "${tests[@]}"
