# Builds each GPU family on a machine of its own, and merges the results into files to download. For a tag such as
# v1.0, it publishes them as a release, with their index and installer.
# Copy it to .github/workflows. The runners need ROCm, kpack-build and the GitHub CLI.
name: Packages
on: [push, workflow_dispatch]

jobs:
  shard:
    runs-on: [self-hosted, linux]
    strategy:
      matrix:
        include:
          - { family: instinct, targets: "gfx90a;gfx942" }
          - { family: rdna3, targets: "gfx1100;gfx1101;gfx1102" }
    steps:
      - uses: actions/checkout@v7
      - name: Build and split
        env:
          FAMILY: ${{ matrix.family }}
          TARGETS: ${{ matrix.targets }}
        run: |
          cmake -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_HIP_ARCHITECTURES="$TARGETS" \
            -DCMAKE_MODULE_PATH="$(kpack-build --cmake-dir)"
          cmake --build build --parallel
          cmake --install build --prefix install
          kpack-build split install --output "shards/$FAMILY"
          # An uploaded folder would lose its modes and symlinks.
          tar -cf "$FAMILY.tar" shards
      - uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.family }}
          path: ${{ matrix.family }}.tar

  merge:
    needs: shard
    runs-on: [self-hosted, linux]
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          merge-multiple: true
      - name: Merge
        run: |
          for shard in *.tar; do tar -xf "$shard"; done
          if [ "$GITHUB_REF_TYPE" = tag ]; then version=${GITHUB_REF_NAME#v}; else version=$GITHUB_RUN_NUMBER; fi
          kpack-build merge shards/* --output release --format tar.xz --name "${GITHUB_REPOSITORY#*/}-$version"
      - uses: actions/upload-artifact@v7
        with:
          name: release
          path: release
      - name: Publish
        if: github.ref_type == 'tag'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          from=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME
          gh release create "$GITHUB_REF_NAME" release/* \
            --notes "To install: \`curl -fsSL $from/install.sh | sh -s -- --from $from --prefix DIR\`"
