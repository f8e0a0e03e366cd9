# Tests every change, and makes a release of a version's tag. See docs/releasing.md.
name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
  # A run by hand builds and boots the image, and publishes nothing.
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Lint this workflow
        run: docker run --rm --volume "$PWD:/repo:ro" --workdir /repo rhysd/actionlint:1.7.12
      - name: Check that the tag is the project's version
        if: github.ref_type == 'tag'
        run: .ci/check-tag "$GITHUB_REF_NAME"

  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0
      - name: Keep the tests' network namespaces from inheriting Docker's forwarding
        run: sudo sysctl net.core.devconf_inherit_init_net=2
      - run: .ci/in-debian .ci/run

  # On ARM the compiler runs under qemu-user, as it does on a Pi.
  compile:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: .ci/in-debian .ci/compile

  image:
    if: github.ref_type == 'tag' || github.event_name == 'workflow_dispatch'
    needs: [check, test, compile]
    # The image holds the compiled model, and the compiler is an x86-64 program.
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0
      - name: Make room on the disk
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Let the kernel run arm64 programs, in containers too
        run: sudo apt-get update && sudo apt-get install --yes binfmt-support qemu-user-static
      - run: .ci/in-debian .ci/release
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: release
          path: dist/
          if-no-files-found: error
          compression-level: 0
          retention-days: 3

  # Only this job can write to the repository, and it runs none of the project's code.
  publish:
    if: github.ref_type == 'tag' && github.event_name == 'push'
    needs: image
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: release
          path: dist
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          NOTES: >-
            The image is for a Raspberry Pi 4. It holds software under the GPL and other licences:
            `hearthgate-pi4-notices.txt` has their texts, and says where the source of each part is.
            CHANGELOG.md says what is new, and what to do when upgrading.
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes "$NOTES"
