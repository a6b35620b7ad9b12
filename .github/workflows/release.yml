# Builds dist/ for every platform. For a tag, it attaches the files to a draft release. It publishes
# nothing to a registry.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  macos:
    runs-on: macos-latest
    timeout-minutes: 90
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # The scripts need a newer bash than that of macOS.
      - run: brew install bash
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target aarch64-apple-darwin,x86_64-apple-darwin
      - run: scripts/package
      - name: Run the packages
        run: |
          cd "$RUNNER_TEMP"
          cp "$GITHUB_WORKSPACE"/tests/platforms/* .
          python3 -m venv venv
          venv/bin/pip install "$GITHUB_WORKSPACE"/dist/*macosx*arm64.whl
          venv/bin/python check.py memory
          npm install --prefix . "$GITHUB_WORKSPACE"/dist/ratewell-{[0-9],darwin-arm64}*.tgz
          node check.mjs memory
          tar -xf "$GITHUB_WORKSPACE"/dist/*aarch64-apple-darwin.tar.gz --strip-components 1
          ./ratewell --version
      - uses: actions/upload-artifact@v6
        with:
          name: macos
          path: |
            dist/*darwin*
            dist/*macosx*

  linux-and-windows:
    # It takes the files of macOS first, so that one list of checksums covers them all.
    needs: macos
    runs-on: ubuntu-latest
    timeout-minutes: 180
    # The tests run each package in a Debian root of its own, which needs the right to mount.
    container:
      image: rust:1.95-bookworm
      options: --init --privileged
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/download-artifact@v7
        with:
          name: macos
          path: dist
      - run: rustup target add aarch64-unknown-linux-gnu {x86_64,aarch64}-unknown-linux-musl x86_64-pc-windows-gnullvm
        shell: bash
      - run: scripts/package
      - run: scripts/test-platforms
      - uses: actions/upload-artifact@v6
        with:
          name: dist
          path: dist

  draft:
    if: github.ref_type == 'tag'
    needs: linux-and-windows
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: dist
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
