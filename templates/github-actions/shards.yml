# Builds each GPU family on a machine of its own, and merges the results into one set of packages.
# Copy it to .github/workflows. The runners need ROCm and kpack-build.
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
      - uses: actions/checkout@v4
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
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.family }}
          path: ${{ matrix.family }}.tar

  merge:
    needs: shard
    runs-on: [self-hosted, linux]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          merge-multiple: true
      - name: Merge
        run: |
          for shard in *.tar; do tar -xf "$shard"; done
          kpack-build merge shards/* --output packages
          tar -cf packages.tar packages
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: packages.tar
