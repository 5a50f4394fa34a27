name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  package:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { runner: macos-15, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      # So that users need no Visual C++ runtime.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: |
          rustup toolchain install 1.95 --profile minimal --target "$TARGET"
          rustup default 1.95
      - name: Install musl, for a static program
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >> "$GITHUB_ENV"
      - run: scripts/package --target "$TARGET"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/*.zip
          if-no-files-found: error

  publish:
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Write the checksums
        run: |
          scripts/package --sums-only
          if [[ ! -f "dist/terraform-provider-kueue_${GITHUB_REF_NAME#v}_SHA256SUMS" ]]; then
            echo "::error::The tag $GITHUB_REF_NAME is not the version in Cargo.toml"
            exit 1
          fi
      - name: Sign the checksums
        env:
          GPG_PRIVATE_KEY: ${{ secrets.GPG_PRIVATE_KEY }}
          GPG_PASSPHRASE: ${{ secrets.GPG_PASSPHRASE }}
        run: |
          if [[ -z $GPG_PRIVATE_KEY ]]; then
            echo "::error::GPG_PRIVATE_KEY is not set, and a registry refuses an unsigned release."
            exit 1
          fi
          gpg --batch --import <<< "$GPG_PRIVATE_KEY"
          gpg --batch --pinentry-mode loopback --passphrase-fd 0 --detach-sign dist/*_SHA256SUMS <<< "$GPG_PASSPHRASE"
          # In OpenPGP, algorithm 1 is RSA and 17 is DSA.
          if ! grep -Eq '^:signature packet: algo (1|17),' <(gpg --batch --list-packets dist/*_SHA256SUMS.sig); then
            echo "::error::GPG_PRIVATE_KEY is not an RSA or DSA key, and the Terraform Registry takes no other."
            exit 1
          fi
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
